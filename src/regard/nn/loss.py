"""The vocabulary projection and its loss."""

import math
from typing import Any

import torch
from torch import Tensor

from regard.nn.core.definitions import gradients_of, needs_definition
from regard.nn.operations.dispatch import shared, suits_kernels, training_kernels
from regard.nn.operations.linear import may_narrow

# The logits of so many rows exist at once: few for the cache, yet enough to pay for packing the weight.
_ROWS = 384


def vocabulary_loss(
    states: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, smoothing: float = 0.0
) -> tuple[Tensor, Tensor]:
    """Cross-entropy of the logits states [N,E] @ weight.T + bias against targets [N], summed over the N.

    Returns it with label smoothing, for the gradient, and without, detached.
    """
    if not suits_kernels(states, weight, bias):
        return definition(states, weight, bias, targets, smoothing)
    arguments = states, weight, bias, targets.long(), smoothing, torch.is_grad_enabled()
    losses: tuple[Tensor, Tensor] = _Loss.apply(*arguments)  # type: ignore[no-untyped-call]
    return losses


def definition(
    states: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, smoothing: float
) -> tuple[Tensor, Tensor]:
    logits = torch.nn.functional.linear(states, weight, bias)
    scores = logits.log_softmax(-1, dtype=torch.promote_types(logits.dtype, torch.float32))
    plain = -scores.gather(1, targets[:, None].long()).sum()
    smoothed = (1 - smoothing) * plain - smoothing * scores.mean(-1).sum() if smoothing else plain
    return smoothed, plain.detach()


class _Loss(torch.autograd.Function):
    """The forward pass makes the gradients too, while it has each run of logits at hand."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, Tensor]:
        states, weight, bias, targets, ctx.smoothing, learning = inputs
        of_states, of_weight, of_bias = gradients = [
            x.new_zeros(x.shape) if learning and needed else None
            for x, needed in zip(inputs[:3], ctx.needs_input_grad, strict=False)
        ]
        count, narrow, kernels = len(states), may_narrow(), training_kernels()
        size = math.ceil(count / math.ceil(count / _ROWS))
        room, losses = states.new_empty((size, len(weight))), states.new_empty((count, 2))
        for first in range(0, count, size):
            rows, logits = slice(first, first + size), room[: count - first]
            kernels.linear(shared(states[rows]), shared(weight), shared(bias), shared(logits), narrow)
            kernels.cross_entropy(shared(logits), shared(targets[rows]), shared(losses[rows]), ctx.smoothing)
            outputs = shared(None if of_states is None else of_states[rows]), shared(of_weight)
            kernels.linear_backward(
                shared(states[rows]), shared(weight), shared(logits), *outputs, narrow, add=first > 0
            )
            if of_bias is not None:
                of_bias += logits.sum(0)
        ctx.save_for_backward(states, weight, bias, targets, *gradients)
        smoothed, plain = losses[:, 0].sum(), losses[:, 1].sum()
        ctx.mark_non_differentiable(plain)
        return smoothed, plain

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        states, weight, bias, targets, *made = ctx.saved_tensors
        if not needs_definition(gradients[0]):
            return *(None if x is None else x * gradients[0] for x in made), None, None, None

        def loss(states: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
            return definition(states, weight, bias, targets, ctx.smoothing)[0]

        inputs = (states, weight) if bias is None else (states, weight, bias)
        return *gradients_of(loss, inputs, gradients[0]), *[None] * (6 - len(inputs))
