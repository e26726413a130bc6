"""Dropout that rises with the passes over the data, so that one rate suits short runs and long ones."""

import math

import torch


class RisingDropout:
    """It sets the layers' rates. The model's config, which is what gets stored, keeps the full ones."""

    def __init__(self, model: torch.nn.Module, epochs: float) -> None:
        self._epochs = epochs
        rates = ((layer, vars(layer).get("dropout")) for layer in model.modules())
        self._full_rates = [(layer, rate) for layer, rate in rates if epochs and isinstance(rate, float)]

    def advance_to(self, epoch: float) -> None:
        for layer, rate in self._full_rates:
            vars(layer)["dropout"] = rate * -math.expm1(-epoch / self._epochs)
