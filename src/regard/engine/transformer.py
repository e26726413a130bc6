"""The Transformer, written once as a list of operations.

Only the keys and values that attention reads differ between whole sequences and a decoding step, so the
caller supplies attention.
"""

from collections.abc import Callable

import numpy as np

from regard.engine.weights import Weights
from regard.kernels import Program, aligned_empty
from regard.protocol import Floats, Ids
from regard.spec.config import StackName, TransformerConfig

# (layer, projections, out) adds that layer's attention to the program. The projections are queries, keys and
# values side by side for self-attention, and queries alone for cross-attention.
Attend = Callable[[int, Floats, Floats], None]


class Stack:
    """The encoder or the decoder."""

    def __init__(self, name: StackName, config: TransformerConfig, weights: Weights):
        self._name = name
        self._config = config
        self._weights = weights
        self.size = config.stacks[name]
        self.score_scale: float = self.size.head_width**-0.5 if config.scale_scores else 1.0
        self.position_bias = self._array("position_bias.weight")

    def describe(
        self, program: Program, tokens: Ids, positions: Ids, attend: Attend, cross: Attend | None = None
    ) -> Floats:
        """Add the whole stack to `program`, and return the array [rows,E] that will hold its result."""
        config, inner = self._config, self.size.attention_width
        x, normed, projections, context, hidden = (
            aligned_empty((len(tokens), width), np.float32)
            for width in (config.width, config.width, 3 * inner, inner, self.size.feed_forward)
        )

        def entering(block: str) -> Floats:
            return self._norm(program, f"{block}_norm", x, normed) if config.norm_place == "pre" else x

        def leave(block: str, last: str, result: Floats) -> None:
            self._linear(program, f"{block}.{last}", result, x, residual=x)
            if config.norm_place == "post":
                self._norm(program, f"{block}_norm", x, x)

        program.embed(
            self._weights.matrices["embedding.weight"],
            tokens,
            x,
            scale=config.embedding_scale,
            position_table=self._array("positions.weight"),
            positions=positions,
        )
        if config.embedding_norm:
            self._norm(program, "embedding_norm", x, x)

        for layer in range(self.size.layers):
            block = f"layers.{layer}.self_attention"
            self._linear(program, f"{block}.query_key_value", entering(block), projections)
            attend(layer, projections, context)
            leave(block, "output", context)

            if cross:
                block, queries = f"layers.{layer}.cross_attention", projections[:, :inner]
                self._linear(program, f"{block}.query", entering(block), queries)
                cross(layer, queries, context)
                leave(block, "output", context)

            block = f"layers.{layer}.feed_forward"
            y = entering(block)
            self._linear(program, f"{block}.{'gate' if config.gated else 'up'}", y, hidden, activate=True)
            if config.gated:
                self._linear(program, f"{block}.up", y, hidden, gate=hidden)
            leave(block, "down", hidden)

        return self._norm(program, "final_norm", x, x) if config.norm_place == "pre" else x

    def describe_sequences(
        self, program: Program, tokens: Ids, positions: Ids, spans: Ids, cross: Attend | None = None
    ) -> Floats:
        """`describe` for whole sequences that lie end to end, with no padding and no cache."""

        def attend(_: int, projections: Floats, out: Floats) -> None:
            q, k, v = np.hsplit(projections, 3)
            program.attention(
                q,
                k,
                v,
                spans,
                out,
                heads=self.size.heads,
                scale=self.score_scale,
                causal=self._name == "decoder",
                bias=self.position_bias,
            )

        return self.describe(program, tokens, positions, attend, cross)

    def describe_source(self, program: Program, layer: int, encoded: Floats, out: Floats) -> None:
        """The keys and values [rows,2·H·D] that a layer's cross-attention reads."""
        self._linear(program, f"layers.{layer}.cross_attention.key_value", encoded, out)

    def describe_logits(self, program: Program, states: Floats, out: Floats) -> None:
        weights = self._weights
        program.matmul(states, weights.matrices["output.weight"], out, bias=weights.arrays.get("output.bias"))

    def _linear(
        self,
        program: Program,
        name: str,
        x: Floats,
        out: Floats,
        *,
        activate: bool = False,
        gate: Floats | None = None,
        residual: Floats | None = None,
    ) -> None:
        program.matmul(
            x,
            self._weights.matrices[f"{self._name}.{name}.weight"],
            out,
            bias=self._array(f"{name}.bias"),
            activation=self._config.activation if activate else "none",
            gate=gate,
            residual=residual,
        )

    def _norm(self, program: Program, name: str, x: Floats, out: Floats) -> Floats:
        weight, bias = self._weights.arrays[f"{self._name}.{name}.weight"], self._array(f"{name}.bias")
        program.norm(x, weight, bias, out, center=self._config.norm == "layer", eps=self._config.norm_eps)
        return out

    def _array(self, name: str) -> Floats | None:
        return self._weights.arrays.get(f"{self._name}.{name}")
