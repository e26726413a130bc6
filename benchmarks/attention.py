"""Compare regard's attention with torch's on the CPU, and print the results as Markdown.

Run it with a Python that has regard and torch. The machine's peak needs a C++ compiler ($CXX, or c++).

Both run in one process on the same tensors. They warm up and take turns, and each keeps its best time. Shapes
are batch × heads × keys × width. The share of the peak counts the products of visible query-key pairs alone.
The error is the largest relative distance from float64 among the output and the three gradients.
"""

import argparse
import sys

import torch

from attending.calls import compare, results_table
from attending.cases import main_cases, masked_cases
from attending.long import long_table
from attending.training import training_table
from harness.commands import BenchmarkError, positive, progress
from harness.machine import Gauge, cpu_name
from regard.kernels import choose_variant, default_threads

CALLS = {
    "float32": (main_cases, {}),
    "dropout": (main_cases, {"dropout": 0.1}),
    "bfloat16": (main_cases, {"dtype": torch.bfloat16}),
    "masks": (masked_cases, {}),
}
PARTS = [*CALLS, "training", "long"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    for flag, default, meaning in (
        ("--seconds", 3, "to spend on each pair of calls, at least"),
        ("--threads", default_threads(), "for both, and for the machine's peak"),
    ):
        parser.add_argument(
            flag, type=positive, default=default, metavar="N", help=f"{meaning} (default: {default})"
        )
    return parser.parse_args()


def benchmark(parts: list[str], seconds: int, threads: int) -> str:
    torch.set_num_threads(threads)
    gauge, results = Gauge(threads, ["float32"]), {}
    gauge.read()
    for part in (part for part in parts if part in CALLS):
        progress(part)
        cases, options = CALLS[part]
        torch.manual_seed(0)
        results[part] = [compare(case, seconds, **options) for case in cases()]
    # Twice, because a peak taken in a slow spell would flatter our share of it.
    gauge.read()
    peak = gauge.peak("float32")

    sections = {part: results_table(each, peak) for part, each in results.items()}
    if "training" in parts:
        sections["training"] = training_table(rounds=3)
    if "long" in parts:
        sections["long"] = long_table(threads)
    heading = (
        f"{cpu_name()}, {threads} threads, {choose_variant()}, torch {torch.__version__}. "
        f"The float32 peak is {peak / 1e9:,.0f} GFLOP/s."
    )
    return "\n\n".join([heading, *(f"## {part}\n\n{text}" for part, text in sections.items())])


if __name__ == "__main__":
    try:
        print(benchmark(**vars(parse_arguments())))
    except BenchmarkError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
