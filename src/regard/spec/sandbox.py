"""Jinja as transformers sets it up for chat templates, with limits on time and size.

Jinja's sandbox keeps a template from Python's insides. The limits stop one that runs away. They are checked
at every turn of a loop, and around every call, filter and operator that can make a value grow.
"""

import json
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from functools import wraps
from inspect import isfunction, unwrap
from typing import Any, NoReturn

from jinja2 import TemplateSyntaxError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from regard.errors import RegardError
from regard.spec.reading import brief

MAX_SOURCE = 100_000  # characters
# What a template may use, and how much more for each character of its variables.
SECONDS, SECONDS_EACH = 1.0, 1e-5
SIZE, SIZE_EACH = 1_000_000, 16

_WIDTH = re.compile(r"(?:%(?:\(\w*\))?|\{\w*:.?[<>^=]?)[-+ #0.]{0,5}(\d{1,18})")


class SandboxedTemplate:
    """Safe to share between threads. Errors begin with `place`."""

    def __init__(self, source: str, place: str) -> None:
        self._place = place
        if len(source) > MAX_SOURCE:
            raise RegardError(
                f"{place}: the template has {len(source):,} characters; the limit is {MAX_SOURCE:,}"
            )
        environment = _Environment()
        with self._running(0):  # compiling works out constant expressions
            tree = _Watch().visit(environment.parse(source)).set_environment(environment)
            self._template = environment.from_string(tree)

    def render(self, variables: Mapping[str, object]) -> str:
        with self._running(_size(dict(variables), 2**62)):
            return self._template.render(variables)

    @contextmanager
    def _running(self, given: int) -> Iterator[None]:
        previous = _budget.set(_Budget(given))
        try:
            yield
        except _RefusedError as error:
            raise RegardError(f"{self._place}: the template refuses these messages: {brief(error)}") from None
        except Exception as error:  # an expression can raise anything
            line = f" at line {error.lineno}" if isinstance(error, TemplateSyntaxError) else ""
            cause = "it nests too deeply" if isinstance(error, RecursionError) else str(error)
            cause = brief(cause or type(error).__name__).rstrip(".")
            raise RegardError(
                f"{self._place}: the template fails{line}: {cause}; correct it, or give a plain prompt"
            ) from None
        finally:
            _budget.reset(previous)


class _RefusedError(Exception):
    """The template's own verdict on a conversation."""


class _Budget:
    def __init__(self, given: int) -> None:
        self.size, self._seconds = SIZE + SIZE_EACH * given, SECONDS + SECONDS_EACH * given
        self._deadline = (
            time.thread_time() + self._seconds
        )  # in CPU time, which a busy machine does not use up

    def check(self, size: int = 0) -> None:
        if size > self.size:
            raise OverflowError(f"it makes a value of more than {self.size:,} characters")
        if time.thread_time() > self._deadline:
            raise TimeoutError(f"it has not ended after {self._seconds:.0f} s")


_budget: ContextVar[_Budget] = ContextVar("budget")


def _size(value: object, limit: int) -> int:
    """About its length in print. Counting stops past `limit`, as a list can hold another many times over."""
    size, waiting = 0, [value]
    while waiting and size <= limit:
        item = waiting.pop()
        if isinstance(item, list | tuple | dict):
            size += len(item)
            waiting += [*item, *item.values()] if isinstance(item, dict) else item
        elif isinstance(item, str | bytes):
            size += len(item)
        elif isinstance(item, int):
            size += item.bit_length() // 3
    return size


def _measured(value: Any) -> Any:
    budget = _budget.get()
    budget.check(_size(value, budget.size))
    return value


def _timed(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        _budget.get().check()
        yield item


def _foreseen(name: str, values: Iterable[object]) -> int:
    """The size of a result that could fill the memory before it is measured."""
    given = [value for value in values if isinstance(value, str | int | Sequence)]
    match name, given:
        case "format", [str(text), *rest]:
            numbers = [n for n in rest if "*" in text and isinstance(n, int)]
            return sum(map(abs, [*map(int, _WIDTH.findall(text)), *numbers]))
        case "replace", [str(text), str(old), str(new), *_]:
            return text.count(old) * len(new)
        case "join", [Sequence() as first, Sequence() as second, *_]:
            return len(first) * len(second)
        case "indent", [str(text), int(width), *_]:
            return text.count("\n") * width
    return 0


def _limited(function: Callable[..., Any], name: str = "") -> Callable[..., Any]:
    @wraps(function)
    def limited(*arguments: Any, **options: Any) -> Any:
        # A number that a call is given may be a width to pad to.
        _budget.get().check(
            max((n for n in (*arguments[1:], *options.values()) if type(n) is int), default=0)
        )
        _budget.get().check(_foreseen(name, (*arguments, *options.values())))
        return _measured(function(*arguments, **options))

    return limited


class _Watch(NodeTransformer):
    """Jinja has no hook for loops, `~` or literals, so they go through filters."""

    def generic_visit(self, node: nodes.Node, *arguments: Any, **options: Any) -> nodes.Node:
        node = super().generic_visit(node, *arguments, **options)
        if isinstance(node, nodes.For):
            node.iter = nodes.Filter(node.iter, "_timed", [], [], None, None, lineno=node.lineno)
        is_target = isinstance(node, nodes.Tuple) and node.ctx != "load"
        if isinstance(node, nodes.Concat | nodes.List | nodes.Dict | nodes.Tuple) and not is_target:
            return nodes.Filter(node, "_measured", [], [], None, None, lineno=node.lineno)
        return node


class _Generation(Extension):
    """`{% generation %}` marks the assistant's words for training, and changes no text."""

    tags = {"generation"}  # noqa: RUF012 (as Jinja declares it)

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


class _Environment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(("+", "*", "**", "%"))

    def __init__(self) -> None:
        extensions = [_Generation, loopcontrols]
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=extensions, optimized=False)
        filters = self.filters | {"tojson": _to_json}
        self.filters = {name: _limited(function, name) for name, function in filters.items()}
        self.filters |= {"_timed": _timed, "_measured": _measured}
        self.globals |= {"raise_exception": _refuse, "strftime_now": _strftime_now}
        del self.globals["lipsum"]

    def call(self, context: Context, function: Any, /, *arguments: Any, **options: Any) -> Any:
        if isinstance(
            text := getattr(unwrap(function) if isfunction(function) else function, "__self__", None), str
        ):
            _budget.get().check(_foreseen(function.__name__, (text, *arguments)))
        return _limited(super().call)(context, function, *arguments, **options)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        budget = _budget.get()
        if operator == "**" and isinstance(right, int):
            budget.check(max(_size(left, budget.size), 1) * right * 100)  # long powers are slow, too
        if operator == "%":
            budget.check(_foreseen("format", (left, *right) if isinstance(right, tuple) else (left,)))
        for repeated, times in ((left, right), (right, left)) if operator == "*" else ():
            if isinstance(times, int) and isinstance(repeated, str | bytes | list | tuple):
                budget.check(len(repeated) * times)
        return _measured(super().call_binop(context, operator, left, right))

    @staticmethod
    def concat(pieces: Iterable[str]) -> str:
        """All output is joined here."""
        budget, size, kept = _budget.get(), 0, []
        for piece in pieces:
            budget.check(size := size + len(piece))
            kept.append(piece)
        return "".join(kept)


def _to_json(value: object, ensure_ascii: bool = False, indent: int | None = None, **options: Any) -> str:
    """Jinja's own filter escapes HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **options)


def _strftime_now(pattern: str) -> str:
    return datetime.now().strftime(pattern)


def _refuse(message: object) -> NoReturn:
    raise _RefusedError(message)
