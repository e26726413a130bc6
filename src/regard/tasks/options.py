"""The settings that a caller gives, checked in one place."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real
from types import UnionType
from typing import TYPE_CHECKING, Any, TypedDict

from regard.errors import RegardError
from regard.files import StrPath

if TYPE_CHECKING:
    from regard.text.glossary import Glossary

DEFAULT_BEAMS = 4
MAX_BEAMS = 64
MAX_TRANSLATION_TOKENS = 16384  # of a sentence
DEFAULT_MAX_TOKENS = 256
DEFAULT_CONTEXT = 1024  # of a window for perplexity
_MAX_STOPS, _LONGEST_STOP = 64, 1024
_HUGE = 2**31 - 1  # a limit from here up is worth naming only to those who pass it


@contextmanager
def placed(place: str) -> Iterator[None]:
    """Make an error in the block name the input that caused it."""
    try:
        yield
    except RegardError as error:
        raise type(error)(f"{place}: {error}") from None


def require_list(name: str, texts: object) -> None:
    """A string would pass for a list of its letters."""
    if isinstance(texts, str | bytes | Mapping) or not isinstance(texts, Iterable):
        raise RegardError(f"{name} must be a list of strings, not {type(texts).__name__}")


def listed_files(name: str, files: object) -> list[StrPath]:
    """From one path, or a list of them."""
    listed = [files] if isinstance(files, str | os.PathLike) else files
    if not isinstance(listed, list | tuple) or not all(isinstance(f, str | os.PathLike) for f in listed):
        raise RegardError(f"{name} must be a file's path or a list of paths, not {type(files).__name__}")
    if not listed or not all(map(os.fspath, listed)):
        raise RegardError(f"{name} names no file; give one or more")
    return list(listed)


def require_progress(progress: object) -> None:
    if not (progress is None or callable(progress)):
        raise RegardError(f"progress must be a function, not {type(progress).__name__}")


def spaced_prefix(prefix: str | None) -> str | None:
    require_type("prefix", prefix, str | None, "a string")
    return f"{prefix} " if prefix and not prefix[-1].isspace() else prefix


def require_type(name: str, value: object, kind: type | UnionType, described: str) -> None:
    if not isinstance(value, kind):
        raise RegardError(f"{name} must be {described}, not {type(value).__name__}")


def require_whole(name: str, value: object, least: int, most: int = _HUGE) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        is_open = most >= _HUGE and not (isinstance(value, int) and value > most)
        limits = f"of at least {least}" if is_open else f"from {least} to {most:,}"
        raise RegardError(f"{name} must be a whole number (int) {limits}, not {value!r}")


def require_number(name: str, value: object, least: float, most: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) <= most:
        raise RegardError(f"{name} must be a number from {least} to {most}, not {value!r}")


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """None leaves a setting to the checkpoint, and `max_tokens` to the length of the source."""

    beams: int = DEFAULT_BEAMS
    n_best: int = 1
    raw: bool = False
    length_penalty: float | None = None
    no_repeat_ngram: int | None = None
    max_tokens: int | None = None
    glossary: "Glossary | None" = None
    protect: tuple[str, ...] = ()  # regular expressions for more text that must stay as it is

    def __post_init__(self) -> None:
        require_whole("beams", self.beams, 1, MAX_BEAMS)
        require_whole("n_best", self.n_best, 1, MAX_BEAMS)
        if self.n_best > self.beams:
            raise RegardError(f"the {self.n_best} best need at least {self.n_best} beams, not {self.beams}")
        if self.length_penalty is not None:
            require_number("length_penalty", self.length_penalty, *_NUMBERS["length_penalty"])
        if self.no_repeat_ngram is not None:
            require_whole("no_repeat_ngram", self.no_repeat_ngram, *_WHOLE["no_repeat_ngram"])
        if self.max_tokens is not None:
            require_whole("max_tokens", self.max_tokens, 1, MAX_TRANSLATION_TOKENS)
        if self.glossary is not None:
            from regard.text.glossary import Glossary

            require_type("glossary", self.glossary, Glossary, "a Glossary")
        require_type("protect", self.protect, tuple | list, "a list of regular expressions")
        object.__setattr__(self, "protect", tuple(self.protect))
        for pattern in self.protect:
            require_type("each of protect", pattern, str, "a string")
            try:
                re.compile(pattern)
            except (re.error, OverflowError, RecursionError) as error:
                raise RegardError(f"protect: {pattern!r} is no regular expression: {error}") from None
        if self.raw and (self.glossary is not None or self.protect):
            raise RegardError("--raw applies no glossary and protects nothing; use --lines in its place")


class GenerationOptions(TypedDict, total=False):
    """How to continue a text. An option that is absent or None has the checkpoint's default, or ours."""

    max_tokens: int | None
    min_tokens: int | None  # the end token is banned until there are so many
    temperature: float | None  # 0 is greedy
    top_k: int | None  # 0 is off
    top_p: float | None  # 1 is off
    min_p: float | None  # 0 is off
    repetition_penalty: float | None  # 1 is off
    no_repeat_ngram: int | None  # 0 is off
    stop: str | Sequence[str] | None
    seed: int | None
    logprobs: int | None  # score each token, and so many alternatives to it
    beams: int | None
    length_penalty: float | None
    slide: bool | None  # when the context is full, forget its older half and go on


FILTERS = ("top_k", "top_p", "min_p")
_WHOLE = {
    "max_tokens": (1, 2**63 - 1),
    "min_tokens": (0, _HUGE),
    "top_k": (0, _HUGE),
    "no_repeat_ngram": (0, 256),
    "seed": (0, 2**64 - 1),
    "logprobs": (0, 100),
    "beams": (1, MAX_BEAMS),
}
_NUMBERS: dict[str, tuple[float, float]] = {
    "temperature": (0, 100),
    "top_p": (0, 1),
    "min_p": (0, 1),
    "repetition_penalty": (0.01, 100),
    "length_penalty": (-10, 10),
}


def check_generation(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are given, with `stop` as a tuple."""
    if unknown := sorted(options.keys() - (known := GenerationOptions.__annotations__).keys()):
        raise RegardError(f"{unknown[0]} is not an option; the options are {', '.join(known)}")
    given = {name: value for name, value in options.items() if value is not None}
    for name, value in given.items():
        if name in _WHOLE:
            require_whole(name, value, *_WHOLE[name])
        elif name in _NUMBERS:
            require_number(name, value, *_NUMBERS[name])
            given[name] = float(value)
    require_type("slide", given.get("slide", False), bool, "True or False")
    if "stop" in given:
        given["stop"] = _stop_strings(given["stop"])
    if (least := given.get("min_tokens", 0)) > (most := given.get("max_tokens", least)):
        raise RegardError(f"min_tokens, {least:,}, is more than max_tokens, {most:,}")
    if given.get("beams", 1) > 1:
        neutral = {"temperature": 0, "top_k": 0, "top_p": 1, "min_p": 0, "logprobs": None, "slide": False}
        if clashing := [name for name, off in neutral.items() if given.get(name, off) != off]:
            raise RegardError(f"{clashing[0]} does not go with beam search; leave out one of the two")
    return given


def _stop_strings(stop: object) -> tuple[str, ...]:
    stops = [stop] if isinstance(stop, str) else stop
    if not isinstance(stops, list | tuple) or not all(isinstance(text, str) for text in stops):
        raise RegardError("stop must be a string or a list of strings")
    if len(stops) > _MAX_STOPS or not all(0 < len(text) <= _LONGEST_STOP for text in stops):
        raise RegardError(f"stop takes up to {_MAX_STOPS} strings, each of 1 to {_LONGEST_STOP:,} characters")
    return tuple(stops)
