"""What the commands show: results on standard output; messages and progress on standard error."""

import json
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from regard.files import reporting

if TYPE_CHECKING:
    from rich.progress import Progress

# A job shorter than this gets no bar, and does not pay for importing one.
_SECONDS_BEFORE_A_BAR = 0.5


def show(text: str) -> None:
    with reporting("write", "standard output"):
        sys.stdout.buffer.write(f"{text}\n".encode(errors="surrogateescape"))
        sys.stdout.buffer.flush()


def show_json(facts: Mapping[str, object]) -> None:
    show(json.dumps(facts, indent=2))


def say(kind: str, message: str) -> None:
    if sys.stderr:
        with suppress(OSError):  # with nobody listening, the exit status still tells
            print(f"regard: {kind}: {_printable(message)}", file=sys.stderr, flush=True)


def _printable(text: str) -> str:
    """Names of files and models may hold a terminal's control codes."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


class Bars:
    """A progress bar for the file in work, on a terminal only. Call it with (name, bytes done, size)."""

    def __init__(self) -> None:
        on_terminal = sys.stderr and sys.stderr.isatty()
        self._due = time.monotonic() + _SECONDS_BEFORE_A_BAR if on_terminal else float("inf")
        self._display: Progress | None = None
        self._name: str | None = None

    def __call__(self, name: str, done: int, size: int) -> None:
        if time.monotonic() < self._due:
            return
        display = self._display = self._display or _display()
        if name != self._name:
            for task in display.task_ids:
                display.remove_task(task)
            display.add_task(_printable(name), total=size or None, completed=done)
            self._name = name
        display.update(display.task_ids[0], completed=done)
        if not display.live.is_started:
            display.start()
            display.console.show_cursor()  # or Ctrl-Z would leave the shell without one

    def hide(self) -> None:
        """Make way for other output. The bar comes back when there is more progress."""
        if self._display:
            self._display.stop()


@contextmanager
def progress_bars() -> Iterator[Bars]:
    bars = Bars()
    try:
        yield bars
    finally:
        bars.hide()


def _display() -> "Progress":
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.DownloadColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        redirect_stderr=False,
    )
