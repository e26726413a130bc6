"""Which rule updates which weights."""

from collections.abc import Collection, Mapping
from typing import Protocol

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from regard.errors import RegardError
from regard.train.lamb import Lamb
from regard.train.muon import Muon
from regard.train.settings import TrainSettings


class Optimizer(Protocol):
    state: dict[str, Tensor]  # stored by these names, and restored in place

    def step(self, gradients: Mapping[str, Tensor], factor: float) -> None:
        """Update the weights, at `factor` times the peak rate."""


def optimizers_for(
    weights: Mapping[str, Tensor], hidden: Collection[str], settings: TrainSettings
) -> list[Optimizer]:
    for name in hidden:
        if name in weights and weights[name].dim() != 2:
            raise RegardError(f"hidden_matrices names {name}, which is not a matrix; leave it out")
    for_muon = {name: w for name, w in weights.items() if name in hidden and settings.optimizer == "muon"}
    matrices = {name: w for name, w in weights.items() if name not in for_muon and w.dim() > 1}
    vectors = {name: w for name, w in weights.items() if w.dim() <= 1}
    rule = Lamb if settings.optimizer == "lamb" else Adam
    return [
        Muon(for_muon, settings),
        rule(matrices, settings, settings.weight_decay),
        rule(vectors, settings, weight_decay=0),  # a gain or a bias has no reason to be near zero
    ]


class Adam:
    """torch's fused AdamW, as a function: its class takes seconds to import the compiler."""

    def __init__(self, weights: Mapping[str, Tensor], settings: TrainSettings, weight_decay: float) -> None:
        self._weights, self._settings, self._weight_decay = weights, settings, weight_decay
        self.state = {}
        for name, weight in weights.items():
            self.state[f"{name}/mean"] = torch.zeros_like(weight)
            self.state[f"{name}/square"] = torch.zeros_like(weight)
            self.state[f"{name}/steps"] = torch.zeros((), dtype=torch.float32, device=weight.device)

    def step(self, gradients: Mapping[str, Tensor], factor: float) -> None:
        settings, names = self._settings, self._weights
        means, squares, steps = (
            [self.state[f"{name}/{kind}"] for name in names] for kind in ("mean", "square", "steps")
        )
        adamw(
            list(self._weights.values()),
            [gradients[name] for name in names],
            means,
            squares,
            [],
            steps,
            fused=True,
            amsgrad=False,
            beta1=settings.beta1,
            beta2=settings.beta2,
            lr=settings.learning_rate * factor,
            weight_decay=self._weight_decay,
            eps=settings.epsilon,
            maximize=False,
        )
