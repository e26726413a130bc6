"""Dropout that stores no mask."""

from typing import Any

import torch
from torch import Tensor

from regard.nn.core.definitions import needs_definition
from regard.nn.core.dropout import drop, new_seed
from regard.nn.operations.dispatch import shared, suits_kernels, training_kernels


def add_dropped(x: Tensor, share: float, addend: Tensor | None = None) -> Tensor:
    """addend + dropout(x), of one shape. Pass a share of 0 when not training."""
    if share and suits_kernels(x, addend):
        result: Tensor = _AddDropped.apply(x, addend, share, new_seed(share, x))  # type: ignore[no-untyped-call]
        return result
    x = torch.nn.functional.dropout(x, share) if share else x
    return x if addend is None else addend + x


def definition(x: Tensor, share: float, seed: Tensor) -> Tensor:
    """The kernel's draws in plain torch."""
    return drop(x.reshape(1, 1, -1, x.shape[-1]).mT, share, seed).mT.reshape(x.shape)


def _in_kernel(x: Tensor, addend: Tensor | None, share: float, seed: Tensor) -> Tensor:
    out = x.new_empty(x.shape)
    training_kernels().add_dropped(shared(x), shared(addend), shared(out), share, seed.tolist())
    return out


class _AddDropped(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, addend: Tensor | None, share: float, seed: Tensor) -> Tensor:
        ctx.share, ctx.seed = share, seed
        return _in_kernel(x, addend, share, seed)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,) = gradients
        if needs_definition(gradient) or not suits_kernels(gradient):
            of_x = definition(gradient, ctx.share, ctx.seed)
        else:
            of_x = _in_kernel(gradient, None, ctx.share, ctx.seed)
        return of_x, gradient if ctx.needs_input_grad[1] else None, None, None
