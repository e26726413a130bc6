"""The program that encodes sources, and stores each decoder layer's keys and values of them."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from regard.engine.kv_cache import KVCache
from regard.engine.model import Model
from regard.engine.network import Inputs
from regard.engine.sequences import WholeSequences
from regard.engine.transformer import Stack
from regard.protocol import Ids


class Encoding:
    def __init__(self, model: Model, cache: KVCache, capacity: int) -> None:
        assert model.encoder
        assert isinstance(model.decoder, Stack)
        self._pool, self.capacity = model.pool, capacity
        self._inputs = inputs = Inputs(model.encoder.attending, capacity)
        self._slots, self._spans = np.zeros(capacity, np.int32), np.zeros((capacity, 4), np.int32)
        self._program = program = model.program()
        past = WholeSequences(program, model.encoder.attending, self._spans, causal=False)
        encoded = model.encoder.describe(program, inputs, past)
        keys_values = inputs.room(model.decoder.attending.entry_width)
        for layer, entries in enumerate(cache.entries):
            model.decoder.describe_source(program, layer, encoded, keys_values)
            program.store(keys_values, self._slots, entries)

    def run(self, sources: Sequence[Sequence[int]], lengths: Ids, slots: Ids) -> None:
        count, starts = len(slots), lengths.cumsum() - lengths
        self._inputs.fill(list(chain.from_iterable(sources)), np.arange(count) - starts.repeat(lengths))
        self._slots[:count] = slots
        self._spans[:] = 0
        self._spans[: len(lengths)] = np.column_stack([starts, lengths, starts, lengths])
        self._program.run(self._pool, count)
