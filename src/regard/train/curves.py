"""A run's losses and scores against time, as an SVG picture."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from html import escape
from typing import Any

Points = list[tuple[float, float]]

_WIDTH, _HEIGHT = 460, 320  # of a panel
_LEFT, _RIGHT, _TOP, _BOTTOM = 50, 440, 40, 275
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")
_MOST_POINTS = 500


def draw_curves(records: Iterable[Mapping[str, Any]]) -> str:
    losses: dict[str, Points] = defaultdict(list)
    scores: dict[str, Points] = defaultdict(list)
    for record in records:
        if record.get("event") == "train":
            losses["training loss"].append((record["seconds"] / 60, record["loss"]))
        for name, value in record["scores"].items() if record.get("event") == "valid" else ():
            points = losses["validation loss"] if name == "loss" else scores[name]
            points.append((record["seconds"] / 60, value))
    scores.pop("perplexity", None)  # it is the loss again, and would flatten the other scores
    panels = [
        f'<g transform="translate({index * _WIDTH})">\n{"".join(_panel(curves))}</g>\n'
        for index, curves in enumerate(filter(None, (losses, scores)))
    ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {max(len(panels), 1) * _WIDTH} {_HEIGHT}" '
        f'font-family="sans-serif" font-size="12">\n<rect width="100%" height="100%" fill="white"/>\n'
        f"{''.join(panels)}</svg>\n"
    )


def _panel(curves: Mapping[str, Points]) -> Iterator[str]:
    times = _ticks(0, max(time for points in curves.values() for time, _ in points))
    values = [value for points in curves.values() for _, value in points]
    levels = _ticks(min(values), max(values))

    def x(time: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * time / times[-1], 1)

    def y(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (value - levels[0]) / (levels[-1] - levels[0]), 1)

    for level in levels:
        yield f'<path d="M{_LEFT} {y(level)}H{_RIGHT}" stroke="#ddd"/>\n'
        yield _text(_LEFT - 6, y(level) + 4, f"{level:g}", "end")
    for time in times:
        yield _text(x(time), _BOTTOM + 18, f"{time:g}", "middle")
    yield _text((_LEFT + _RIGHT) / 2, _BOTTOM + 36, "minutes", "middle")
    for index, (name, points) in enumerate(curves.items()):
        colour = _COLOURS[index % len(_COLOURS)]
        shown = points[:: -math.ceil(len(points) / _MOST_POINTS)]
        line = " ".join(f"{x(time)},{y(value)}" for time, value in shown)
        yield f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="1.5"/>\n'
        for time, value in shown if len(shown) <= 50 else ():
            yield f'<circle cx="{x(time)}" cy="{y(value)}" r="2.5" fill="{colour}"/>\n'
        label = f"{name} {points[-1][1]:.4g}"
        yield _text(_LEFT + index * (_RIGHT - _LEFT) / len(curves), _TOP - 16, label, "start", colour)


def _text(x: float, y: float, text: str, anchor: str, colour: str = "#333") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(text)}</text>\n'


def _ticks(low: float, high: float) -> list[float]:
    """About five round numbers that enclose the range."""
    span = high - low or abs(high) or 1
    power = 10.0 ** math.floor(math.log10(span / 5))
    gap = next(size * power for size in (1, 2, 5, 10, 20) if size * power >= span / 5)
    first = math.floor(low / gap)
    return [gap * count for count in range(first, max(first + 1, math.ceil(high / gap)) + 1)]
