"""Tokens that fine-tuning adds must learn much faster than the rest of the model."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch

from regard.nn.models.architectures import AnyModel

# Adam moves a weight by about its rate, whatever the weight's size. T5's embeddings are near 20, so its new
# tokens would stay alike, and it would write one for another.
_GAIN_A_UNIT = 25


class NewTokens:
    def __init__(self, model: AnyModel, ids: Sequence[int]) -> None:
        self._ids = list(ids)
        matrices = [weight for weight in (model.embedding.weight, model.output.weight) if weight is not None]
        self._gains = [(w, max(1.0, _GAIN_A_UNIT * float(w.detach().std()))) for w in matrices if ids]

    @contextmanager
    def hastened(self) -> Iterator[None]:
        """Whatever the block changes in their rows is multiplied by a gain that suits the matrix."""
        before = [weight[self._ids] for weight, _ in self._gains]
        yield
        for (weight, gain), rows in zip(self._gains, before, strict=True):
            weight[self._ids] = torch.lerp(rows, weight[self._ids], gain)
