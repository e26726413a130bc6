"""The engine's side of the search protocol."""

from collections.abc import Iterator, Sequence

import numpy as np

from regard.engine.kv_cache import KVCache
from regard.engine.model import Model
from regard.engine.programs import Encoding, Programs, Stepping
from regard.errors import RegardError
from regard.protocol import NO_TOKEN, Ids, Rows, Step

# Sources are encoded in runs of about this many tokens: enough to keep the multipliers busy, few enough for
# the activations to stay in the processor's cache.
_ENCODER_TOKENS = 256


class EngineDecoder:
    """A `regard.protocol.Decoder`. It owns all that changes while decoding, so many can share one model."""

    def __init__(self, model: Model) -> None:
        self._model = model
        size = model.decoder.size
        # Outside float32, keys and values are kept as bfloat16: reading them is bound by memory.
        dtype = np.float32 if model.precision == "float32" else np.uint16
        self._programs = Programs()
        self._source = KVCache(size.layers, 2 * size.attention_width, dtype, self._programs.forget)
        self._target = KVCache(size.layers, 2 * size.attention_width, dtype, self._programs.forget)

    def join(self, sources: Sequence[Sequence[int]]) -> None:
        for run in _runs(sources):
            lengths = np.array([len(source) for source in run], np.int32)
            slots = self._source.join(lengths)
            self._target.join(np.zeros_like(lengths))
            programs = self._programs
            if not programs.encoding or programs.encoding.capacity < len(slots):
                programs.encoding = Encoding(self._model, self._source, max(len(slots), _ENCODER_TOKENS))
            programs.encoding.run(run, lengths, slots)

    def keep(self, rows: Rows) -> None:
        self._source.keep(rows)
        self._target.keep(rows)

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
        slots = self._target.extend()
        stepping = self._programs.stepping
        if not stepping or stepping.attention != attention:
            stepping = self._programs.stepping = Stepping(self._model, self._source, self._target, attention)
        all_logits = stepping.run(tokens, slots)

        rows = len(slots)
        best, scores = np.empty((rows, k), np.int32), np.empty((rows, k), np.float32)
        normalizers = np.empty(rows, np.float32)
        choice = self._model.program()
        choice.top_k(all_logits, best, scores, normalizers, banned=banned, renormalize=renormalize)
        choice.run(self._model.pool, rows)
        if not np.isfinite(normalizers).all():
            raise RegardError(f"{self._model.name}: the model's numbers overflow, so its weights are damaged")

        named_scores = None
        if named is not None:
            named_scores = np.take_along_axis(all_logits, named, 1) - normalizers[:, None]
            named_scores[named == NO_TOKEN] = -np.inf
        return Step(
            best, scores, named_scores, all_logits.copy() if logits else None, *stepping.weights(rows)
        )


def _runs(sources: Sequence[Sequence[int]]) -> Iterator[list[Sequence[int]]]:
    run: list[Sequence[int]] = []
    tokens = 0
    for source in sources:
        if run and tokens + len(source) > _ENCODER_TOKENS:
            yield run
            run, tokens = [], 0
        run.append(source)
        tokens += len(source)
    if run:
        yield run
