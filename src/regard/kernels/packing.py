"""Weights in the form that the matrix kernels read."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from regard.kernels import _native
from regard.kernels.buffers import aligned_empty

Precision = Literal["int8", "bfloat16", "float32"]
PRECISIONS: tuple[Precision, ...] = get_args(Precision)

# Raise this whenever the packed bytes of the same weights change, so that cached ones are made again.
LAYOUT_VERSION = 1


@dataclass(frozen=True)
class Packing:
    """How a matrix [outputs, inputs] is packed.

    Inputs are taken in blocks. In int8, each block of a row has its own scale, in the weights and in the
    activations, so an outlier coarsens only its block. A block as long as the row gives one scale a row.
    """

    precision: Precision
    outputs: int
    inputs: int
    block: int

    @classmethod
    def fitting(cls, precision: Precision, outputs: int, inputs: int, longest_block: int = 128) -> "Packing":
        """Equal blocks, as few as possible, each a multiple of 16."""
        blocks = -(-inputs // longest_block)
        return cls(precision, outputs, inputs, -(-inputs // (16 * blocks)) * 16)

    def pack(self, weights: NDArray[np.float32], pool: _native.ThreadPool) -> NDArray[np.uint8]:
        if np.shape(weights) != (self.outputs, self.inputs):
            raise ValueError(f"weights must be {self.outputs} by {self.inputs}, not {np.shape(weights)}")
        size = _native.packed_bytes(self.precision, self.outputs, self.inputs, self.block)
        packed = aligned_empty((size,), np.uint8)
        _native.pack(weights, self.precision, self.block, packed, pool)
        return packed

    def matrix(self, packed: NDArray[np.uint8]) -> _native.Matrix:
        return _native.Matrix(packed, self.precision, self.outputs, self.inputs, self.block)
