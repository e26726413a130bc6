"""The description of a recurrent translator."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from regard.spec.config import MAX_LAYERS, ModelKind, Shape
from regard.spec.fields import Fields


@dataclass(frozen=True, kw_only=True)
class LSTMTranslatorConfig:
    """Stored models hold these fields by name, so a field's name and default never change."""

    architecture: ClassVar[str] = "lstm_translator"
    kind: ClassVar[ModelKind] = "encoder-decoder"

    vocab_size: int
    width: int  # each of the encoder's two directions has half
    encoder_layers: int = 1
    decoder_layers: int = 1
    feed_forward: int = 512  # inside the attention cell
    max_positions: int | None = 512  # no weight depends on it
    tied_output: bool = True
    output_bias: bool = False
    dropout: float = 0.0  # on the embeddings, on each LSTM's result and on the attention cell's

    def __post_init__(self) -> None:
        check = Fields(self)
        for name in ("vocab_size", "width", "feed_forward"):
            check.whole(name)
        if self.width % 2:
            raise check.invalid("width", "even, since the encoder's two directions share it")
        for name in ("encoder_layers", "decoder_layers"):
            check.whole(name, most=MAX_LAYERS)
        check.whole("max_positions", most=2**31 - 1, optional=True)
        check.flags("tied_output", "output_bias")
        check.number("dropout", 0, 1)

    def weight_shapes(self) -> dict[str, Shape]:
        """Every weight of the model by its name in regard. Matrices are (out, in)."""
        width = self.width
        shapes: dict[str, Shape] = {"embedding.weight": (self.vocab_size, width)}
        for index in range(self.encoder_layers):
            for direction in ("rightward", "leftward"):
                shapes.update(self._lstm(f"encoder.{direction}.{index}", width // 2))
        for index in range(self.decoder_layers):
            shapes.update(self._lstm(f"decoder.layers.{index}", width))
        for stack in ("encoder", "decoder"):
            shapes |= {f"{stack}.norm.weight": (width,), f"{stack}.norm.bias": (width,)}
        cell = "decoder.cross_attention.feed_forward"
        shapes |= {
            "decoder.key.weight": (width, width),
            f"{cell}.0.weight": (self.feed_forward, 2 * width),
            f"{cell}.0.bias": (self.feed_forward,),
            f"{cell}.3.weight": (width, self.feed_forward),
            f"{cell}.3.bias": (width,),
        }
        if not self.tied_output:
            shapes["output.weight"] = (self.vocab_size, width)
        if self.output_bias:
            shapes["output.bias"] = (self.vocab_size,)
        return shapes

    def _lstm(self, name: str, width: int) -> Iterator[tuple[str, Shape]]:
        yield f"{name}.input.weight", (4 * width, self.width)
        yield f"{name}.input.bias", (4 * width,)
        yield f"{name}.recurrent.weight", (4 * width, width)
