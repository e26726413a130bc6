"""Measure what becomes of whole documents, and print Markdown tables.

Run it with a Python that has regard's `test` extra, and the test sets in ../shared/data.
"""

import argparse
import inspect
import sys
from importlib import import_module

from harness.commands import BENCHMARKS, BenchmarkError
from regard import RegardError

PARTS = sorted(
    path.stem
    for path in (BENCHMARKS / "documenting").glob("*.py")
    if "\ndef main(" in path.read_text("utf-8")
)


def run() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS, help="default: all, one after another")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the part's own")
    options = parser.parse_args()
    for part in [options.part] if options.part else PARTS:
        main = import_module(f"documenting.{part}").main
        if options.arguments and not inspect.signature(main).parameters:
            parser.error(f"{part} takes no arguments")
        main(*[options.arguments] if options.arguments else [])
        print()


if __name__ == "__main__":
    try:
        run()
    except (BenchmarkError, RegardError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
