"""A checkpoint's weights as the engine uses them: joined, rounded and packed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from regard.engine.positions import bias_by_distance, sinusoids
from regard.engine.weight_cache import load_or_build
from regard.kernels import LAYOUT_VERSION, Matrix, Packing, Precision, ThreadPool
from regard.protocol import Floats
from regard.spec import Checkpoint, TransformerConfig

# Raise this whenever _build gives other arrays for the same checkpoint.
_RECIPE_VERSION = 1

# Projections of the same input become one multiplication.
_JOINED = {
    "self_attention.query": "self_attention.query_key_value",
    "self_attention.key": "self_attention.query_key_value",
    "self_attention.value": "self_attention.query_key_value",
    "cross_attention.key": "cross_attention.key_value",
    "cross_attention.value": "cross_attention.key_value",
}


class Weights:
    """Named as in `TransformerConfig.weight_shapes`, apart from the joined ones. Never changed once loaded."""

    def __init__(self, checkpoint: Checkpoint, precision: Precision, pool: ThreadPool) -> None:
        config = checkpoint.config
        shapes = config.weight_shapes()
        parts: dict[str, list[str]] = {}
        for name in shapes:
            parts.setdefault(_joined(name), []).append(name)
        packings = {
            name: Packing.fitting(precision, sum(shapes[part][0] for part in group), shapes[group[0]][1])
            for name, group in parts.items()
            if len(shapes[group[0]]) == 2 and ".position" not in name
        }

        # One file a folder and precision: a model that is saved again replaces its old weights.
        place = xxhash.xxh3_64_hexdigest(bytes(checkpoint.folder.resolve()))
        arrays = load_or_build(
            f"{place}-{precision}.weights",
            f"{checkpoint.fingerprint} {LAYOUT_VERSION} {_RECIPE_VERSION}",
            lambda: _build(checkpoint, parts, packings, pool),
        )
        self.matrices: dict[str, Matrix] = {
            name: packings[name].matrix(arrays.pop(name)) for name in packings
        }
        self.arrays: dict[str, Floats] = arrays


def _joined(name: str) -> str:
    return next((name.replace(part, whole) for part, whole in _JOINED.items() if part in name), name)


def _build(
    checkpoint: Checkpoint, parts: dict[str, list[str]], packings: dict[str, Packing], pool: ThreadPool
) -> Iterator[tuple[str, NDArray[Any]]]:
    config = checkpoint.config
    for name, group in parts.items():
        weight = checkpoint.read(name) if group == [name] else np.concatenate([*map(checkpoint.read, group)])
        yield name, packings[name].pack(weight, pool) if name in packings else _adapted(name, weight, config)
    if config.positions in ("sinusoidal", "sinusoidal_split"):
        assert config.max_positions is not None
        table = sinusoids(config.max_positions, config.width, interleaved=config.positions == "sinusoidal")
        yield "encoder.positions.weight", table
        yield "decoder.positions.weight", table


def _adapted(name: str, weight: Floats, config: TransformerConfig) -> Floats:
    if name.endswith("position_bias.weight"):
        return bias_by_distance(weight, config.max_distance, causal=name.startswith("decoder"))
    last_layer_norm = f"layers.{config.decoder.layers - 1}.feed_forward_norm"
    last_norm = "final_norm" if config.norm_place == "pre" else last_layer_norm
    # Scaling the decoder's last norm scales its result, at no cost when running.
    return weight * np.float32(config.output_scale) if name.startswith(f"decoder.{last_norm}.") else weight
