"""The checks on lengths, and on other tensors of whole numbers. Each error names the argument at fault."""

from collections.abc import Sequence

import torch
from torch import Tensor

from regard.errors import RegardError
from regard.nn.core.tracing import eager

Lengths = Tensor | Sequence[int] | Sequence[Sequence[int]]


def whole_numbers(name: str, given: Lengths) -> Tensor:
    try:
        numbers = given if isinstance(given, Tensor) else torch.tensor(given, device="cpu")
    except (TypeError, ValueError, RuntimeError, OverflowError) as error:
        raise RegardError(f"{name} must be a tensor or a list of whole numbers: {error}") from None
    if numbers.is_nested or numbers.layout != torch.strided:
        raise RegardError(f"{name} must be a dense tensor")
    if (dtype := numbers.dtype) == torch.int64:
        return numbers
    # An empty list becomes a tensor of floats.
    if (dtype.is_floating_point or dtype.is_complex or dtype == torch.bool) and numbers.numel():
        raise RegardError(f"{name} must hold whole numbers, not {dtype}")
    return numbers.long()


def outside(numbers: Tensor, least: int, most: int, *, wait: bool = True) -> int | None:
    """One of `numbers` that is out of range. A trace or the meta device has no values, so finds none.

    Reading from an accelerator waits for all the work queued there. Without `wait`, only the CPU's are read.
    """
    readable = numbers.is_cpu or (wait and not numbers.is_meta)
    if not (readable and eager() and (count := numbers.numel())):
        return None
    # For a few numbers, Python is quicker than one operation of torch's.
    values = numbers.tolist() if numbers.dim() == 1 and count <= 32 else [int(x) for x in numbers.aminmax()]
    low, high = min(values), max(values)
    return low if low < least else high if high > most else None


def padded_lengths(name: str, given: Lengths, batch: int, positions: int, *, wait: bool = True) -> Tensor:
    """[B]"""
    lengths = whole_numbers(name, given)
    if lengths.shape != (batch,):
        raise RegardError(f"{name} must have one length for each of {batch} rows, not {tuple(lengths.shape)}")
    if (length := outside(lengths, 0, positions, wait=wait)) is not None:
        raise RegardError(f"{name} holds {length}, but a length must be from 0 to {positions}")
    return lengths


def packed_lengths(name: str, given: Lengths, batch: int, positions: int, *, wait: bool = True) -> Tensor:
    """[B,N], or [1,N] if all rows are packed alike."""
    lengths = whole_numbers(name, given)
    rows = lengths[None] if lengths.dim() == 1 else lengths
    if rows.dim() != 2 or (rows.shape[0] != 1 and rows.shape[0] != batch):
        raise RegardError(f"{name} must be (sequences,) or ({batch}, sequences), not {tuple(lengths.shape)}")
    if (length := outside(rows, 0, positions, wait=wait)) is not None:  # or the sum might overflow
        raise RegardError(f"the lengths in {name} must be from 0 to {positions}, not {length}")
    if (total := outside(rows.sum(1), 0, positions, wait=wait)) is not None:
        raise RegardError(f"the lengths in {name} add up to {total}, but a row has {positions} positions")
    return rows
