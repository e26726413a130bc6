"""When the kernels take an operation, and how they are reached."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from regard import kernels
from regard.nn.core.threads import shared_threads
from regard.nn.core.tracing import ordinary

# With fewer, as in decoding, the call and the packing of a matrix cost more than the kernels save.
LEAST_ROWS = 32


def suits_kernels(x: Tensor, *others: Tensor | None) -> bool:
    """x holds the rows to work on."""
    if not ordinary(tensors := (x, *others)) or torch.is_autocast_enabled("cpu"):
        return False
    for tensor in tensors:
        if tensor is not None and not (
            tensor.is_cpu and tensor.dtype is torch.float32 and tensor.layout is torch.strided
        ):
            return False
    return not x.is_nested and 2 <= x.dim() <= 3 and x.numel() >= LEAST_ROWS * (x.shape[-1] or 1)


def training_kernels() -> kernels.Training:
    return _of_variant(kernels.choose_variant())


@cache
def _of_variant(variant: str) -> kernels.Training:
    return kernels.Training(variant, shared_threads())


def launch(kernel: Callable[..., None], *arguments: object, **options: object) -> None:
    """Call it with its tensors `shared`."""
    kernel(*[shared(x) if isinstance(x, Tensor) else x for x in arguments], **options)


def shared(x: Tensor | None) -> object:
    """For the kernels to read, or to write if it is contiguous already."""
    return None if x is None else to_dlpack(x.contiguous())
