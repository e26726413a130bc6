"""Drawing a token from logits.

Temperature, top-k, top-p and min-p act in that order, as in transformers. Each filter is a bar that a token
must reach, so tokens that tie stay or go together, and only the few near the top are ever sorted.
"""

from collections.abc import Callable

import numpy as np

from regard.protocol import Floats, Rows
from regard.spec import GenerationSettings

_BLOCK = 256
_COLDEST = 1e-20  # below this, dividing by the temperature would overflow


def sample(logits: Floats, settings: GenerationSettings, random: Callable[[], float]) -> int:
    """logits [V], of which one at least is finite; `random` is uniform in [0, 1)."""
    tokens, weights = candidates(logits, settings)
    index = _draw(weights, random)
    return index if tokens is None else int(tokens[index])


def candidates(logits: Floats, settings: GenerationSettings) -> tuple[Rows | None, Floats]:
    """The tokens that the filters leave, or None for all, and their probabilities over the greatest."""
    tokens = None
    if 0 < settings.top_k < len(logits):
        place = len(logits) - settings.top_k
        (tokens,) = (logits >= np.partition(logits, place)[place]).nonzero()
        logits = logits[tokens]
    weights = logits - logits[logits.argmax()]
    if settings.temperature != 1:
        weights *= 1 / max(settings.temperature, _COLDEST)
    np.exp(weights, weights)

    bar = settings.min_p if settings.top_p == 1 else _nucleus_bar(weights, settings.top_p, settings.min_p)
    if not bar:
        return tokens, weights
    (kept,) = (weights >= bar).nonzero()
    return kept if tokens is None else tokens[kept], weights[kept]


def _nucleus_bar(weights: Floats, top_p: float, least: float) -> float:
    """The last of the greatest weights that together hold `top_p` of the total, but not one below `least`."""
    total = float(weights.sum())
    # Weights below this sum to less than what lies outside the nucleus, however many they are.
    floor = (1 - top_p) * total / len(weights)
    head = weights[weights >= min(max(floor, least), 1)]
    head.sort()
    head = head[::-1]
    last = head.cumsum(dtype=np.float64).searchsorted(top_p * total)
    return float(head[min(int(last), len(head) - 1)])


def _draw(weights: Floats, random: Callable[[], float]) -> int:
    if len(weights) > 4 * _BLOCK:
        # A running sum does not vectorise, so draw a block first and then a token in it.
        first = _BLOCK * _draw(np.add.reduceat(weights, np.arange(0, len(weights), _BLOCK)), random)
        return first + _draw(weights[first : first + _BLOCK], random)
    sums = np.add.accumulate(weights, dtype=np.float64)
    return int(sums.searchsorted(random() * sums[-1], "right"))
