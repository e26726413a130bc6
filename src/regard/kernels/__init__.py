"""The typed face of the C++ core. Nothing outside this package imports the extension module."""

from regard.kernels._native import (
    Attention,
    BorrowedThreads,
    Matrix,
    Program,
    ThreadPool,
    Threads,
    Training,
    needs_headroom,
    variants,
)
from regard.kernels.buffers import CACHE_LINE, aligned_empty
from regard.kernels.cpus import MAX_THREADS, default_threads
from regard.kernels.isa import choose_variant, instruction_set
from regard.kernels.lanes import Lanes
from regard.kernels.packing import LAYOUT_VERSION, PRECISIONS, Packing, Precision
from regard.kernels.profiling import profiled

__all__ = [
    "CACHE_LINE",
    "LAYOUT_VERSION",
    "MAX_THREADS",
    "PRECISIONS",
    "Attention",
    "BorrowedThreads",
    "Lanes",
    "Matrix",
    "Packing",
    "Precision",
    "Program",
    "ThreadPool",
    "Threads",
    "Training",
    "aligned_empty",
    "choose_variant",
    "default_threads",
    "instruction_set",
    "needs_headroom",
    "profiled",
    "variants",
]
