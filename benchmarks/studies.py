"""Put a claim about architectures to the test: train, measure, print Markdown tables and draw a plot.

Run it with a Python that has regard's `test` extra and matplotlib. docs/studies.md has the results.
Each finished run is kept in the work folder, so a study that is stopped goes on where it was.

heads: one attention head against eight, in quality, memory and speed.
recall: accuracy at recalling a token against its distance, for LSTM, GPT, Transformer-XL and SHA-RNN.
parallel: tokens a second and BLEU against time, for the Transformer translator and the LSTM one.
"""

import argparse
import sys
from pathlib import Path

import torch

from harness.commands import BENCHMARKS, BUILD, BenchmarkError
from harness.machine import cpu_name
from regard import RegardError
from regard.kernels import choose_variant
from studying import heads, parallel, recall
from studying.work import Work

STUDIES = {"heads": heads.study, "recall": recall.study, "parallel": parallel.study}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("name", choices=STUDIES)
    timing = parser.add_mutually_exclusive_group()
    timing.add_argument("--untimed", action="store_true", help="leave out what needs a quiet machine")
    timing.add_argument("--retime", action="store_true", help="take the timings again, though they are kept")
    parser.add_argument(
        "--data", type=Path, default=BENCHMARKS.parents[1] / "shared" / "data", help="default: ../shared/data"
    )
    parser.add_argument(
        "--work", type=Path, default=BUILD / "studies", help="default: build/benchmarks/studies"
    )
    return parser.parse_args()


def run(name: str, untimed: bool, retime: bool, data: Path, work: Path) -> None:
    torch.set_num_threads(1)  # a timing names its own number
    report = STUDIES[name](Work(work / name, data, untimed, retime))
    print(f"{cpu_name()}, {choose_variant()}, torch {torch.__version__}.\n\n{report}")


if __name__ == "__main__":
    try:
        run(**vars(parse_arguments()))
    except (BenchmarkError, RegardError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
