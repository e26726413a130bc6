"""The program that takes one token of each row to the logits of the next."""

import numpy as np

from regard.engine.kv_cache import KVCache
from regard.engine.model import Model
from regard.engine.network import Attending, Inputs, Past
from regard.engine.states import States
from regard.kernels import Matrix, Program
from regard.protocol import Floats, Ids


class Stepping(Past):
    def __init__(
        self, model: Model, source: KVCache | None, target: KVCache, states: States, attention: bool
    ) -> None:
        assert model.decoder
        network, capacity = model.decoder, len(target.lengths)
        self._model, self.attention = model, attention
        self._entries, self._states = target.entries, states.values
        self._inputs = inputs = Inputs(network.attending, capacity)
        self._slots, self._owners = np.zeros(capacity, np.int32), np.arange(capacity, dtype=np.int32)
        self._logits, self._bias = inputs.room(model.config.vocab_size), network.attending.position_bias
        self._program = program = model.program()
        self._own = _Reader(program, network.attending, target, attention)
        self._source = source and _Reader(program, network.attending, source, attention)
        self._network, self._result = network, network.describe(program, inputs, self)
        network.describe_logits(program, self._result, self._logits)

    def attend(
        self, layer: int, queries: Floats, entries: Floats, out: Floats, by_distance: Floats | None = None
    ) -> None:
        self._program.store(entries, self._slots, self._entries[layer])
        self._own.attend(layer, queries, out, self._bias, by_distance)

    def recur(self, layer: int, gates: Floats, matrix: Matrix, out: Floats) -> None:
        self._program.lstm(gates, matrix, self._owners, self._states[layer], out)

    def cross(self, layer: int, queries: Floats, out: Floats) -> None:
        assert self._source
        self._source.attend(layer, queries, out)

    def run(self, tokens: Ids, positions: Ids, slots: Ids) -> Floats:
        rows = len(slots)
        self._inputs.fill(tokens, positions)
        self._slots[:rows] = slots
        self._program.run(self._model.pool, rows)
        return self._logits[:rows]

    def true_logits(self, rows: int) -> Floats:
        return self._network.true_logits(self._result[:rows], self._logits[:rows])

    def weights(self, rows: int) -> tuple[Floats | None, Floats | None]:
        """The last run's self-attention and cross-attention, if they were asked for."""
        return self._own.weights(rows), self._source.weights(rows) if self._source else None


class _Reader:
    """Attention of each row's newest token over one cache."""

    def __init__(self, program: Program, attending: Attending, cache: KVCache, record: bool) -> None:
        self._program, self._attending = program, attending
        self._entries, self._slots, self._lengths = cache.entries, cache.slots, cache.lengths
        rows, positions = cache.slots.shape
        shape = (attending.layers, rows, attending.heads, positions)
        self._weights = np.empty(shape, np.float32) if record and attending.layers else None

    def attend(
        self,
        layer: int,
        queries: Floats,
        out: Floats,
        bias: Floats | None = None,
        by_distance: Floats | None = None,
    ) -> None:
        self._program.cached_attention(
            queries,
            self._entries[layer],
            self._slots,
            self._lengths,
            out,
            heads=self._attending.heads,
            key_value_heads=self._attending.key_value_heads,
            scale=self._attending.scale,
            bias=bias,
            by_distance=by_distance,
            weights=None if self._weights is None else self._weights[layer].reshape(len(self._slots), -1),
        )

    def weights(self, rows: int) -> Floats | None:
        if self._weights is None:
            return None
        return self._weights[:, :rows, :, : self._lengths[:rows].max()].swapaxes(0, 1).copy()
