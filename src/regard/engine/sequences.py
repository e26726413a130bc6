"""Sequences that lie end to end, with no padding and nothing before them."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from regard.engine.network import Attending, Inputs, Past
from regard.kernels import Program
from regard.protocol import Floats, Ids

# The tokens of a run: enough to keep the multipliers busy, few enough for the activations to stay in the
# processor's cache.
RUN_TOKENS = 256


def whole_runs(sequences: Sequence[Sequence[int]]) -> Iterator[list[Sequence[int]]]:
    """In order. A sequence that is longer than a run has one to itself."""
    run: list[Sequence[int]] = []
    tokens = 0
    for sequence in sequences:
        if run and tokens + len(sequence) > RUN_TOKENS:
            yield run
            run, tokens = [], 0
        run.append(sequence)
        tokens += len(sequence)
    if run:
        yield run


class WholeSequences(Past):
    def __init__(self, program: Program, attending: Attending, spans: Ids, *, causal: bool) -> None:
        self._program, self._attending, self._spans, self._causal = program, attending, spans, causal

    def attend(
        self, layer: int, queries: Floats, entries: Floats, out: Floats, by_distance: Floats | None = None
    ) -> None:
        attending = self._attending
        self._program.attention(
            queries,
            *attending.split(entries),
            self._spans,
            out,
            heads=attending.heads,
            scale=attending.scale,
            causal=self._causal,
            window=attending.window,
            bias=attending.position_bias,
            by_distance=by_distance,
        )


class Packed(WholeSequences):
    """With the arrays through which one run after another is given to the program."""

    def __init__(self, program: Program, attending: Attending, capacity: int, *, causal: bool) -> None:
        super().__init__(program, attending, np.zeros((capacity, 4), np.int32), causal=causal)
        self.inputs, self.capacity = Inputs(attending, capacity), capacity

    def fill(self, sequences: Sequence[Sequence[int]]) -> None:
        lengths = np.array([len(sequence) for sequence in sequences], np.int32)
        starts = lengths.cumsum() - lengths
        tokens = list(chain.from_iterable(sequences))
        self.inputs.fill(tokens, np.arange(len(tokens)) - starts.repeat(lengths))
        self._spans[len(lengths) :] = 0
        self._spans[: len(lengths), ::2], self._spans[: len(lengths), 1::2] = (
            starts[:, None],
            lengths[:, None],
        )
