"""The hidden states and cells of the rows being decoded."""

from collections.abc import Callable

import numpy as np

from regard.protocol import Floats, Rows


class States:
    """Programs hold `values` [layers,capacity,2·E], so `before_replacing` is called before it is outgrown."""

    def __init__(self, layers: int, width: int, before_replacing: Callable[[], None]) -> None:
        self.values: Floats = np.zeros((layers, 1, 2 * width), np.float32)
        self._rows, self._before_replacing = 0, before_replacing

    def join(self, count: int) -> None:
        first = self._rows
        self._resize(first + count)
        self.values[:, first : self._rows] = 0

    def keep(self, rows: Rows) -> None:
        kept = self.values[:, : self._rows][:, rows]
        self._resize(len(rows))
        self.values[:, : self._rows] = kept

    def _resize(self, rows: int) -> None:
        self._rows = rows
        if rows > self.values.shape[1]:
            self._before_replacing()
            self.values = np.pad(self.values, [(0, 0), (0, 2 * rows - self.values.shape[1]), (0, 0)])
