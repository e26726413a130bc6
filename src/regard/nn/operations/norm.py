"""Layer norm and RMS norm."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from regard import kernels
from regard.nn.core.definitions import gradients_of, needs_definition
from regard.nn.operations.dispatch import shared, suits_kernels, training_kernels


def normalize(x: Tensor, weight: Tensor, bias: Tensor | None, eps: float) -> Tensor:
    """A layer norm along the last dimension, or without a bias an RMS norm."""
    if not suits_kernels(x, weight, bias):
        return _definition(x, weight, bias, eps=eps)
    result: Tensor = _Norm.apply(x, weight, bias, eps)  # type: ignore[no-untyped-call]
    return result


def _definition(x: Tensor, weight: Tensor, bias: Tensor | None = None, *, eps: float) -> Tensor:
    if bias is None:
        return functional.rms_norm(x, weight.shape, weight, eps)
    return functional.layer_norm(x, weight.shape, weight, bias, eps)


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, eps: float) -> Tensor:
        ctx.save_for_backward(x, weight, bias)
        ctx.eps = eps
        out = x.new_empty(x.shape)
        training_kernels().norm(shared(x), shared(weight), shared(bias), shared(out), eps)
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight, bias), (gradient,) = ctx.saved_tensors, gradients
        if needs_definition(gradient) or not suits_kernels(gradient):
            inputs = (x, weight) if bias is None else (x, weight, bias)
            return *gradients_of(partial(_definition, eps=ctx.eps), inputs, gradient), *[None] * (
                4 - len(inputs)
            )
        of_x, rows = x.new_empty(x.shape), x.numel() // len(weight)
        sums = x.new_empty((-(-rows // kernels.Training.ROWS_A_SUM), 2, len(weight)))
        training_kernels().norm_backward(
            shared(x), shared(weight), shared(gradient), shared(of_x), shared(sums), bias is not None, ctx.eps
        )
        of_weight, of_bias = sums.sum(0)
        return of_x, of_weight, None if bias is None else of_bias, None
