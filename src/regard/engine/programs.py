"""The two programs of decoding. Each is described once, and again only when a cache has grown."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from regard.engine.kv_cache import KVCache
from regard.engine.model import Model
from regard.engine.transformer import Stack
from regard.kernels import Program, aligned_empty
from regard.protocol import Floats, Ids


class Encoding:
    """The program that encodes sources and stores each decoder layer's keys and values of them."""

    def __init__(self, model: Model, cache: KVCache, capacity: int) -> None:
        self._pool, self.capacity = model.pool, capacity
        self._tokens, self._positions, self._slots = np.zeros((3, capacity), np.int32)
        self._spans = np.zeros((capacity, 4), np.int32)
        self._program = program = model.program()
        encoded = model.encoder.describe_sequences(program, self._tokens, self._positions, self._spans)
        keys_values = aligned_empty((capacity, cache.entries[0].shape[1]), np.float32)
        for layer, entries in enumerate(cache.entries):
            model.decoder.describe_source(program, layer, encoded, keys_values)
            program.store(keys_values, self._slots, entries)

    def run(self, sources: Sequence[Sequence[int]], lengths: Ids, slots: Ids) -> None:
        count, starts = len(slots), lengths.cumsum() - lengths
        self._tokens[:count] = list(chain.from_iterable(sources))
        self._positions[:count] = np.arange(count) - starts.repeat(lengths)
        self._slots[:count] = slots
        self._spans[:] = 0
        self._spans[: len(lengths)] = np.column_stack([starts, lengths, starts, lengths])
        self._program.run(self._pool, count)


class Stepping:
    """The program that takes one token of each row to the logits of the next."""

    def __init__(self, model: Model, source: KVCache, target: KVCache, attention: bool) -> None:
        stack, capacity = model.decoder, len(target.lengths)
        self._pool, self._lengths, self.attention = model.pool, target.lengths, attention
        self._tokens, self._positions, self._slots = np.zeros((3, capacity), np.int32)
        self._logits = aligned_empty((capacity, model.config.vocab_size), np.float32)
        self._program = program = model.program()
        past = _Reader(program, stack, target, stack.position_bias, attention)
        encoded = _Reader(program, stack, source, None, attention)
        self._readers = (past, encoded) if attention else ()

        def attend(layer: int, projections: Floats, out: Floats) -> None:
            queries, keys_values = np.hsplit(projections, [stack.size.attention_width])
            program.store(keys_values, self._slots, target.entries[layer])
            past.attend(layer, queries, out)

        states = stack.describe(program, self._tokens, self._positions, attend, encoded.attend)
        stack.describe_logits(program, states, self._logits)

    def run(self, tokens: Ids, slots: Ids) -> Floats:
        rows = len(slots)
        self._tokens[:rows], self._slots[:rows] = tokens, slots
        self._positions[:rows] = self._lengths[:rows] - 1
        self._program.run(self._pool, rows)
        return self._logits[:rows]

    def weights(self, rows: int) -> list[Floats]:
        """The last run's self-attention and cross-attention, if they were asked for."""
        return [reader.weights(rows) for reader in self._readers]


class _Reader:
    """Attention of each row's newest token over one cache."""

    def __init__(self, program: Program, stack: Stack, cache: KVCache, bias: Floats | None, record: bool):
        self._program, self._stack, self._bias = program, stack, bias
        self._entries, self._slots, self._lengths = cache.entries, cache.slots, cache.lengths
        rows, positions = cache.slots.shape
        shape = (stack.size.layers, rows, stack.size.heads, positions)
        self._weights = np.empty(shape, np.float32) if record else None

    def attend(self, layer: int, queries: Floats, out: Floats) -> None:
        self._program.cached_attention(
            queries,
            self._entries[layer],
            self._slots,
            self._lengths,
            out,
            heads=self._stack.size.heads,
            scale=self._stack.score_scale,
            bias=self._bias,
            weights=None if self._weights is None else self._weights[layer].reshape(len(self._slots), -1),
        )

    def weights(self, rows: int) -> Floats:
        assert self._weights is not None
        return self._weights[:, :rows, :, : self._lengths[:rows].max()].swapaxes(0, 1).copy()


@dataclass
class Programs:
    """The programs that are still good for the caches' present arrays."""

    encoding: Encoding | None = None
    stepping: Stepping | None = None

    def forget(self) -> None:
        self.encoding = self.stepping = None
