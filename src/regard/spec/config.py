"""The one description of a Transformer that every family is translated into."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

Activation = Literal["relu", "gelu", "gelu_tanh", "silu"]
Shape = tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class StackConfig:
    """The sizes of an encoder or a decoder."""

    layers: int
    heads: int
    head_width: int
    feed_forward: int

    @property
    def attention_width(self) -> int:
        """H·D, which need not be the model's width."""
        return self.heads * self.head_width


@dataclass(frozen=True, kw_only=True)
class TransformerConfig:
    vocab_size: int
    width: int
    encoder: StackConfig
    decoder: StackConfig

    norm: Literal["layer", "rms"] = "layer"  # only a layer norm has a bias
    norm_place: Literal["pre", "post"] = "post"  # pre-norm stacks end with one more norm
    norm_eps: float = 1e-5
    embedding_norm: bool = False

    # "sinusoidal" alternates sines and cosines; "sinusoidal_split" has all the sines first.
    positions: Literal["sinusoidal", "sinusoidal_split", "learned", "buckets"] = "sinusoidal"
    max_positions: int | None = 512  # None where positions are relative
    buckets: int = 32
    max_distance: int = 128

    activation: Activation = "relu"
    gated: bool = False  # down(activation(gate x) * up x) in place of down(activation(up x))
    biases: bool = True

    embedding_scale: float = 1.0
    scale_scores: bool = True  # divide attention scores by √D
    output_scale: float = 1.0  # applied to the decoder's result before the vocabulary projection
    tied_output: bool = True
    output_bias: bool = False

    def weight_shapes(self) -> dict[str, Shape]:
        """Every weight of the model by its name in regard. Matrices are (out, in)."""
        shapes: dict[str, Shape] = {"embedding.weight": (self.vocab_size, self.width)}
        for name, stack in (("encoder", self.encoder), ("decoder", self.decoder)):
            shapes |= {f"{name}.{key}": shape for key, shape in self._stack(stack, name == "decoder")}
        if not self.tied_output:
            shapes["output.weight"] = (self.vocab_size, self.width)
        if self.output_bias:
            shapes["output.bias"] = (self.vocab_size,)
        return shapes

    def _stack(self, stack: StackConfig, crosses: bool) -> Iterator[tuple[str, Shape]]:
        if self.positions == "learned":
            assert self.max_positions is not None
            yield "positions.weight", (self.max_positions, self.width)
        if self.positions == "buckets":
            yield "position_bias.weight", (self.buckets, stack.heads)
        if self.embedding_norm:
            yield from self._norm("embedding_norm")
        for index in range(stack.layers):
            layer = f"layers.{index}"
            for kind in ("self_attention", "cross_attention") if crosses else ("self_attention",):
                for part in ("query", "key", "value"):
                    yield from self._linear(f"{layer}.{kind}.{part}", stack.attention_width, self.width)
                yield from self._linear(f"{layer}.{kind}.output", self.width, stack.attention_width)
                yield from self._norm(f"{layer}.{kind}_norm")
            for part in ("gate", "up") if self.gated else ("up",):
                yield from self._linear(f"{layer}.feed_forward.{part}", stack.feed_forward, self.width)
            yield from self._linear(f"{layer}.feed_forward.down", self.width, stack.feed_forward)
            yield from self._norm(f"{layer}.feed_forward_norm")
        if self.norm_place == "pre":
            yield from self._norm("final_norm")

    def _linear(self, name: str, outputs: int, inputs: int) -> Iterator[tuple[str, Shape]]:
        yield f"{name}.weight", (outputs, inputs)
        if self.biases:
            yield f"{name}.bias", (outputs,)

    def _norm(self, name: str) -> Iterator[tuple[str, Shape]]:
        yield f"{name}.weight", (self.width,)
        if self.norm == "layer":
            yield f"{name}.bias", (self.width,)
