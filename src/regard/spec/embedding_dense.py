"""The dense layers that some embedding models apply to the pooled vector."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from regard.spec import layout
from regard.spec.embedding_files import DENSE_WEIGHTS
from regard.spec.settings import Settings
from regard.spec.weights import read_tensors

Floats = NDArray[np.float32]

_TANH = "torch.nn.modules.activation.Tanh"
_ACTIVATION_NAMES = {
    _TANH: "tanh",
    "torch.nn.modules.activation.ReLU": "relu",
    "torch.nn.modules.linear.Identity": "identity",
}
_ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "identity": lambda x: x,
}


@dataclass(frozen=True, eq=False)
class Dense:
    weight: Floats  # [out,in]
    bias: Floats  # [out]
    activation: str

    def __call__(self, vectors: Floats) -> Floats:
        """[...,in] -> [...,out]"""
        # Not BLAS, whose rounding of a row depends on how many rows there are.
        return _ACTIVATIONS[self.activation](np.einsum("...i,oi->...o", vectors, self.weight) + self.bias)


def read_dense(folder: Path, width: int) -> Dense:
    """`width` is that of the vectors that reach it."""
    settings = Settings.read(folder / layout.CONFIG)
    require_pooled(settings)
    settings.require(use_residual=False)
    if settings.integer("in_features") != width:
        raise settings.invalid("in_features", f"{width}, the width of the module before it")
    activation = settings.choice("activation_function", _ACTIVATION_NAMES, _TANH)
    outputs = settings.integer("out_features")
    shapes: dict[str, tuple[int, ...]] = {"linear.weight": (outputs, width)}
    if settings.flag("bias", True):
        shapes["linear.bias"] = (outputs,)
    name = next((name for name in DENSE_WEIGHTS if (folder / name).exists()), DENSE_WEIGHTS[0])
    tensors = read_tensors(folder / name, shapes)
    bias = tensors.get("linear.bias", np.zeros(outputs, np.float32))
    return Dense(tensors["linear.weight"], bias, activation)


def require_pooled(settings: Settings) -> None:
    """A module may be set to work on each token's vector instead."""
    settings.require(module_input_name="sentence_embedding", module_output_name="sentence_embedding")
