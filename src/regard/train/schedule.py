"""The learning rate over a run."""

import math

from regard.train.settings import TrainSettings


def rate_factor(settings: TrainSettings, step: int, done: float) -> float:
    """The share of the peak rate for a step, counted from 1, that begins with `done` of the run behind it."""
    warmth = max(step / max(settings.warmup, 1), done / settings.warmup_share)
    match settings.schedule:
        case "linear":
            left = 1 - done
        case "cosine":
            left = (1 + math.cos(math.pi * done)) / 2
        case "stable_decay":
            left = min(1, (1 - done) / settings.decay_share)
        case _:
            left = min(1, math.sqrt(max(settings.warmup, 1) / step))
    return min(1, warmth) * (settings.final_rate + (1 - settings.final_rate) * left)
