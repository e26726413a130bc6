"""`nn.attention` against torch's function."""

from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean

import torch
from torch import Tensor

from attending.cases import Attend, Case
from harness.commands import progress
from harness.markdown import table
from harness.race import race


@dataclass(frozen=True)
class Timing:
    ours: float  # seconds
    theirs: float
    operations: float

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


@dataclass(frozen=True)
class Result:
    name: str
    passes: dict[str, Timing]
    errors: tuple[float, float] | None  # ours and torch's


def compare(case: Case, seconds: float, dropout: float = 0, dtype: torch.dtype = torch.float32) -> Result:
    progress(f"  {case.name}")
    *operands, gradient = case.tensors(dtype)
    both = case.ours(dropout), case.theirs(dropout, dtype)
    forward = race(*(partial(attend, *operands) for attend in both), rounds=3, seconds=seconds)
    whole = race(
        *(partial(_both_ways, attend, operands, gradient) for attend in both), rounds=3, seconds=seconds
    )
    passes = {
        "Forward": Timing(*forward, case.operations(backward=False)),
        "With backward": Timing(*whole, case.operations(backward=True)),
    }
    if dropout:
        return Result(case.name, passes, None)
    exact = _both_ways(case.theirs(0, torch.float64), [x.double() for x in operands], gradient.double())
    ours, theirs = (_error(_both_ways(attend, operands, gradient), exact) for attend in both)
    return Result(case.name, passes, (ours, theirs))


def results_table(results: list[Result], peak: float) -> str:
    rows = []
    for result in results:
        row = {"Case": result.name}
        for name, timing in result.passes.items():
            share = timing.operations / timing.ours / peak
            row[f"{name}: ms, × torch, of peak"] = f"{timing.ours * 1e3:.3g}, {timing.ratio:.2f}, {share:.0%}"
        if result.errors:
            row["Error: ours, torch's"] = ", ".join(f"{error:.0e}" for error in result.errors)
        rows.append(row)
    means = ", ".join(
        f"{name.lower()} {geometric_mean(result.passes[name].ratio for result in results):.2f}×"
        for name in results[0].passes
    )
    return f"{table(rows)}\n\nGeometric mean: {means}."


def _both_ways(attend: Attend, operands: list[Tensor], gradient: Tensor) -> list[Tensor]:
    variables = [x.detach().requires_grad_() for x in operands]
    out = attend(*variables)
    return [out.detach(), *torch.autograd.grad(out, variables, gradient)]


def _error(results: list[Tensor], exact: list[Tensor]) -> float:
    return max(float((x - y).norm() / y.norm()) for x, y in zip(results, exact, strict=True))
