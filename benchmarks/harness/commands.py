"""Running other programs, and saying what is going on."""

import argparse
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

BENCHMARKS = Path(__file__).resolve().parents[1]
BUILD = BENCHMARKS.parent / "build" / "benchmarks"


class BenchmarkError(Exception):
    """A failure that its message explains."""


def progress(message: str) -> None:
    """Standard output is kept for the report."""
    print(message, file=sys.stderr, flush=True)


def output_of(
    *command: str | Path,
    stdin: str = "",
    variables: Mapping[str, str] | None = None,
    timeout: float | None = None,
    with_errors: bool = False,
) -> str:
    """A command's standard output. Its standard error is shown only if it fails, or follows on request."""
    try:
        done = subprocess.run(
            command,
            input=stdin,
            env=variables,
            timeout=timeout,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise BenchmarkError(f"cannot run {command[0]}: {error.strerror}") from error
    if done.returncode:
        shown = shlex.join(map(str, command))
        raise BenchmarkError(f"{shown} ended with status {done.returncode}:\n{done.stderr.strip()}")
    return done.stdout + done.stderr if with_errors else done.stdout


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)
