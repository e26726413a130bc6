"""The threads that the kernels run on beside torch."""

import ctypes
from functools import cache
from pathlib import Path

import torch

from regard import kernels


@cache
def shared_threads() -> kernels.Threads:
    """torch's own, through its stable C interface. Failing that, as many of ours."""
    try:
        library = ctypes.CDLL(str(next((Path(torch.__file__).parent / "lib").glob("*torch_cpu.[sd][oyl]*"))))
        functions = library.torch_parallel_for, library.torch_get_num_threads
        return kernels.BorrowedThreads(*(ctypes.cast(f, ctypes.c_void_p).value or 0 for f in functions))
    except (StopIteration, OSError, AttributeError):
        return kernels.ThreadPool(min(torch.get_num_threads(), kernels.MAX_THREADS))
