"""A checkpoint's weights as the engine uses them: joined, rounded and packed."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from regard.engine.positions import bias_by_distance, sinusoids
from regard.engine.weight_cache import load_or_build
from regard.kernels import LAYOUT_VERSION, Matrix, Packing, Precision, ThreadPool
from regard.protocol import Floats
from regard.spec import Checkpoint, TransformerConfig, TransformerXLConfig
from regard.spec.architectures import ModelConfig

# Raise this whenever _packing or _prepare gives something else for the same checkpoint.
_RECIPE_VERSION = 1

# Tables, and matrices that are used only while loading, stay as they are.
_PLAIN = re.compile(r"\.position|value_gate_map|^[uv]$")

# Projections of the same input become one multiplication.
_JOINED = {
    "self_attention.query": "self_attention.query_key_value",
    "self_attention.key": "self_attention.query_key_value",
    "self_attention.value": "self_attention.query_key_value",
    "cross_attention.key": "cross_attention.key_value",
    "cross_attention.value": "cross_attention.key_value",
}


class Weights:
    """Named as in the config's `weight_shapes`, but for the joined ones. Never changed once loaded."""

    def __init__(
        self, checkpoint: Checkpoint, precision: Precision, pool: ThreadPool, *, cache: bool
    ) -> None:
        self._precision, self._pool = precision, pool
        config = checkpoint.config
        shapes = config.weight_shapes()
        if precision == "int8":  # the output is balanced, so it cannot share the embedding's matrix
            shapes["output.weight"] = shapes["embedding.weight"]
        parts: dict[str, list[str]] = {}
        for name in shapes:
            parts.setdefault(_joined(config, name), []).append(name)
        packings = {
            name: _packing(config, precision, [shapes[part] for part in group])
            for name, group in parts.items()
            if len(shapes[group[0]]) == 2 and not _PLAIN.search(name)
        }

        def build() -> Iterator[tuple[str, NDArray[Any]]]:
            for name, weight in _prepare(checkpoint, parts, balance=precision == "int8"):
                yield name, packings[name].pack(weight, pool) if name in packings else weight

        # One file a folder and precision: a model that is saved again replaces its old weights.
        place = xxhash.xxh3_64_hexdigest(bytes(checkpoint.folder.resolve()))
        key = f"{checkpoint.fingerprint} {LAYOUT_VERSION} {_RECIPE_VERSION}"
        arrays = load_or_build(f"{place}-{precision}.weights", key, build) if cache else dict(build())
        self.matrices: dict[str, Matrix] = {
            name: packing.matrix(arrays.pop(name)) for name, packing in packings.items()
        }
        self.matrices.setdefault("output.weight", self.matrices["embedding.weight"])
        self.arrays: dict[str, Floats] = arrays

    def packed(self, weight: Floats) -> Matrix:
        """A matrix that is made of others."""
        packing = Packing.fitting(self._precision, *weight.shape)
        return packing.matrix(packing.pack(np.ascontiguousarray(weight), self._pool))


def _joined(config: ModelConfig, name: str) -> str:
    if not isinstance(config, TransformerConfig):
        return name
    return next((name.replace(part, whole) for part, whole in _JOINED.items() if part in name), name)


def _packing(config: ModelConfig, precision: Precision, shapes: list[tuple[int, ...]]) -> Packing:
    outputs, inputs = sum(shape[0] for shape in shapes), shapes[0][1]
    # A post-norm model multiplies its residual stream as it is, outliers and all. On bart-large-cnn, short
    # blocks there more than halve int8's KL divergence.
    post_norm = isinstance(config, TransformerConfig | TransformerXLConfig) and config.norm_place == "post"
    if precision == "int8" and post_norm and inputs == config.width:
        return Packing.fitting(precision, outputs, inputs, longest_block=32)
    return Packing.fitting(precision, outputs, inputs)


def _last_norm(config: ModelConfig) -> str | None:
    """The norm whose result only the vocabulary projection reads, so that it can take on any scales."""
    if isinstance(config, TransformerConfig):
        stack, layers = "decoder.", config.stacks["decoder"].layers
    elif isinstance(config, TransformerXLConfig):
        stack, layers = "", config.layers
    else:
        return None
    return stack + ("final_norm" if config.norm_place == "pre" else f"layers.{layers - 1}.feed_forward_norm")


def _prepare(
    checkpoint: Checkpoint, parts: dict[str, list[str]], *, balance: bool
) -> Iterator[tuple[str, Floats]]:
    """One weight at a time, so that a large model is never all in memory as float32."""
    config, last_norm = checkpoint.config, _last_norm(checkpoint.config)
    transformer = config if isinstance(config, TransformerConfig) else None
    last_scale = np.full(config.width, transformer.output_scale if transformer else 1, np.float32)
    if balance:
        output = checkpoint.read("embedding.weight" if config.tied_output else "output.weight")
        if last_norm:
            last_scale *= _balance(output, checkpoint.read(f"{last_norm}.weight"))
        yield "output.weight", output
        del output

    for name, group in parts.items():
        if balance and name == "output.weight":
            continue
        weight = checkpoint.read(name) if group == [name] else np.concatenate([*map(checkpoint.read, group)])
        if transformer and name.endswith("position_bias.weight"):
            weight = bias_by_distance(weight, transformer.max_distance, causal=name.startswith("decoder"))
        yield name, weight * last_scale if name.rpartition(".")[0] == last_norm else weight

    if transformer and transformer.positions in ("sinusoidal", "sinusoidal_split"):
        assert transformer.max_positions is not None
        interleaved = transformer.positions == "sinusoidal"
        table = sinusoids(transformer.max_positions, config.width, interleaved=interleaved)
        for stack in transformer.stacks:
            yield f"{stack}.positions.weight", table


def _balance(output: Floats, gains: Floats) -> Floats:
    """Rewrite the vocabulary projection [V,E] for int8, and return the scales [E] that its input then needs.

    T5's last norm amplifies a few inputs a hundredfold, which leaves the others only a level or two of int8.
    Each column is rescaled so that weights and activations share that spread (as in SmoothQuant, with the
    norm's gains standing in for measured activations). Each also loses its mean, which shifts all the logits
    of a row alike. Neither changes a probability, and they cut int8's KL divergence on t5-small sevenfold.
    """
    output -= output.mean(0, dtype=np.float64).astype(np.float32)
    spreads = np.sqrt(np.einsum("ve,ve->e", output, output) / len(output))
    # A small gain says little: a layer norm's bias may still make that input large.
    gains = np.maximum(np.abs(gains), np.median(np.abs(gains)))
    scales: Floats = np.sqrt((spreads + 1e-12) / (gains + 1e-12))
    output /= scales
    return scales
