"""Putting the drop-ins into a model that was written for torch."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch
from torch.nn import Module
from torch.nn.utils.parametrize import is_parametrized

from regard.errors import RegardError
from regard.nn.compat.callers import CallerSearch
from regard.nn.compat.multihead import MultiheadAttention, insist_on_being_called
from regard.nn.compat.redirection import redirected


@dataclass(frozen=True)
class SwapReport:
    """Modules by their names in the model, whose own name is ""."""

    modules: list[str] = field(default_factory=list)  # now our MultiheadAttention
    callers: list[str] = field(default_factory=list)  # their scaled_dot_product_attention is now ours
    skipped: dict[str, str] = field(default_factory=dict)  # left as they were, and why


def swap_attention(model: Module, *, callers: Iterable[type[Module]] = ()) -> SwapReport:
    """Make the model use the drop-ins, in place. Warns of what it must skip, or if it finds nothing.

    Only the classes of modules change, so parameters, buffers, hooks and references to them all stay.

    Args:
        model: Any module.
        callers: Classes of modules that reach `scaled_dot_product_attention` by a way that their code does
            not show, such as a function passed to `forward`.
    """
    if not isinstance(model, Module):
        raise RegardError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    classes = tuple(callers) if isinstance(callers, Iterable) else (None,)
    if not all(isinstance(cls, type) and issubclass(cls, Module) for cls in classes):
        raise RegardError(f"callers must be a list of subclasses of torch.nn.Module, not {callers!r}")

    report, search = SwapReport(), CallerSearch()
    for name, module in model.named_modules():
        methods = search.methods(module) or frozenset({"forward"} if isinstance(module, classes) else ())
        if reason := _obstacle(module, bool(methods)):
            report.skipped[name] = reason
        elif methods:
            _change_class(module, methods)
            report.callers.append(name)
        elif isinstance(module, torch.nn.MultiheadAttention):
            if not isinstance(module, MultiheadAttention):
                _change_class(module, methods)
                insist_on_being_called(module)
            report.modules.append(name)

    if report.skipped:
        reasons = "; ".join(f"{name or 'the model'}, which {why}" for name, why in report.skipped.items())
        warnings.warn(f"swap_attention skipped {reasons}", stacklevel=2)
    elif not report.modules and not report.callers:
        warnings.warn("swap_attention found nothing to swap; name hidden callers in `callers`", stacklevel=2)
    return report


def _obstacle(module: Module, calls: bool) -> str | None:
    """Why attention that the module may compute cannot become ours."""
    if isinstance(module, (torch.jit.ScriptModule, torch.fx.GraphModule)):
        return "is traced or scripted: swap first"
    chosen = getattr(getattr(module, "config", None), "_attn_implementation", "regard")
    if hasattr(module, "set_attn_implementation") and chosen != "regard":
        return "is a model of transformers: use register_with_transformers"
    attends = calls or isinstance(module, torch.nn.MultiheadAttention)
    if not attends or isinstance(module, (_Swapped, MultiheadAttention)):
        return None
    if not calls and type(module).forward is not torch.nn.MultiheadAttention.forward:
        return "has a forward of its own: derive it from nn.compat.MultiheadAttention"
    if "forward" in vars(module):
        return "has had its forward replaced: swap first"
    if is_parametrized(module):
        return "is parametrized: swap first"
    return None


def _change_class(module: Module, methods: frozenset[str]) -> None:
    cls: type = type(module)
    if cls is torch.nn.MultiheadAttention and not methods:
        module.__class__ = MultiheadAttention
    elif not isinstance(module, _Swapped):
        module.__class__ = _swapped_class(cls, methods)


class _Swapped:
    """The base of the classes made here. Pickle cannot import them, so it is told how to make them."""

    _recipe: tuple[type, frozenset[str]]

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return _blank, self._recipe, self.__getstate__()


@cache
def _swapped_class(cls: type, methods: frozenset[str]) -> type[Module]:
    """cls with these methods redirected or, if there are none, with our MultiheadAttention under it."""
    members = {name: redirected(getattr(cls, name)) for name in methods}
    bases = (cls, _Swapped) if methods else (cls, MultiheadAttention, _Swapped)
    return type(cls.__name__, bases, {**members, "_recipe": (cls, methods), "__module__": __name__})


def _blank(cls: type, methods: frozenset[str]) -> Module:
    return object.__new__(_swapped_class(cls, methods))
