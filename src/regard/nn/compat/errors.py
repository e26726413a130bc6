"""Errors for callers who think that they are calling torch."""

import re

from torch import Tensor

from regard.errors import RegardError


class DropInError(RegardError, RuntimeError, AssertionError, ValueError, TypeError):
    """Bad input to a drop-in. Code written for torch may be waiting for any of these."""


def respelt(error: RegardError, **names: str) -> DropInError:
    """One of `attention`'s errors, with its arguments under the names that the caller knows."""
    names = {"q": "query", "k": "key", "v": "value", **names}
    return DropInError(re.sub(r"\w+", lambda word: names.get(word[0], word[0]), str(error)))


def require_tensor(name: str, x: object) -> None:
    if not isinstance(x, Tensor):
        raise DropInError(f"{name} must be a torch.Tensor, not {type(x).__name__}")
