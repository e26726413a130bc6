"""The speed and the memory of training steps, watched through a real run's events."""

import gc
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate
from statistics import harmonic_mean

from torch.profiler import profile

from regard.train import Outcome
from regard.train.run import Event
from studying.fairness import finished

Train = Callable[..., Outcome]  # a recipe that lacks only `steps` and `progress`

_WARM_UP, _TIMED, _ROUNDS = 4, 6, 3  # warming up also fills a model's memory


class _EnoughError(Exception):
    """Ends a run without its validation."""


def tokens_per_second(runs: Sequence[Train]) -> list[float]:
    """Each one's best round. They take turns, so that a slow spell of the machine falls on all."""
    rounds = [[*map(_rate, runs)] for _ in range(_ROUNDS)]
    return [*map(max, zip(*rounds, strict=True))]


def peak_bytes(train: Train) -> int:
    """The most that torch's tensors hold at once: weights, optimiser state, gradients and activations."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler announces itself
    gc.collect()  # freeing an earlier run's tensors would count as a saving
    with profile(profile_memory=True) as profiler:
        _watch(train, 1)
    changes = [event for event in profiler.profiler.kineto_results.events() if event.name() == "[memory]"]
    return max(accumulate(event.nbytes() for event in sorted(changes, key=lambda event: event.start_ns())))


def _rate(train: Train) -> float:
    return harmonic_mean(event["tokens_per_second"] for event in _watch(train, _TIMED))


def _watch(train: Train, count: int) -> list[Event]:
    """The events of so many steps after the warm-up."""
    steps: list[Event] = []

    def note(event: Event) -> None:
        if event["event"] == "step":
            steps.append(event)
            if len(steps) == _WARM_UP + count:
                raise _EnoughError

    with suppress(_EnoughError):
        finished(train(steps=1000, progress=note))
    return steps[_WARM_UP:]
