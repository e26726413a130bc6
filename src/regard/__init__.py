"""Attention models from the formula to a finished document."""

from importlib import import_module
from typing import TYPE_CHECKING

from regard.errors import RegardError

if TYPE_CHECKING:
    from regard.tasks.results import Alternative, Translation
    from regard.tasks.translator import Translator

__version__ = "0.1.0"
__all__ = ["Alternative", "RegardError", "Translation", "Translator", "__version__"]

# Imported on first use, so that a command pays only for what it runs.
_HOMES = {"Alternative": "tasks.results", "Translation": "tasks.results", "Translator": "tasks.translator"}

if not TYPE_CHECKING:  # a type checker would accept any name at all

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'regard' has no attribute {name!r}")
        return getattr(import_module(f"regard.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
