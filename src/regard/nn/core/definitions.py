"""Where a kernel's backward pass will not do, the gradients come from its definition in plain torch."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from regard.nn.core.tracing import batched


def needs_definition(gradient: Tensor) -> bool:
    """Whether a backward pass is itself being differentiated, or is given many gradients at once."""
    return torch.is_grad_enabled() or (not torch.compiler.is_compiling() and batched(gradient))


def gradients_of(
    definition: Callable[..., Tensor], inputs: Sequence[Tensor], gradient: Tensor
) -> list[Tensor]:
    differentiable = torch.is_grad_enabled()
    with torch.enable_grad():
        # A view is a variable of its own, even where one tensor was given twice.
        variables = [x.view_as(x) if x.requires_grad else x.detach().requires_grad_() for x in inputs]
        return list(
            torch.autograd.grad(definition(*variables), variables, gradient, create_graph=differentiable)
        )
