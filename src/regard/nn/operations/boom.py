"""What follows the matrix of SHA-RNN's Boom block."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from regard.nn.core.definitions import gradients_of, needs_definition
from regard.nn.core.dropout import new_seed
from regard.nn.operations import dropout
from regard.nn.operations.dispatch import shared, suits_kernels, training_kernels


def boom(y: Tensor, width: int, share: float) -> Tensor:
    """dropout(y · σ(1.702 y)), summed over the consecutive slices of `width` in the last dimension."""
    if not suits_kernels(y):
        return definition(y, width, share)
    result: Tensor = _Boom.apply(y, width, share, new_seed(share, y))  # type: ignore[no-untyped-call]
    return result


def definition(y: Tensor, width: int, share: float, seed: Tensor | None = None) -> Tensor:
    """With a seed, it makes the kernel's draws."""
    y = y * (1.702 * y).sigmoid()
    y = dropout.add_dropped(y, share) if seed is None else dropout.definition(y, share, seed)
    return torch.unflatten(y, -1, (-1, width)).sum(-2)


class _Boom(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, y: Tensor, width: int, share: float, seed: Tensor | None) -> Tensor:
        ctx.save_for_backward(y)
        ctx.definition = partial(definition, width=width, share=share, seed=seed)
        ctx.draws = share, (0, 0) if seed is None else seed.tolist()
        out = y.new_empty((*y.shape[:-1], width))
        training_kernels().boom(shared(y), shared(out), *ctx.draws)
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (y,), (gradient,) = ctx.saved_tensors, gradients
        if needs_definition(gradient) or not suits_kernels(gradient):
            return *gradients_of(ctx.definition, (y,), gradient), None, None, None
        of_y = y.new_empty(y.shape)
        training_kernels().boom_backward(shared(y), shared(gradient), shared(of_y), *ctx.draws)
        return of_y, None, None, None
