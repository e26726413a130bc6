"""Muon (Jordan et al. 2024): momentum, with each matrix's update made orthogonal."""

import math
from collections import defaultdict
from collections.abc import Mapping
from contextlib import nullcontext

import torch
from torch import Tensor

from regard.nn.operations import multiply
from regard.train.precision import narrow_products
from regard.train.settings import TrainSettings

_MARGIN = 1.01


class Muon:
    """Matrices of one shape go together: torch's own takes them one at a time."""

    def __init__(self, weights: Mapping[str, Tensor], settings: TrainSettings) -> None:
        self._weights, self._settings = weights, settings
        by_shape = defaultdict(list)
        for name, weight in weights.items():
            by_shape[weight.shape].append(name)
        self._groups = [
            (names, weights[names[0]].new_zeros(len(names), *shape)) for shape, names in by_shape.items()
        ]
        self.state = {
            f"{name}/momentum": momentum
            for names, momenta in self._groups
            for name, momentum in zip(names, momenta, strict=True)
        }

    def step(self, gradients: Mapping[str, Tensor], factor: float) -> None:
        settings = self._settings
        rate = settings.muon_rate * factor
        for names, momenta in self._groups:
            updates = torch.stack([gradients[name] for name in names])
            momenta.lerp_(updates, 1 - settings.muon_momentum)
            updates.lerp_(momenta, settings.muon_momentum)  # Nesterov's look ahead
            with nullcontext() if settings.precision == "float32" else narrow_products():
                updates = orthogonalized(updates, settings.muon_iterations)
            weights, (_, rows, columns) = [self._weights[name] for name in names], updates.shape
            if settings.weight_decay:
                torch._foreach_mul_(weights, 1 - rate * settings.weight_decay)
            torch._foreach_add_(weights, updates.unbind(), alpha=-rate * max(1, rows / columns) ** 0.5)


def orthogonalized(x: Tensor, iterations: int) -> Tensor:
    """Matrices [N,R,C] with their singular values moved towards 1, by the steps x ← ax - b(xxᵀ)x."""
    tall = x.shape[1] > x.shape[2]
    x = x / torch.linalg.matrix_norm(x, keepdim=True).clamp_(min=1e-30)
    for step, (a, b) in enumerate(_coefficients(iterations)):
        gram = multiply(x.mT, x) if tall else multiply(x, x.mT)
        if step == 0:
            # The Gram matrix's norm bounds the largest singular value more tightly than that of x does.
            bound = torch.linalg.matrix_norm(gram, keepdim=True).clamp_(min=1e-30)
            gram /= bound
            x *= bound.rsqrt_()
        # A value just above 1 would overshoot to nothing, and rounding can make one.
        a, b = a / _MARGIN, b / _MARGIN**3
        x = multiply(x, gram, x, -b, a) if tall else multiply(gram, x, x, -b, a)
    return x


def _coefficients(iterations: int) -> list[tuple[float, float]]:
    """Newton-Schulz steps, each stretched to map both ends of [least, 1] to the same, largest value.

    A step gains a factor of 2.6 at most, so `least` is about the smallest value that can end up at 0.7.
    """
    least, steps = min(0.5, 1.2 / 2.6**iterations), []
    for _ in range(iterations):
        stretch = math.sqrt(3 / (1 + least + least**2))
        a, b = 1.5 * stretch, 0.5 * stretch**3
        steps.append((a, b))
        least = a * least - b * least**3
    return steps
