"""Compare regard with CTranslate2 and transformers on t5-small, and print the results as Markdown.

Run it with a Python that has regard, on Linux or macOS. The peers are installed under build/benchmarks/;
remove that folder to get their newest versions. The machine's limits need a C++ compiler ($CXX, or c++).

Every measurement is a fresh process. Tokens/s is from text to text, after a warm-up, with the target tokens
counted from each system's text by one tokenizer. Peak memory is the process's own resident peak. The first
translation is timed from the launch of the process, with the model converted or cached. The systems take
turns, and each keeps its best round. CTranslate2's settings are searched for first, on samples of the lines.
"""

import argparse
import sys
from pathlib import Path

from harness.commands import BENCHMARKS, BenchmarkError, positive, progress
from harness.machine import highest_limits, measure_limits
from regard import RegardError
from regard.kernels import default_threads
from regard.spec import open_checkpoint
from translation.contest import SYSTEMS, Plan, run_contest
from translation.corpus import Corpus, read_pairs
from translation.report import report

MODEL = "google-t5/t5-small"
NEWSTEST = BENCHMARKS.parents[1] / "shared" / "data" / "newstest2014"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--data",
        nargs=2,
        type=Path,
        default=[NEWSTEST / "newstest2014.en", NEWSTEST / "newstest2014.de"],
        metavar=("SOURCE", "REFERENCE"),
        help="English lines and their translations (default: those in ../shared/data/newstest2014)",
    )
    parser.add_argument(
        "--to", choices=("de", "fr", "ro"), default="de", help="the reference's language (default: de)"
    )
    parser.add_argument(
        "--systems",
        nargs="+",
        choices=SYSTEMS,
        default=["regard", "ctranslate2", "transformers"],
        metavar="NAME",
        help=f"any of {', '.join(SYSTEMS)} (default: all but regard's other precisions)",
    )
    parser.add_argument(
        "--beams", nargs="+", type=positive, default=[1, 4], metavar="N", help="1 is greedy (default: 1 4)"
    )
    for flag, default, meaning in (
        ("--lines", 1000, "translate the first N lines"),
        ("--rounds", 3, "for int8; the others get one"),
        ("--threads", default_threads(), "for every system, and for the machine's limits"),
    ):
        parser.add_argument(
            flag, type=positive, default=default, metavar="N", help=f"{meaning} (default: {default})"
        )
    return parser.parse_args()


def benchmark(arguments: argparse.Namespace) -> str:
    if missing := [path for path in arguments.data if not path.exists()]:
        raise BenchmarkError(f"{missing[0]}: no such file; name two files with --data SOURCE REFERENCE")
    sources, references = read_pairs(*arguments.data, arguments.lines)
    checkpoint = open_checkpoint(MODEL)
    corpus = Corpus(checkpoint, checkpoint.translation("en", arguments.to), sources, references)
    plan = Plan(
        systems=arguments.systems,
        threads=arguments.threads,
        rounds=arguments.rounds,
    )
    progress("Measuring the machine's limits")
    before = measure_limits(plan.threads)
    contests = [run_contest(corpus, beams, plan) for beams in arguments.beams]
    # Twice, because a limit taken in a slow spell would flatter our share of it.
    return report(corpus, plan, contests, highest_limits(before, measure_limits(plan.threads)))


if __name__ == "__main__":
    try:
        print(benchmark(parse_arguments()))
    except (BenchmarkError, RegardError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
