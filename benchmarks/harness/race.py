"""Timing calls against each other in one process."""

import math
import time
from collections.abc import Callable

_LEAST_SECONDS = 0.02


def race(*calls: Callable[[], object], rounds: int, seconds: float = 0) -> list[float]:
    """Each call's best time. They take turns, for at least so many rounds and so many seconds."""
    repeats = [math.ceil(_LEAST_SECONDS / min(_time(call, 1), _time(call, 1))) for call in calls]
    best, done, end = [math.inf] * len(calls), 0, time.perf_counter() + seconds
    while done < rounds or time.perf_counter() < end:
        best = [min(least, _time(call, n)) for least, call, n in zip(best, calls, repeats, strict=True)]
        done += 1
    return best


def _time(call: Callable[[], object], repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats
