"""Holding back Ctrl-C and its kin until the run has been saved."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

# A launcher may pass on a signal that the terminal has sent already. Only a later one is the user's.
_ECHO_SECONDS = 1.0
_HELD = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]


@contextmanager
def held_signals() -> Iterator[list[int]]:
    """Give the list of signals received. The first is delivered after the block, a second Ctrl-C at once."""
    received: list[int] = []
    first = 0.0

    def hold(number: int, _: FrameType | None) -> None:
        nonlocal first
        first = first or time.monotonic()
        received.append(number)
        if number == signal.SIGINT and time.monotonic() > first + _ECHO_SECONDS:
            restore()
            signal.raise_signal(number)

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    before = {
        number: signal.signal(number, hold)
        for number in _HELD
        if threading.current_thread() is threading.main_thread()
        and signal.getsignal(number) not in (signal.SIG_IGN, None)
    }
    try:
        yield received
    finally:
        restore()
    if received:
        signal.raise_signal(received[0])
