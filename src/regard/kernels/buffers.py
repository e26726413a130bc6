"""Arrays for the kernels."""

import math
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

CACHE_LINE = 64

_Scalar = TypeVar("_Scalar", bound=np.generic)


def aligned_empty(shape: tuple[int, ...], dtype: type[_Scalar]) -> NDArray[_Scalar]:
    """`np.empty`, starting on a cache line, so that no vector straddles two and no two threads share one."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + CACHE_LINE, np.uint8)
    first = -memory.ctypes.data % CACHE_LINE
    return memory[first : first + size].view(dtype).reshape(shape)
