"""Lengths of padded and of packed sequences, and the positions that follow from them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from regard.errors import RegardError
from regard.nn.core.arguments import Lengths
from regard.nn.core.tracing import eager


def whole_numbers(name: str, given: Lengths) -> Tensor:
    try:
        numbers = given if isinstance(given, Tensor) else torch.tensor(given, device="cpu")
    except (TypeError, ValueError, RuntimeError, OverflowError) as error:
        raise RegardError(f"{name} must be a tensor or a list of whole numbers: {error}") from None
    if numbers.numel() and (
        numbers.is_floating_point() or numbers.is_complex() or numbers.dtype == torch.bool
    ):
        raise RegardError(f"{name} must hold whole numbers, not {numbers.dtype}")
    return numbers.long()


def outside(numbers: Tensor, least: int, most: int) -> int | None:
    """One of `numbers` that is out of range. A trace or the meta device has no values, so finds none."""
    if not eager() or numbers.is_meta or not numbers.numel():
        return None
    low, high = torch.stack(numbers.aminmax()).tolist()
    return low if low < least else high if high > most else None


def padded_lengths(name: str, given: Lengths, batch: int, positions: int) -> Tensor:
    """[B]"""
    lengths = whole_numbers(name, given)
    if lengths.shape != (batch,):
        raise RegardError(f"{name} must have one length for each of {batch} rows, not {tuple(lengths.shape)}")
    if (length := outside(lengths, 0, positions)) is not None:
        raise RegardError(f"{name} holds {length}, but a row has from 0 to {positions} positions")
    return lengths


def packed_lengths(name: str, given: Lengths, batch: int, positions: int) -> Tensor:
    """[B,N], or [1,N] if all rows are packed alike."""
    lengths = whole_numbers(name, given)
    rows = lengths[None] if lengths.dim() == 1 else lengths
    if rows.dim() != 2 or len(rows) not in (1, batch):
        raise RegardError(f"{name} must be (sequences,) or ({batch}, sequences), not {tuple(lengths.shape)}")
    if outside(torch.cat([rows, rows.sum(1, keepdim=True)], 1), 0, positions) is not None:
        raise RegardError(
            f"the lengths in {name} must be 0 or more, and add up to at most {positions} in a row"
        )
    return rows


def positions_of(count: int, device: torch.device, packed: Tensor | None, past: Sequence[int]) -> Tensor:
    """The positions [B,T] of `count` tokens a row, where B may be 1.

    They start again in each of the `packed` sequences [B,N], or go on from each row's `past` length.
    """
    place = torch.arange(count, device=device)[None]
    if packed is not None:
        ends = packed.to(device).cumsum(1)
        sequence = torch.searchsorted(ends, place.repeat(len(ends), 1), right=True)
        starts = torch.nn.functional.pad(ends, (1, 0)).gather(1, sequence)
        return (place - starts).where(sequence < ends.shape[1], 0)  # padding may be longer than any sequence
    if alike(past):
        return place + past[0] if past else place
    return place + torch.tensor(past, device=device)[:, None]


def alike(lengths: Sequence[int]) -> bool:
    return not lengths or min(lengths) == max(lengths)


def longest_of(lengths: Sequence[int]) -> int:
    return max(lengths) if lengths else 0  # torch.compile cannot trace max's `default`
