"""The program that takes many tokens of a language model's rows at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from regard.engine.kv_cache import KVCache
from regard.engine.model import Model
from regard.engine.network import Inputs, Past
from regard.engine.sequences import RUN_TOKENS, WholeSequences
from regard.engine.states import States
from regard.kernels import Matrix, aligned_empty
from regard.protocol import Floats, Ids


@dataclass(frozen=True)
class Piece:
    row: int
    span: slice  # of the tokens that the row is given

    def __len__(self) -> int:
        return int(self.span.stop - self.span.start)


def runs(counts: Sequence[int], past: Sequence[int]) -> Iterator[list[Piece]]:
    """Where a row's tokens are cut depends on that row alone, and no run has two pieces of one row.

    Rows that share a run are fetched together, so only those with a short past do.
    """
    run: list[Piece] = []
    room = RUN_TOKENS
    for row, count in enumerate(counts):
        for first in range(0, count, RUN_TOKENS):
            piece = Piece(row, slice(first, min(count, first + RUN_TOKENS)))
            size = len(piece) + first + past[row]
            if run and size > room:
                yield run
                run, room = [], RUN_TOKENS
            run.append(piece)
            room -= size
    if run:
        yield run


class Reading(Past):
    """Keys and values are stored first, and then fetched end to end with those before them."""

    def __init__(self, model: Model, cache: KVCache, states: States) -> None:
        assert model.decoder
        network, attending = model.decoder, model.decoder.attending
        self._model, self._entries, self._states = model, cache.entries, states.values
        self._inputs = Inputs(attending, RUN_TOKENS)
        self._slots, self._owners = np.zeros((2, RUN_TOKENS), np.int32)
        self._spans = np.zeros((RUN_TOKENS, 4), np.int32)
        self._seen = np.zeros(cache.slots.shape[1] + RUN_TOKENS, np.int32)
        self._fetched = aligned_empty((len(self._seen), attending.entry_width), np.float32)
        self._program = model.program()
        self._sequences = WholeSequences(self._program, attending, self._spans, causal=True)
        self._last_kept = 0  # later operations serve only the logits
        self._result = network.describe(self._program, self._inputs, self)

    def attend(
        self, layer: int, queries: Floats, entries: Floats, out: Floats, by_distance: Floats | None = None
    ) -> None:
        self._program.store(entries, self._slots, self._entries[layer])
        self._last_kept = self._program.operations
        self._program.fetch(self._entries[layer], self._seen, self._fetched)
        self._sequences.attend(layer, queries, self._fetched, out, by_distance)

    def recur(self, layer: int, gates: Floats, matrix: Matrix, out: Floats) -> None:
        self._program.lstm(gates, matrix, self._owners, self._states[layer], out)
        self._last_kept = self._program.operations

    def run(
        self, pieces: list[Piece], tokens: Ids, positions: Ids, seen: list[Ids], *, whole: bool
    ) -> Floats:
        """The tokens' hidden states, which mean nothing unless the `whole` network is run."""
        count = keys = 0
        self._spans[:] = 0
        for span, piece, slots in zip(self._spans, pieces, seen, strict=False):
            span[:] = count, len(piece), keys, len(slots)
            self._slots[count : count + len(piece)] = slots[-len(piece) :]
            self._owners[count : count + len(piece)] = piece.row
            self._seen[keys : keys + len(slots)] = slots
            count, keys = count + len(piece), keys + len(slots)
        self._seen[keys:] = -1
        self._inputs.fill(tokens, positions)
        self._program.run(self._model.pool, count, None if whole else self._last_kept)
        return self._result[:count]


class Scoring:
    """The log-probabilities of given tokens after hidden states, a few rows of logits at a time."""

    _ROWS = 64

    def __init__(self, model: Model) -> None:
        assert model.decoder
        self._model, self._program = model, model.program()
        self._states = aligned_empty((self._ROWS, model.config.width), np.float32)
        self._logits = aligned_empty((self._ROWS, model.config.vocab_size), np.float32)
        self._normalizers = np.empty(self._ROWS, np.float32)
        best, scores = np.empty((self._ROWS, 1), np.int32), np.empty((self._ROWS, 1), np.float32)
        model.decoder.describe_logits(self._program, self._states, self._logits)
        self._program.top_k(self._logits, best, scores, self._normalizers)

    def run(self, states: Floats, targets: Ids) -> Floats:
        scores = np.empty(len(targets), np.float32)
        for first in range(0, len(targets), self._ROWS):
            part = slice(first, first + self._ROWS)
            rows = len(targets[part])
            self._states[:rows] = states[part]
            self._program.run(self._model.pool, rows)
            scores[part] = self._logits[np.arange(rows), targets[part]] - self._normalizers[:rows]
        return scores
