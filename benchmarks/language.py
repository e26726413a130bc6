"""Train language models as a user would, score them with `regard perplexity`, and print Markdown.

Run it with a Python that has regard's `train` extra. Models and the cut texts go to build/benchmarks/.
With no subcommand it runs both, as they are by default.
"""

import argparse
import sys
from importlib.metadata import version
from pathlib import Path

from harness.commands import BENCHMARKS, BenchmarkError, positive
from harness.machine import cpu_name
from modelling.longtext import ARCHITECTURES, longtext_tables
from modelling.shakespeare import shakespeare_table
from regard.kernels import choose_variant, default_threads


def parse_arguments() -> list[argparse.Namespace]:
    """Those of each part to run."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--data", type=Path, default=BENCHMARKS.parents[1] / "shared" / "data", help="default: ../shared/data"
    )
    parts = parser.add_subparsers(dest="part")

    part = parts.add_parser(
        "shakespeare", help="a GPT of characters against nanoGPT's CPU recipe in plain torch"
    )
    part.set_defaults(run=shakespeare_table, folder="tinyshakespeare")
    part.add_argument("--steps", type=positive, default=2000, help="of the plain recipe (default: 2000)")
    part.add_argument(
        "--shares", nargs="*", type=float, default=[0.25, 0.48], help="runs of these shares of its time"
    )
    part.add_argument("--minutes", nargs="*", type=float, default=[4], help="further runs (default: 4)")

    part = parts.add_parser("longtext", help="bits per byte of the four architectures, beside xz -9")
    part.set_defaults(run=longtext_tables, folder="longtext")
    part.add_argument("--minutes", type=float, default=3, help="for each (default: 3)")
    part.add_argument("--arch", nargs="+", choices=ARCHITECTURES, default=ARCHITECTURES, help="default: all")
    part.add_argument("--tokens", default="subwords", help="bytes, characters or subwords (the default)")

    if (arguments := parser.parse_args()).part:
        return [arguments]
    return [parser.parse_args([*sys.argv[1:], name]) for name in parts.choices]


def benchmark(parts: list[argparse.Namespace]) -> None:
    print(f"{cpu_name()}, {default_threads()} threads, {choose_variant()}, torch {version('torch')}.")
    for options in map(vars, parts):
        name, run, folder = (
            options.pop("part"),
            options.pop("run"),
            options.pop("data") / options.pop("folder"),
        )
        if not folder.is_dir():
            raise BenchmarkError(f"{folder.parent} has no folder {folder.name}; name another with --data")
        print(f"\n## {name}\n\n{run(folder, **options)}", flush=True)


if __name__ == "__main__":
    try:
        benchmark(parse_arguments())
    except BenchmarkError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
