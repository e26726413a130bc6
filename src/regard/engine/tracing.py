"""One sequence through a network, keeping what each attention layer was given."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from regard.engine.model import Model
from regard.engine.network import Inputs, Network
from regard.engine.sequences import WholeSequences
from regard.engine.transformer import Stack
from regard.kernels import Matrix, aligned_empty
from regard.protocol import Floats, Ids


@dataclass(frozen=True, kw_only=True)
class Trace:
    """A layer's weights are softmax(scale · q kᵀ + bias), over the keys that each query may see."""

    queries: Floats  # [H,T,D]
    keys: Floats  # [G,S,D]
    values: Floats  # [G,S,D]
    scale: float
    bias: Floats | None = None  # [H,T,S]
    causal: bool = False
    window: int | None = None  # counting the query's own position


def trace(
    model: Model, source: Sequence[int], target: Sequence[int], layers: Mapping[str, Collection[int]]
) -> dict[str, list[Trace]]:
    """The traces of the `layers` named for "encoder", "decoder" and "cross", counting those that attend."""
    found: dict[str, list[Trace]] = {}
    encoded = None
    if model.encoder:
        past = _Tracing(model, model.encoder, source, layers.get("encoder", ()), causal=False)
        encoded = past.run()
        found["encoder"] = past.own_traces()
    if model.decoder:
        past = _Tracing(model, model.decoder, target, layers.get("decoder", ()), causal=True)
        if encoded is not None:
            past.read(encoded, layers.get("cross", ()))
        past.run()
        found["decoder"], found["cross"] = past.own_traces(), past.cross_traces()
    return {kind: found[kind] for kind in layers}


class _Tracing(WholeSequences):
    """Layers share their arrays, so the program copies those of the chosen layers as it passes."""

    def __init__(
        self, model: Model, network: Network, tokens: Sequence[int], layers: Collection[int], *, causal: bool
    ) -> None:
        super().__init__(model.program(), network.attending, _span(len(tokens), len(tokens)), causal=causal)
        self._model, self._network, self._layers = model, network, layers
        self._positions = np.arange(len(tokens), dtype=np.int32)
        self._inputs = Inputs(network.attending, len(tokens))
        self._inputs.fill(tokens, self._positions)
        self._own: list[tuple[Floats, Floats, list[Floats]]] = []
        self._crossed: list[tuple[Floats, Floats]] = []

    def read(self, encoded: Floats, layers: Collection[int]) -> None:
        """Make each layer's keys and values of the source."""
        assert isinstance(self._network, Stack)
        program, shape = self._model.program(), (len(encoded), self._attending.entry_width)
        self._source = [aligned_empty(shape, np.float32) for _ in range(self._attending.layers)]
        self._cross_layers = layers
        for layer, entries in enumerate(self._source):
            self._network.describe_source(program, layer, encoded, entries)
        program.run(self._model.pool, len(encoded))

    def run(self) -> Floats:
        result = self._network.describe(self._program, self._inputs, self)
        self._program.run(self._model.pool, len(self._positions))
        return self._model.finite(result)

    def attend(
        self, layer: int, queries: Floats, entries: Floats, out: Floats, by_distance: Floats | None = None
    ) -> None:
        if layer in self._layers:
            heads = [] if by_distance is None else np.hsplit(by_distance, self._attending.heads)
            nearest = [self._copy(head[:, -len(self._positions) :]) for head in heads]
            self._own.append((self._copy(queries), self._copy(entries), nearest))
        super().attend(layer, queries, entries, out, by_distance)

    def recur(self, layer: int, gates: Floats, matrix: Matrix, out: Floats) -> None:
        state = np.zeros((1, 2 * out.shape[1]), np.float32)
        self._program.lstm(gates, matrix, np.zeros_like(self._positions), state, out)

    def cross(self, layer: int, queries: Floats, out: Floats) -> None:
        attending, entries = self._attending, self._source[layer]
        if layer in self._cross_layers:
            self._crossed.append((self._copy(queries), entries))
        k, v = attending.split(entries)
        spans = _span(len(self._positions), len(entries))
        self._program.attention(queries, k, v, spans, out, heads=attending.heads, scale=attending.scale)

    def own_traces(self) -> list[Trace]:
        attending, distances = self._attending, self._positions[:, None] - self._positions
        bias, traces = None, []
        if (table := attending.position_bias) is not None:
            reach = table.shape[1] // 2
            bias = table[:, reach + distances.clip(-reach, reach)]
        for queries, entries, by_distance in self._own:
            if by_distance:  # Transformer-XL's, whose last column is for the query's own position
                columns = -1 - distances.clip(0, by_distance[0].shape[1] - 1)
                bias = attending.scale * np.stack(by_distance)[:, self._positions[:, None], columns]
            traces.append(self._trace(queries, entries, bias, self._causal, attending.window))
        return traces

    def cross_traces(self) -> list[Trace]:
        return [self._trace(queries, entries, None, False, None) for queries, entries in self._crossed]

    def _trace(
        self, queries: Floats, entries: Floats, bias: Floats | None, causal: bool, window: int | None
    ) -> Trace:
        width, scale = self._attending.head_width, self._attending.scale
        q, k, v = (
            x.reshape(len(x), -1, width).swapaxes(0, 1) for x in (queries, *self._attending.split(entries))
        )
        return Trace(queries=q, keys=k, values=v, scale=scale, bias=bias, causal=causal, window=window)

    def _copy(self, x: Floats) -> Floats:
        copy = self._inputs.room(x.shape[1])
        self._program.store(x, self._positions, copy)
        return copy


def _span(queries: int, keys: int) -> Ids:
    return np.array([[0, queries, 0, keys]], np.int32)
