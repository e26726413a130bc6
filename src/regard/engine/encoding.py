"""The program that encodes sources, and stores each decoder layer's keys and values of them."""

from collections.abc import Sequence

import numpy as np

from regard.engine.kv_cache import KVCache
from regard.engine.model import Model
from regard.engine.sequences import Packed
from regard.engine.transformer import Stack
from regard.protocol import Ids


class Encoding:
    def __init__(self, model: Model, cache: KVCache, capacity: int) -> None:
        assert model.encoder
        assert isinstance(model.decoder, Stack)
        self._model, self.capacity = model, capacity
        self._slots = np.zeros(capacity, np.int32)
        self._program = program = model.program()
        self._packed = packed = Packed(program, model.encoder.attending, capacity, causal=False)
        encoded = model.encoder.describe(program, packed.inputs, packed)
        keys_values = packed.inputs.room(model.decoder.attending.entry_width)
        for layer, entries in enumerate(cache.entries):
            model.decoder.describe_source(program, layer, encoded, keys_values)
            program.store(keys_values, self._slots, entries)

    def run(self, sources: Sequence[Sequence[int]], slots: Ids) -> None:
        self._packed.fill(sources)
        self._slots[: len(slots)] = slots
        self._program.run(self._model.pool, len(slots))
