"""Sequences that lie end to end, with no padding and nothing before them."""

from regard.engine.network import Attending, Past
from regard.kernels import Program
from regard.protocol import Floats, Ids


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


class WithSource(WholeSequences):
    """A decoder's sequences, given each layer's keys and values of their sources."""

    def __init__(
        self, program: Program, attending: Attending, spans: Ids, source: Floats, source_spans: Ids
    ) -> None:
        super().__init__(program, attending, spans, causal=True)
        self._source, self._source_spans = source, source_spans

    def cross(self, layer: int, queries: Floats, out: Floats) -> None:
        attending = self._attending
        k, v = attending.split(self._source[layer])
        self._program.attention(
            queries, k, v, self._source_spans, out, heads=attending.heads, scale=attending.scale
        )
