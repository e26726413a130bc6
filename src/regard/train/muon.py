"""Muon (Jordan et al. 2024): momentum, with each matrix's update made orthogonal."""

import math
from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor

from regard.train.settings import TrainSettings


class Muon:
    """Matrices of one shape go together, in float32: torch's own takes them one at a time in bfloat16."""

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
            updates = orthogonalized(updates, settings.muon_iterations)
            weights, (_, rows, columns) = [self._weights[name] for name in names], updates.shape
            if settings.weight_decay:
                torch._foreach_mul_(weights, 1 - rate * settings.weight_decay)
            torch._foreach_add_(weights, updates.unbind(), alpha=-rate * max(1, rows / columns) ** 0.5)


def orthogonalized(x: Tensor, iterations: int) -> Tensor:
    """Matrices [N,R,C] with their singular values moved towards 1, by the steps x ← ax - b(xxᵀ)x."""
    tall = x.shape[1] > x.shape[2]
    wide = x.mT if tall else x
    gram = wide @ wide.mT
    # The Gram matrix's norm bounds the largest singular value more tightly than that of x does.
    scale = torch.linalg.matrix_norm(gram, keepdim=True).clamp_(min=1e-30).rsqrt_()
    gram *= scale * scale
    first, *others = _coefficients(iterations)
    factor = _factor(gram, *first)

    if x.shape[1] == x.shape[2]:
        x = (factor * scale) @ x
        for a, b in others:
            x = torch.baddbmm(x, x @ x.mT, x, beta=a, alpha=-b)
        return x

    # Each step multiplies x by a polynomial in its Gram matrix, so these small squares can be joined first.
    product = factor
    for a, b in others:
        gram = factor @ gram @ factor
        factor = _factor(gram, a, b)
        product = factor @ product
    product = product * scale
    return x @ product.mT if tall else product @ x


def _factor(gram: Tensor, a: float, b: float) -> Tensor:
    factor = gram * -b
    factor.diagonal(dim1=1, dim2=2).add_(a)
    return factor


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
