"""LAMB (You et al. 2019) as the SHA-RNN has it: Adam's direction, in a step that suits its tensor's size."""

from collections.abc import Mapping

import torch
from torch import Tensor

from regard.train.settings import TrainSettings

_LARGEST_NORM, _LEAST_TRUST = 10, 0.25


class Lamb:
    def __init__(self, weights: Mapping[str, Tensor], settings: TrainSettings, weight_decay: float) -> None:
        self._weights, self._settings, self._weight_decay = weights, settings, weight_decay
        self.state = {
            f"{name}/{kind}": torch.zeros_like(weight)
            for name, weight in weights.items()
            for kind in ("mean", "square")
        }

    def step(self, gradients: Mapping[str, Tensor], factor: float) -> None:
        settings = self._settings
        for name, weight in self._weights.items():
            gradient, mean, square = gradients[name], self.state[f"{name}/mean"], self.state[f"{name}/square"]
            mean.lerp_(gradient, 1 - settings.beta1)  # neither moment is corrected for its start at zero
            square.mul_(settings.beta2).addcmul_(gradient, gradient, value=1 - settings.beta2)
            change = (mean / square.sqrt().add_(settings.epsilon)).add_(weight, alpha=self._weight_decay)
            size, length = weight.norm().clamp(max=_LARGEST_NORM), change.norm()
            trust = torch.where((size > 0) & (length > 0), size / length, 1).clamp(min=_LEAST_TRUST)
            weight.addcmul_(change, trust, value=-settings.learning_rate * factor)
