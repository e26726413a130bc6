"""Measure the trainer on English to German, and print the results as Markdown.

Run it with a Python that has regard's `test` extra and matplotlib. Models and plots go to build/benchmarks/.

speed: steps of a preset against a plain torch.nn.Transformer loop of its size, taking turns in one process.
scratch: `regard train translation` on Multi30k for each of --minutes, scored on test2016.
fine-tuning: t5-small on the medical sample, scored on its test set before and after.
"""

import argparse
import sys
from pathlib import Path

import torch

from harness.commands import BENCHMARKS, BenchmarkError, positive
from harness.machine import cpu_name
from regard.kernels import choose_variant, default_threads
from training.quality import fine_tuning_table, scratch_table
from training.speed import speed_table

PARTS = ["speed", "scratch", "fine-tuning"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    parser.add_argument("--preset", default="tiny", help="for speed and scratch (default: tiny)")
    parser.add_argument("--minutes", nargs="+", type=positive, default=[10, 30], help="default: 10 30")
    parser.add_argument(
        "--data", type=Path, default=BENCHMARKS.parents[1] / "shared" / "data", help="default: ../shared/data"
    )
    return parser.parse_args()


def benchmark(parts: list[str], preset: str, minutes: list[int], data: Path) -> None:
    if not (data / "multi30k").is_dir():
        raise BenchmarkError(f"{data} has no folder multi30k; name another with --data")
    torch.set_num_threads(threads := default_threads())
    print(f"{cpu_name()}, {threads} threads, {choose_variant()}, torch {torch.__version__}.")
    tables = {
        "speed": lambda: speed_table(data / "multi30k", preset),
        "scratch": lambda: scratch_table(data / "multi30k", preset, minutes),
        "fine-tuning": lambda: fine_tuning_table(data / "domains" / "medical"),
    }
    for part in parts:
        print(f"\n## {part}\n\n{tables[part]()}", flush=True)


if __name__ == "__main__":
    try:
        benchmark(**vars(parse_arguments()))
    except BenchmarkError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
