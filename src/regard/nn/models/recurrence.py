"""An LSTM layer over sequences of any lengths, which spends nothing on padding."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from regard.nn.blocks import Projection
from regard.nn.models.sequences import Schedule
from regard.nn.operations import linear, multiply


class LSTM(torch.nn.Module):
    """The input, forget and output gates and the candidate lie one after another in each matrix.

    For sequences of different lengths, torch.nn.LSTM is slower on the CPU, or else must read their padding.
    """

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.input = Projection(inputs, 4 * width, bias=True)
        self.recurrent = Projection(width, 4 * width, bias=False)

    def forward(self, x: Tensor, schedule: Schedule) -> Tensor:
        """[P,inputs] -> [P,width], from a state of zeros."""
        hidden = cell = x.new_zeros(len(schedule.order), self.width)
        read: list[Tensor] = []
        inputs = _RecurrentGradient.apply(self.input(schedule.gather(x)), self.recurrent.weight, read)  # type: ignore[no-untyped-call]
        weight, results = self.recurrent.weight.detach(), []
        for gates in inputs.split(schedule.sizes):
            if (rows := len(gates)) < len(hidden):
                hidden, cell = hidden[:rows], cell[:rows]
            read.append(hidden.detach())
            hidden, cell = self._advance(gates + linear(hidden, weight), cell)
            results.append(hidden)
        return schedule.scatter(torch.cat(results), len(x))

    def continued(self, x: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The results for whole rows x [B,T,inputs], then the last hidden state and cell [B,width]."""
        results = [x.new_zeros(len(x), 0, self.width)]
        for gates in self.input(x).unbind(1):
            hidden, cell = self._advance(gates + self.recurrent(hidden), cell)
            results.append(hidden[:, None])
        return torch.cat(results, 1), hidden, cell

    def step(self, x: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        """The next hidden state and cell [B,width], after x [B,inputs]. `forward` is this, made quicker."""
        return self._advance(self.input(x) + self.recurrent(hidden), cell)

    def _advance(self, gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        gates, candidate = torch.split(gates, 3 * self.width, 1)
        admit, keep, show = gates.sigmoid().chunk(3, 1)
        cell = keep * cell + admit * candidate.tanh()
        return show * cell.tanh(), cell


class _RecurrentGradient(torch.autograd.Function):
    """Passes on the gates of all steps, and from their gradient finds the recurrent weight's in one product.

    Autograd would make one and add it at every step, however few rows the step has. `read` is filled later,
    with the hidden state that each step read.
    """

    @staticmethod
    def forward(ctx: Any, gates: Tensor, weight: Tensor, read: list[Tensor]) -> Tensor:
        ctx.read, ctx.weight_type = read, weight.dtype
        return gates.view_as(gates)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        return gradient, multiply(gradient.T, torch.cat(ctx.read).to(gradient)).to(ctx.weight_type), None
