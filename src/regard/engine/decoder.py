"""The engine's side of the search protocol."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from regard.engine.encoding import Encoding
from regard.engine.kv_cache import KVCache
from regard.engine.model import Model
from regard.engine.reading import Piece, Reading, Scoring, runs
from regard.engine.rounding import cache_precision
from regard.engine.sequences import RUN_TOKENS, whole_runs
from regard.engine.states import States
from regard.engine.stepping import Stepping
from regard.protocol import NO_TOKEN, Floats, Ids, Rows, Step


@dataclass
class _Programs:
    """Each is described once, and again only when an array that it holds has been outgrown."""

    encoding: Encoding | None = None
    reading: Reading | None = None
    stepping: Stepping | None = None

    def forget(self) -> None:
        self.encoding = self.reading = self.stepping = None


class EngineDecoder:
    """A `regard.protocol.Decoder`, and for a model with no encoder a `LanguageDecoder`.

    It owns all that changes while decoding, so many can share one model.
    """

    def __init__(self, model: Model) -> None:
        assert model.decoder
        self._model, self._network, self._programs = model, model.decoder, _Programs()
        attending, forget = model.decoder.attending, self._programs.forget
        precision = cache_precision(model.config, model.precision)
        self._source = KVCache(attending, precision, forget) if model.encoder else None
        self._target = KVCache(attending, precision, forget)
        self._states = States(model.decoder.recurrent_layers, model.config.width, forget)

    def join(self, sources: Sequence[Sequence[int]]) -> None:
        if not sources:
            return
        before = self._target.rows
        self._target.join(np.zeros(len(sources), np.int32))
        self._states.join(len(sources))
        if self._source is None:
            self.read([*[()] * before, *sources])
            return
        for run in whole_runs(sources):
            lengths = np.array([len(source) for source in run], np.int32)
            slots, programs = self._source.join(lengths), self._programs
            if not programs.encoding or programs.encoding.capacity < len(slots):
                programs.encoding = Encoding(self._model, self._source, max(len(slots), RUN_TOKENS))
            programs.encoding.run(run, slots)

    def keep(self, rows: Rows) -> None:
        if self._source:
            self._source.keep(rows)
        self._target.keep(rows)
        if self._network.recurrent_layers:
            self._states.keep(rows)

    def read(self, tokens: Sequence[Sequence[int]]) -> None:
        for _ in self._read(tokens, whole=False):
            pass

    def score(self, tokens: Sequence[Sequence[int]], targets: Sequence[Sequence[int]]) -> list[Floats]:
        scoring, scores = Scoring(self._model), [np.empty(len(row), np.float32) for row in tokens]
        for pieces, states in self._read(tokens, whole=True):
            found = self._model.finite(scoring.run(states, _joined(targets, pieces)))
            for piece in pieces:
                scores[piece.row][piece.span], found = np.split(found, [len(piece)])
        return scores

    def rewind(self, lengths: Sequence[int]) -> bool:
        if self._network.attending.window is not None:
            return False
        self._target.shorten(lengths)
        return True

    def step(
        self,
        tokens: Ids,
        *,
        k: int,
        banned: Ids | None = None,
        renormalize: bool = False,
        named: Ids | None = None,
        logits: bool = False,
        attention: bool = False,
    ) -> Step:
        target = self._target
        slots, stepping = target.extend(), self._programs.stepping
        if not stepping or stepping.attention != attention:
            stepping = Stepping(self._model, self._source, target, self._states, attention)
            self._programs.stepping = stepping
        all_logits = stepping.run(tokens, target.lengths[: target.rows] - 1, slots)

        rows = len(slots)
        best, scores = np.empty((rows, k), np.int32), np.empty((rows, k), np.float32)
        normalizers = np.empty(rows, np.float32)
        choice = self._model.program()
        choice.top_k(all_logits, best, scores, normalizers, banned=banned, renormalize=renormalize)
        choice.run(self._model.pool, rows)
        self._model.finite(normalizers)

        named_scores = None
        if named is not None:
            named_scores = np.take_along_axis(all_logits, named, 1) - normalizers[:, None]
            named_scores[named == NO_TOKEN] = -np.inf
        return Step(
            best,
            scores,
            named_scores,
            stepping.true_logits(rows) if logits else None,
            *stepping.weights(rows),
        )

    def _read(self, tokens: Sequence[Sequence[int]], *, whole: bool) -> Iterator[tuple[list[Piece], Floats]]:
        target, programs, counts = self._target, self._programs, [len(row) for row in tokens]
        target.expect(counts)
        for pieces in runs(counts, target.lengths.tolist()):
            positions = np.concatenate([target.lengths[p.row] + np.arange(len(p)) for p in pieces])
            seen = target.append({piece.row: len(piece) for piece in pieces})
            programs.reading = programs.reading or Reading(self._model, target, self._states)
            yield pieces, programs.reading.run(pieces, _joined(tokens, pieces), positions, seen, whole=whole)


def _joined(rows: Sequence[Sequence[int]], pieces: list[Piece]) -> Ids:
    return np.concatenate([rows[piece.row][piece.span] for piece in pieces], dtype=np.int32)
