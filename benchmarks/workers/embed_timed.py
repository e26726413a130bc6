"""What the workers that embed have in common."""

from abc import ABC, abstractmethod

import numpy as np


class Timed(ABC):
    """Keeps its vectors, so that sending them is no part of the time."""

    @abstractmethod
    def vectors(self, lines: list[str], **settings) -> np.ndarray:
        """From text to rows of length 1, in the order of the lines."""

    def embed(self, lines: list[str], settings: dict) -> None:
        self._last = self.vectors(lines, **settings)

    def cosines(self) -> list[float]:
        """Of the last lines, two by two."""
        vectors = self._last.astype(np.float64)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return (vectors[0::2] * vectors[1::2]).sum(1).tolist()
