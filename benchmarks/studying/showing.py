"""What the studies' tables and plots have in common."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from matplotlib import rc_context
from matplotlib.figure import Figure

from harness.commands import progress

COLOURS = ["#0072b2", "#d55e00"]  # told apart by the colour-blind too
GREY = "#666666"


def spread(values: Sequence[float], digits: int) -> str:
    """The mean, and the range of the seeds unless they print alike."""
    mean, least, most = (f"{summary(values):.{digits}f}" for summary in (fmean, min, max))
    return mean if least == most else f"{mean} ({least}–{most})"


def new_figure(height: float) -> Figure:
    return Figure(figsize=(7, height), layout="constrained")


def save(figure: Figure, path: Path) -> None:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": path.name}):
        figure.savefig(path, metadata={"Date": None})
    progress(f"The plot is {path}")
