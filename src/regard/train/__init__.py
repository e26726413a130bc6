"""Training: one loop for any module, and the recipes built on it. docs/training.md is the manual."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from regard.errors import install_extra

if TYPE_CHECKING:
    from regard.train.data import Corpus
    from regard.train.language.recipe import train_language
    from regard.train.loop import Outcome, fit
    from regard.train.objective import Loss, Objective
    from regard.train.settings import TrainSettings
    from regard.train.summary.recipe import train_summary
    from regard.train.translation.recipe import train_translation
    from regard.train.words.recipe import train_words

__all__ = [
    "Corpus",
    "Loss",
    "Objective",
    "Outcome",
    "TrainSettings",
    "fit",
    "train_language",
    "train_summary",
    "train_translation",
    "train_words",
]

# Imported on first use, since reading data and settings needs no torch.
_HOMES = {
    "Corpus": "data",
    "Loss": "objective",
    "Objective": "objective",
    "Outcome": "loop",
    "TrainSettings": "settings",
    "fit": "loop",
    "train_language": "language.recipe",
    "train_summary": "summary.recipe",
    "train_translation": "translation.recipe",
    "train_words": "words.recipe",
}

if not TYPE_CHECKING:  # a type checker would accept any name at all

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'regard.train' has no attribute {name!r}")
        for needed in () if name == "train_words" else ("torch", "safetensors", "sacrebleu"):
            if find_spec(needed) is None:
                raise ModuleNotFoundError(f"{name} needs {needed}; {install_extra('train')}", name=needed)
        return getattr(import_module(f"regard.train.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
