"""Matrix products."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from regard.nn.core.definitions import gradients_of, needs_definition
from regard.nn.operations.dispatch import shared, suits_kernels, training_kernels


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    fits = weight.dim() == 2 and weight.numel() > 0 and x.shape[-1:] == weight.shape[1:]
    if not (fits and suits_kernels(x, weight, bias)):
        return torch.nn.functional.linear(x, weight, bias)
    result: Tensor = _Linear.apply(x, weight, bias)  # type: ignore[no-untyped-call]
    return result


def linear_after(past: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    """`linear` of past [B,M,E] followed by x [B,T,E]. It spends nothing on a gradient that `past` lacks."""
    if past.requires_grad or not suits_kernels(x, past, weight):
        return linear(torch.cat([past, x], 1), weight)
    result: Tensor = _LinearAfter.apply(past, x, weight)  # type: ignore[no-untyped-call]
    return result


def multiply(
    a: Tensor, b: Tensor, addend: Tensor | None = None, scale: float = 1, addend_scale: float = 1
) -> Tensor:
    """scale · a @ b + addend_scale · addend for stacks of matrices, with no gradient."""
    if suits_kernels(a, b, addend):
        out = a.new_empty((*a.shape[:-1], b.shape[-1]))
        arrays = _factor(a), _factor(b), shared(out), shared(addend)
        training_kernels().multiply(*arrays, scale, addend_scale, may_narrow())
        return out
    if addend is None:
        return a @ b if scale == 1 else (a @ b).mul_(scale)
    return torch.baddbmm(addend, a, b, beta=addend_scale, alpha=scale)


def linear_gradients(
    x: Tensor, weight: Tensor, gradient: Tensor, needed: Sequence[bool], narrow: bool
) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
    """Those of x, the weight and the bias that are needed, from the kernels."""
    of_x = x.new_empty(x.shape) if needed[0] else None
    of_weight = weight.new_empty(weight.shape) if needed[1] else None
    training_kernels().linear_backward(
        shared(x), shared(weight), shared(gradient), shared(of_x), shared(of_weight), narrow
    )
    return of_x, of_weight, gradient.reshape(-1, weight.shape[0]).sum(0) if needed[2] else None


def may_narrow() -> bool:
    """Whether torch has been told that float32 products on the CPU may round their factors to bfloat16."""
    return bool(torch._C._get_fp32_precision_getter("mkldnn", "matmul") == "bf16")


def _factor(x: Tensor) -> object:
    return to_dlpack(x if 1 in x.stride()[-2:] else x.contiguous())


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.narrow = may_narrow()
        out = x.new_empty((*x.shape[:-1], weight.shape[0]))
        training_kernels().linear(shared(x), shared(weight), shared(bias), shared(out), ctx.narrow)
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (gradient,), needed = ctx.saved_tensors, gradients, ctx.needs_input_grad
        if needs_definition(gradient) or not suits_kernels(gradient):
            of_bias = gradient.reshape(-1, weight.shape[0]).sum(0) if needed[2] else None
            return *gradients_of(torch.nn.functional.linear, (x, weight), gradient), of_bias
        return linear_gradients(x, weight, gradient, needed, ctx.narrow)


class _LinearAfter(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, past: Tensor, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(both := torch.cat([past, x], 1), x, weight)
        ctx.narrow = may_narrow()
        return linear(both, weight)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (both, x, weight), (gradient,), needed = ctx.saved_tensors, gradients, ctx.needs_input_grad
        past = both.shape[1] - x.shape[1]

        def definition(x: Tensor, weight: Tensor) -> Tensor:
            return torch.cat([both[:, :past], x], 1) @ weight.T

        if needs_definition(gradient) or not suits_kernels(gradient):
            return None, *gradients_of(definition, (x, weight), gradient)
        of_x, _, _ = linear_gradients(x, weight, gradient[:, past:], (needed[1], False, False), ctx.narrow)
        _, of_weight, _ = linear_gradients(both, weight, gradient, (False, needed[2], False), ctx.narrow)
        return None, of_x, of_weight
