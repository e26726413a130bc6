"""A batch's pairs as the rows that a model reads."""

import heapq
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from regard.train.data import Batch

# Source and target tokens of a short row. Longer ones waste more attention, and shorter ones more padding.
_SHORT_ROW = 192

Numbers = NDArray[np.int64]


class Rows(NamedTuple):
    source: Tensor  # [B,S]
    source_packed: Tensor  # [B,N]
    target: Tensor  # [B,T]: the decoder's input
    target_packed: Tensor  # [B,N]
    labels: Tensor  # [tokens]
    places: Tensor | None  # [tokens]: of the labels among the B·T positions, unless they fill them in order


def lay_out(batch: Batch, start_token: int, device: torch.device, *, short: bool) -> Rows:
    """One row, which needs no padding, or else `short` ones of about equal length."""

    def on_device(numbers: NDArray[np.integer]) -> Tensor:
        return torch.tensor(numbers, dtype=torch.long, device=device)

    sides = (batch.source, batch.source_lengths), (batch.decoder_input(start_token), batch.target_lengths)
    if not short:
        source, target = ((on_device(ids[None]), torch.tensor(lengths[None])) for ids, lengths in sides)
        return Rows(*source, *target, on_device(batch.target), None)
    seats = _seats(batch.source_lengths + batch.target_lengths)
    (sources, source_packed, _), (targets, target_packed, places) = (_seated(*side, seats) for side in sides)
    return Rows(
        on_device(sources),
        torch.tensor(source_packed),
        on_device(targets),
        torch.tensor(target_packed),
        on_device(batch.target),
        on_device(places),
    )


def _seats(sizes: NDArray[np.integer]) -> tuple[Numbers, Numbers]:
    """Each pair's row, and its number there. The longest go first, each to the emptiest row."""
    count = max(1, int(sizes.sum()) // max(int(sizes.max()), _SHORT_ROW))
    emptiest = [(0, row, 0) for row in range(count)]
    rows, numbers = np.empty((2, len(sizes)), np.int64)
    for pair in np.argsort(sizes, kind="stable")[::-1]:
        load, row, number = emptiest[0]
        rows[pair], numbers[pair] = row, number
        heapq.heapreplace(emptiest, (load + int(sizes[pair]), row, number + 1))
    return rows, numbers


def _seated(
    ids: NDArray[np.integer], lengths: NDArray[np.integer], seats: tuple[Numbers, Numbers]
) -> tuple[Numbers, Numbers, Numbers]:
    """One side's rows [B,T], their packed lengths [B,N], and where in the rows each of `ids` went."""
    rows, numbers = seats
    packed = np.zeros((rows.max() + 1, numbers.max() + 1), np.int64)
    packed[seats] = lengths
    ends = packed.cumsum(1)
    grid = np.zeros((len(packed), ends.max()), np.int64)
    moves = rows * grid.shape[1] + ends[seats] - lengths.cumsum()
    places = np.arange(len(ids)) + moves.repeat(lengths)
    grid.flat[places] = ids
    return grid, packed, places
