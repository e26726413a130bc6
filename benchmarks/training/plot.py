"""BLEU against time."""

from pathlib import Path
from typing import NamedTuple

from matplotlib import rc_context
from matplotlib.figure import Figure

Point = tuple[float, float]  # seconds and BLEU


class Curve(NamedTuple):
    name: str
    validation: list[Point]
    test: Point


def plot_bleu(curves: list[Curve], path: Path) -> None:
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel="Minutes since launch", ylabel="BLEU")
    for name, validation, (seconds, bleu) in curves:
        times, scores = zip(*validation, strict=True)
        (line,) = axes.plot([t / 60 for t in times], scores, ".-", label=f"{name}: validation, greedy")
        axes.plot(seconds / 60, bleu, "*", color=line.get_color(), ms=11, label=f"{name}: test2016, 4 beams")
    axes.set_xlim(left=0)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
