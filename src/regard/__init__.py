"""Attention models from the formula to a finished document. docs/reference.md lists what is public."""

from importlib import import_module
from typing import TYPE_CHECKING

from regard.errors import RegardError, SystemFailureError
from regard.version import __version__

if TYPE_CHECKING:
    from regard.tasks.attention.maps import AttentionMap
    from regard.tasks.embedder import Embedder
    from regard.tasks.generation.conversation import Conversation
    from regard.tasks.generation.writing import Stream
    from regard.tasks.generator import Generator
    from regard.tasks.results import (
        Alternative,
        Comparison,
        Generation,
        Neighbor,
        Perplexity,
        Summary,
        TokenScore,
        Translation,
        WordVectors,
    )
    from regard.tasks.summarizer import Summarizer
    from regard.tasks.translator import Translator
    from regard.view.viewing import AttentionView, view_attention, view_weights

__all__ = [
    "Alternative",
    "AttentionMap",
    "AttentionView",
    "Comparison",
    "Conversation",
    "Embedder",
    "Generation",
    "Generator",
    "Neighbor",
    "Perplexity",
    "RegardError",
    "Stream",
    "Summarizer",
    "Summary",
    "SystemFailureError",
    "TokenScore",
    "Translation",
    "Translator",
    "WordVectors",
    "__version__",
    "view_attention",
    "view_weights",
]

# Imported on first use, so that a command pays only for what it runs.
_HOMES = {
    **dict.fromkeys(
        ["Alternative", "Generation", "Perplexity", "Summary", "TokenScore", "Translation"], "tasks.results"
    ),
    **dict.fromkeys(["Comparison", "Neighbor", "WordVectors"], "tasks.results"),
    **dict.fromkeys(["AttentionView", "view_attention", "view_weights"], "view.viewing"),
    "AttentionMap": "tasks.attention.maps",
    "Conversation": "tasks.generation.conversation",
    "Embedder": "tasks.embedder",
    "Generator": "tasks.generator",
    "Stream": "tasks.generation.writing",
    "Summarizer": "tasks.summarizer",
    "Translator": "tasks.translator",
}

if not TYPE_CHECKING:  # a type checker would accept any name at all

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'regard' has no attribute {name!r}")
        return getattr(import_module(f"regard.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
