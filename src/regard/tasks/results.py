"""What a translation gives back."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Alternative:
    text: str
    score: float


@dataclass(frozen=True)
class Translation:
    text: str
    score: float  # log-probability / length^length_penalty, summed over the sentences; nearer 0 is better
    warnings: list[str]  # what may be missing from `text`
    alternatives: list[Alternative]  # the `n_best` best, starting with `text`
