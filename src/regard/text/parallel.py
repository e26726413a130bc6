"""Checking that two texts match line by line, and finding the place where they stop."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from regard.errors import RegardError

_Lengths = NDArray[np.float32]
# Fewer lines than this can agree in length by chance.
_EVIDENCE = 20


class Side(NamedTuple):
    name: str
    lengths: Sequence[int]  # of each line, without the space around it


def require_aligned(first: Side, second: Side) -> None:
    """Refuse a shift by stray blank lines even where the counts are equal."""
    require_equal_counts(first, second)
    count = min(len(first.lengths), len(second.lengths))
    left, right = (np.asarray(side.lengths, np.float32)[:count] for side in (first, second))
    left_lines, right_lines = np.flatnonzero(left), np.flatnonzero(right)
    if len(left_lines) != len(right_lines) or (moved := left_lines != right_lines).sum() < _EVIDENCE:
        return
    left_lines, right_lines = left_lines[moved], right_lines[moved]
    paired = left_lines[right[left_lines] > 0]
    as_given = _disagreement(left[paired], right[paired]).mean() if len(paired) else np.inf
    if _disagreement(left[left_lines], right[right_lines]).mean() < 0.6 * as_given:
        side, index = (first, right_lines[0]) if right_lines[0] < left_lines[0] else (second, left_lines[0])
        raise RegardError(
            f"{side.name}:{index + 1}: this blank line seems to shift the lines after it, as {first.name} "
            f"and {second.name} match better without their blank lines; remove those that are stray"
        )


def require_equal_counts(first: Side, second: Side, advice: str = "") -> None:
    """Only blank lines at the very end may be surplus."""
    shorter, longer = sorted((first, second), key=lambda side: len(side.lengths))
    if any(longer.lengths[len(shorter.lengths) :]):
        raise RegardError(
            f"{longer.name} has {len(longer.lengths):,} lines but {shorter.name} has "
            f"{len(shorter.lengths):,}; {_remedy(longer, shorter, advice)}"
        )


def _remedy(longer: Side, shorter: Side, advice: str) -> str:
    if not any(shorter.lengths):
        return f"{shorter.name} is empty: fetch or export it again"
    lengths, others = (np.trim_zeros(np.asarray(s.lengths, np.float32), "b") for s in (longer, shorter))
    surplus = len(lengths) - len(others)
    strays: list[int] = []
    for index in np.flatnonzero(lengths == 0).tolist():
        partner = index - len(strays)
        if partner >= len(others) or others[partner]:
            strays.append(index + 1)
    if len(strays) == surplus:
        return f"line {strays[0]} of {longer.name} is blank and probably stray: remove it"
    # Up to the fault, lines agree in length as they stand. After it, they agree no better than when shifted.
    gains = 0.8 * _disagreement(lengths[surplus:], others) - _disagreement(lengths[: len(others)], others)
    sums = np.concatenate([[0], gains.cumsum(dtype=np.float64)])
    line = len(sums) - int(sums[::-1].argmax())
    return f"they must match line by line{advice}, and by their lengths they part near line {line:,}"


def _disagreement(first: _Lengths, second: _Lengths) -> _Lengths:
    """How far each ratio of lengths is from the usual one."""
    ratios = np.log((first + 1) / (second + 1))
    distances: _Lengths = np.minimum(np.abs(ratios - np.median(ratios)), 1) if len(ratios) else ratios
    return distances
