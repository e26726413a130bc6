"""The engine's side of the embedding protocol."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate

import numpy as np

from regard.engine.model import Model
from regard.engine.sequences import RUN_TOKENS, Packed, whole_runs
from regard.engine.transformer import Stack
from regard.protocol import Floats


class EngineEncoder:
    """A `regard.protocol.Encoder` of a Transformer's first stack."""

    def __init__(self, model: Model) -> None:
        stack = model.encoder or model.decoder
        assert isinstance(stack, Stack)
        self._model, self._stack = model, stack
        self._idle: list[_Program] = []  # kept, since describing one takes as long as a short text

    def encode(self, sequences: Sequence[Sequence[int]], layer: int) -> Floats:
        runs = list(whole_runs(sequences))
        ends = [0, *accumulate(sum(map(len, run)) for run in runs)]
        vectors = np.empty((ends[-1], self._model.config.width), np.float32)

        def encode_run(index: int) -> None:
            out = vectors[ends[index] : ends[index + 1]]
            with self._program(layer, len(out)) as program:
                program.packed.fill(runs[index])
                program.operations.run(self._model.pool, len(out))
                out[:] = self._model.finite(program.result[: len(out)])

        self._model.lanes.map(encode_run, range(len(runs)))
        return vectors

    @contextmanager
    def _program(self, layer: int, tokens: int) -> Iterator["_Program"]:
        try:
            program = self._idle.pop()
        except IndexError:
            program = None
        if program is None or program.layer != layer or program.packed.capacity < tokens:
            program = _Program(
                self._model, self._stack, layer, max(RUN_TOKENS, 1 << (tokens - 1).bit_length())
            )
        yield program
        self._idle.append(program)


class _Program:
    def __init__(self, model: Model, stack: Stack, layer: int, capacity: int) -> None:
        self.layer, self.operations = layer, model.program()
        self.packed = Packed(self.operations, stack.attending, capacity, causal=model.encoder is None)
        self.result = stack.describe(self.operations, self.packed.inputs, self.packed, layer)
