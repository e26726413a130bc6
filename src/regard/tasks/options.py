"""The settings that a caller gives, checked in one place."""

from dataclasses import dataclass
from numbers import Real
from types import UnionType

from regard.errors import RegardError

DEFAULT_BEAMS = 4
MAX_BEAMS = 64


def require_type(name: str, value: object, kind: type | UnionType, described: str) -> None:
    if not isinstance(value, kind):
        raise RegardError(f"{name} must be {described}, not {type(value).__name__}")


def require_whole(name: str, value: object, least: int, most: int = 2**31 - 1) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise RegardError(f"{name} must be a whole number (int) from {least} to {most:,}, not {value!r}")


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """None leaves a setting to the checkpoint, and `max_tokens` to the length of the source."""

    beams: int = DEFAULT_BEAMS
    n_best: int = 1
    raw: bool = False
    length_penalty: float | None = None
    no_repeat_ngram: int | None = None
    max_tokens: int | None = None

    def __post_init__(self) -> None:
        require_whole("beams", self.beams, 1, MAX_BEAMS)
        require_whole("n-best", self.n_best, 1, MAX_BEAMS)
        if self.n_best > self.beams:
            raise RegardError(f"the {self.n_best} best need at least {self.n_best} beams, not {self.beams}")
        penalty: object = self.length_penalty
        if penalty is not None and not (isinstance(penalty, Real) and abs(float(penalty)) <= 10):
            raise RegardError(f"the length penalty must be a number from -10 to 10, not {penalty!r}")
        if self.no_repeat_ngram is not None:
            require_whole("the no-repeat n-gram size", self.no_repeat_ngram, 0)
        if self.max_tokens is not None:
            require_whole("max tokens", self.max_tokens, 1, 16384)
