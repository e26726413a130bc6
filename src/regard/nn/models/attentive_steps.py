"""The loop of the LSTM translator's decoder as one operation, whose backward pass is written out.

Autograd would give every step its own gradient of all the keys, values and weights, and then add those up.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from regard import kernels
from regard.nn.models.sequences import Sequences
from regard.nn.operations.dispatch import launch, training_kernels
from regard.nn.operations.linear import linear_gradients, may_narrow


class Plan(NamedTuple):
    sizes: list[int]  # how many sequences each step has
    sources: Sequences  # in the order of a step's rows
    kept: Tensor  # [P,E]: dropout, as a factor
    eps: float


class AttentiveSteps(torch.autograd.Function):
    """o ← norm(h + kept * down(relu(up([attention(h + o) ; o])))), for the steps in h [P,E].

    It takes the plan, h, the first o [N,E], the keys and values where the sources lie, and the weight and the
    bias of up, down and the norm.
    """

    @staticmethod
    def forward(ctx: Any, plan: Plan, *inputs: Tensor) -> Tensor:
        hidden, previous, keys, values, up, up_bias, down, down_bias, gain, shift = inputs
        ctx.plan, ctx.narrow, run = plan, may_narrow(), training_kernels()
        width, starts, lengths = hidden.shape[1], plan.sources.starts, plan.sources.lengths
        widths = width, max(1, plan.sources.longest), width, 2 * width, len(up), width, width
        made = [hidden.new_empty(len(hidden), columns) for columns in widths]
        for h, kept, q, weights, context, both, inner, total, out in _steps(plan, hidden, plan.kept, *made):
            rows = len(h)
            torch.add(h, previous := previous[:rows], out=q)
            launch(run.attend_alone, q, keys, values, starts[:rows], lengths[:rows], weights, context)
            torch.cat([context, previous], 1, out=both)
            launch(run.linear, both, up, up_bias, inner, ctx.narrow)
            launch(run.linear, inner.relu_(), down, down_bias, total, ctx.narrow)
            torch.addcmul(h, total, kept, out=total)
            launch(run.norm, total, gain, shift, previous := out, plan.eps)
        ctx.save_for_backward(*inputs, *made[:-1])
        return made[-1]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        inputs, made, (gradient,), plan = ctx.saved_tensors[:10], ctx.saved_tensors[10:], gradients, ctx.plan
        hidden, first, keys, values, up, _, down, _, gain, _ = inputs
        run, width, starts, lengths = training_kernels(), len(gain), plan.sources.starts, plan.sources.lengths
        of_previous, of_keys, of_values = (x.new_zeros(x.shape) for x in (first, keys, values))
        found = [x.new_empty(x.shape) for x in (hidden, hidden, made[4])]
        sums = []
        for step in reversed(_steps(plan, gradient, plan.kept, *made, *found)):
            of_out, kept, q, weights, context, both, inner, total, of_h, of_down, of_up = step
            rows, of_q, of_both = len(q), torch.empty_like(q), torch.empty_like(both)
            carried = of_previous[:rows].add_(of_out)
            sums.append(q.new_empty(-(-rows // kernels.Training.ROWS_A_SUM), 2, width))
            launch(run.norm_backward, total, gain, carried, of_h, sums[-1], True, plan.eps)
            launch(run.multiply, torch.mul(of_h, kept, out=of_down), down, of_up, narrow=ctx.narrow)
            launch(run.multiply, of_up.mul_(inner.sign()), up, of_both, narrow=ctx.narrow)
            attended = q, keys, values, starts[:rows], lengths[:rows], weights, context
            launch(run.attend_alone_backward, *attended, of_both[:, :width], of_q, of_keys, of_values)
            of_h += of_q
            torch.add(of_q, of_both[:, width:], out=carried)
        (of_hidden, of_down, of_up), needed = found, (False, True, True)
        _, *of_ups = linear_gradients(made[3], up, of_up, needed, ctx.narrow)
        _, *of_downs = linear_gradients(made[4], down, of_down, needed, ctx.narrow)
        return None, of_hidden, of_previous, of_keys, of_values, *of_ups, *of_downs, *torch.cat(sums).sum(0)


def _steps(plan: Plan, *tensors: Tensor) -> list[tuple[Tensor, ...]]:
    """Each step's rows of the tensors."""
    return list(zip(*(torch.split(x, plan.sizes) for x in tensors), strict=True))
