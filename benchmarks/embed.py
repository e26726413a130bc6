"""Compare regard with sentence-transformers and ONNX Runtime at embedding lines, and print Markdown.

Run it with a Python that has regard, on Linux or macOS. The peers are installed under build/benchmarks/. The
machine's limits need a C++ compiler ($CXX, or c++).

  speed     lines/s of all-MiniLM-L6-v2, from text to normalised vectors, with the STS score of those vectors
  quality   TF-IDF, Word2Vec and contextual vectors on STS, WiC and pairs of words; needs the `words` extra

One system runs at a time, in a fresh process and after a warm-up. The systems take turns, and each keeps its
best run. Short trials first find each peer's best settings. For a quick look, give
--systems regard onnx-quantised, which is the fastest peer.
"""

import argparse
import os
import sys
from pathlib import Path

from embedding.sets import Pairs, sts
from embedding.speed import speed_report
from embedding.systems import PEERS, REGARD, entry
from harness.commands import BENCHMARKS, BenchmarkError, positive
from regard import RegardError
from regard.kernels import default_threads
from regard.spec import open_checkpoint

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
DATA = BENCHMARKS.parents[1] / "shared" / "data"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for flag, choices, default in (
        ("--systems", [*REGARD, *PEERS], ["regard", *PEERS]),
        ("--workloads", ["speed", "quality"], ["speed"]),
    ):
        meaning = f"any of {', '.join(choices)} (default: {' '.join(default)})"
        parser.add_argument(flag, nargs="+", choices=choices, default=default, metavar="NAME", help=meaning)
    parser.add_argument(
        "--models",
        nargs="+",
        default=["tfidf", "word2vec", MODEL],
        metavar="MODEL",
        help="for quality; tfidf and word2vec are first trained (default: those two and all-MiniLM-L6-v2)",
    )
    for flag, default, meaning in (
        ("--lines", 3000, "of the 3,000 to time"),
        ("--rounds", 3, "turns for each system"),
        ("--threads", default_threads(), "for every system, and for the machine's limits"),
    ):
        parser.add_argument(
            flag, type=positive, default=default, metavar="N", help=f"{meaning} (default: {default})"
        )
    parser.add_argument(
        "--data", type=Path, default=DATA, metavar="FOLDER", help="of the test sets (default: ../shared/data)"
    )
    parser.add_argument(
        "--this-python",
        action="store_true",
        help="use its sentence-transformers and onnxruntime, instead of installing them apart",
    )
    return parser.parse_args()


def benchmark(arguments: argparse.Namespace) -> str:
    os.environ.pop("OMP_WAIT_POLICY", None)  # a passive one would slow the peers alone
    blocks, threads = [], arguments.threads
    if "speed" in arguments.workloads:
        checkpoint, whole = open_checkpoint(MODEL), sts(arguments.data)
        # From all over the set, whose kinds of text differ in length.
        count = min(max(3, arguments.lines // 2), len(whole.gold))
        chosen = [index * len(whole.gold) // count for index in range(count)]
        texts = [text for index in chosen for text in whole.texts[2 * index : 2 * index + 2]]
        pairs = Pairs(texts, [whole.gold[index] for index in chosen])
        entries = {key: entry(key, checkpoint, threads, arguments.this_python) for key in arguments.systems}
        blocks += speed_report(entries, checkpoint, pairs, threads, arguments.rounds)
    if "quality" in arguments.workloads:
        from embedding.quality import quality_report

        blocks += quality_report(arguments.models, arguments.data, threads)
    return "\n\n".join(blocks)


if __name__ == "__main__":
    try:
        print(benchmark(parse_arguments()))
    except (BenchmarkError, RegardError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
