"""Keys and values of the rows being decoded."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regard.engine.network import Attending
from regard.kernels import Precision, aligned_empty
from regard.protocol import Ids, Rows

_FIRST_SLOTS, _FIRST_POSITIONS = 512, 128
_TYPES: dict[Precision, type[np.generic]] = {"int8": np.int8, "bfloat16": np.uint16, "float32": np.float32}
_SCALE_BYTES = 4


class KVCache:
    """A pool of slots, one a token, and for each row the list of its slots.

    Forking a row copies its list and no key or value, so beams share their source and their common past. A
    slot is free again once no row lists it. With a window, a row lists only so many of its latest.

    Programs hold these arrays, so `before_replacing` is called before one is outgrown.
    """

    def __init__(
        self,
        attending: Attending,
        precision: Precision,
        before_replacing: Callable[[], None],
    ) -> None:
        self._before_replacing, self._window, self._capacity = (
            before_replacing,
            attending.window,
            _FIRST_SLOTS,
        )
        width, head = attending.entry_width, attending.head_width
        shape = (width // head, head + _SCALE_BYTES) if precision == "int8" else (width,)
        self.entries: list[NDArray[Any]] = [
            aligned_empty((_FIRST_SLOTS, *shape), _TYPES[precision]) for _ in range(attending.layers)
        ]
        self.slots: Ids = np.zeros((1, _FIRST_POSITIONS), np.int32)
        self.lengths: Ids = np.zeros(1, np.int32)
        self.rows = 0
        self._free = np.arange(_FIRST_SLOTS, dtype=np.int32)

    @property
    def longest(self) -> int:
        return int(self.lengths[: self.rows].max(initial=0))

    def join(self, lengths: Ids) -> Ids:
        """Add rows of these lengths, and return their slots, row after row."""
        new = self._take(int(lengths.sum()))
        joined = slice(self.rows, self.rows + len(lengths))
        self._reserve(joined.stop, int(lengths.max()))
        self.slots[joined][np.arange(self.slots.shape[1]) < lengths[:, None]] = new
        self.lengths[joined] = lengths
        self.rows = joined.stop
        return new

    def extend(self) -> Ids:
        """Lengthen every row by one slot, and return those."""
        new, longest = self._take(self.rows), self.longest
        if longest == self._window:
            full = np.flatnonzero(self.lengths[: self.rows] == longest)
            self.slots[full, : longest - 1], self.lengths[full] = self.slots[full, 1:longest], longest - 1
        else:
            self._reserve(self.rows, longest + 1)
        self.slots[np.arange(self.rows), self.lengths[: self.rows]] = new
        self.lengths[: self.rows] += 1
        return new

    def append(self, counts: Mapping[int, int]) -> list[Ids]:
        """Lengthen these rows by so many slots. Returns for each the slots that it had, and then the new."""
        # All at once, or a slot that one row's window has left could go to the next while it is still read.
        new = np.split(self._take(sum(counts.values())), np.cumsum(list(counts.values()))[:-1])
        seen = []
        for row, added in zip(counts, new, strict=True):
            seen.append(np.concatenate([self.slots[row, : self.lengths[row]], added]))
            kept = seen[-1][-(self._window or 0) :]
            self._reserve(self.rows, len(kept))
            self.slots[row, : len(kept)], self.lengths[row] = kept, len(kept)
        return seen

    def expect(self, counts: Sequence[int]) -> None:
        """Grow once for so many more tokens in each row, and not again and again as they come."""
        if self._window is None:
            self._reserve(self.rows, int((self.lengths[: self.rows] + counts).max(initial=0)))
            if len(self._free) < sum(counts):
                self._collect(sum(counts))

    def shorten(self, lengths: Sequence[int]) -> None:
        np.minimum(self.lengths[: self.rows], lengths, out=self.lengths[: self.rows])

    def keep(self, rows: Rows) -> None:
        longest = self.longest
        slots, lengths = self.slots[: self.rows, :longest][rows], self.lengths[: self.rows][rows]
        self._reserve(len(rows), longest)
        self.rows = len(rows)
        self.slots[: self.rows, :longest], self.lengths[: self.rows] = slots, lengths

    def _reserve(self, rows: int, positions: int) -> None:
        more = [
            (0, 0 if need <= has else 2 * need - has)
            for need, has in zip((rows, positions), self.slots.shape, strict=True)
        ]
        if more != [(0, 0), (0, 0)]:
            self._before_replacing()
            self.slots, self.lengths = np.pad(self.slots, more), np.pad(self.lengths, more[0])

    def _take(self, count: int) -> Ids:
        if len(self._free) < count:
            self._collect(count)
        taken, self._free = self._free[:count], self._free[count:]
        return taken

    def _collect(self, wanted: int) -> None:
        """Find the slots that no row lists, and grow if so few are left that we would soon be here again."""
        listed = self.slots[: self.rows][np.arange(self.slots.shape[1]) < self.lengths[: self.rows, None]]
        free = np.ones(self._capacity, np.bool_)
        free[listed] = False
        needed = len(free) - np.count_nonzero(free) + wanted
        if needed * 9 // 8 > len(free):
            self._grow(int(needed) * 4 // 3)
            free = np.pad(free, (0, self._capacity - len(free)), constant_values=True)
        self._free = np.flatnonzero(free).astype(np.int32)

    def _grow(self, capacity: int) -> None:
        self._before_replacing()  # or every layer's old entries would live on beside the new
        self._capacity = capacity
        for layer, old in enumerate(self.entries):
            self.entries[layer] = aligned_empty((capacity, *old.shape[1:]), old.dtype.type)
            self.entries[layer][: len(old)] = old
