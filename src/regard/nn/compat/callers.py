"""Finding the code that calls torch's attention function, without running it."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from inspect import getattr_static
from types import CodeType, FunctionType, MethodType, ModuleType

import torch
from torch.nn.functional import scaled_dot_product_attention as torch_attention

# Their own calls are not for us to replace, and following names into them would never end.
_OPAQUE = {"torch", "regard", *sys.stdlib_module_names} - {"builtins"}  # which is where exec puts its classes


class CallerSearch:
    """A search through one model, whose modules share most of their code."""

    def __init__(self) -> None:
        self._dead_ends: dict[int, object] = {}  # by id; holding them keeps the ids theirs

    def methods(self, module: torch.nn.Module) -> frozenset[str]:
        """The module's methods under which torch's function may be called, other than by a submodule."""
        cls = type(module)
        names = {name for name, member in _members(cls) if self._leads_there(member)}
        if not names and not any(map(self._leads_there, vars(module).values())):
            return frozenset()
        plain = {name for name in names if isinstance(getattr_static(cls, name), FunctionType)}
        return frozenset({"forward", *(name for name in plain if not name.startswith("__"))})

    def _leads_there(self, start: object) -> bool:
        seen: dict[int, object] = {}
        pending = [start]
        while pending:
            if (x := pending.pop()) is torch_attention:
                return True
            if id(x) not in seen and id(x) not in self._dead_ends:
                seen[id(x)] = x
                pending.extend(_callees(x))
        self._dead_ends |= seen
        return False


def _callees(x: object) -> Iterator[object]:
    if isinstance(x, FunctionType):
        yield getattr(x, "__wrapped__", None)
        if not _opaque(x.__globals__.get("__name__")):
            yield from _named_by(x)
    elif isinstance(x, (MethodType, staticmethod, classmethod)):
        yield x.__func__
    elif isinstance(x, partial):
        yield from (x.func, *x.args, *x.keywords.values())
    elif isinstance(x, dict):
        yield from filter(callable, x.values())
    elif callable(x) and not isinstance(x, (type, torch.nn.Module)):
        yield from (member for _, member in _members(type(x)))


def _named_by(function: FunctionType) -> Iterator[object]:
    """What the function's names stand for: its defaults, closure, globals, and their attributes."""
    names = set(_names(function.__code__))
    if "scaled_dot_product_attention" in names:
        yield torch_attention
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the variable has not been assigned
            values.append(cell.cell_contents)
    for value in (*values, *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
        yield value
        if isinstance(value, ModuleType) and not _opaque(value.__name__):
            yield from (vars(value).get(name) for name in names)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _members(cls: type) -> list[tuple[str, object]]:
    """Every definition of every name in the class, overridden ones too, which `super()` may reach."""
    return [item for base in cls.__mro__ if not _opaque(base.__module__) for item in vars(base).items()]


def _opaque(module_name: object) -> bool:
    return str(module_name).partition(".")[0] in _OPAQUE
