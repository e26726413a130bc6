"""Sequences of token ids in memory-mapped files."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int64]


def file_names(name: str) -> tuple[str, str]:
    """One holds all tokens end to end, and the other where each sequence starts and the last ends."""
    return f"{name}.tokens", f"{name}.bounds"


@contextmanager
def write_sequences(folder: Path, name: str) -> Iterator[Callable[[Sequence[int]], None]]:
    """Give a function that appends one sequence."""
    tokens_name, bounds_name = file_names(name)
    with (folder / tokens_name).open("wb") as tokens, (folder / bounds_name).open("wb") as bounds:
        count = 0

        def append(ids: Sequence[int]) -> None:
            nonlocal count
            count += len(ids)
            tokens.write(array("i", ids))
            bounds.write(array("q", (count,)))

        bounds.write(array("q", (0,)))
        yield append


class Sequences:
    def __init__(self, folder: Path, name: str) -> None:
        tokens_name, bounds_name = file_names(name)
        self.tokens: NDArray[np.int32] = mapped(folder / tokens_name, np.int32)
        self.bounds: Ids = mapped(folder / bounds_name, np.int64)

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def lengths(self) -> NDArray[np.int32]:
        return np.diff(self.bounds).astype(np.int32)

    def gather(self, indices: NDArray[np.integer]) -> tuple[Ids, Ids]:
        """The chosen sequences end to end, and their lengths."""
        starts = self.bounds[indices]
        lengths = self.bounds[indices + 1] - starts
        shifts = np.repeat(starts - (lengths.cumsum() - lengths), lengths)
        return self.tokens[shifts + np.arange(len(shifts))].astype(np.int64), lengths


def mapped(path: Path, dtype: type[np.generic]) -> NDArray[Any]:
    # An empty file cannot be mapped.
    return np.asarray(np.memmap(path, dtype, "r")) if path.stat().st_size else np.empty(0, dtype)
