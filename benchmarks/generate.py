"""Compare regard with CTranslate2, transformers and llama.cpp at generating text, and print Markdown.

Run it with a Python that has regard, on Linux or macOS. The peers are installed, and the models converted,
under build/benchmarks/. The memory's bandwidth needs a C++ compiler ($CXX, or c++).

  stream    128 new tokens after a prompt of 16: tokens/s, and its share of the memory's bandwidth
  prompt    the time to the first token after a prompt of 512
  batch     16 streams at once, of 64 new tokens each
  quality   perplexity and greedy text, against transformers in float32

One system runs at a time, in a fresh process and after a warm-up. The systems take turns, and each keeps its
best run. Short trials first find each peer's best settings for each workload.
"""

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from generation.contest import run_contest
from generation.llama_cpp import Build, LlamaCpp, find_programs
from generation.report import report
from generation.systems import CTranslate2, Entry, Regard, Setup, Transformers
from generation.work import STREAM, WINDOW, WORKLOADS, Book
from harness.commands import BENCHMARKS, BenchmarkError, positive, progress
from harness.machine import measure_limits
from harness.peers import Peers
from regard import RegardError
from regard.kernels import default_threads
from regard.spec import open_checkpoint

MODELS = {"gpt2": "openai-community/gpt2", "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct"}
BOOK = BENCHMARKS.parents[1] / "shared" / "data" / "longtext" / "alice29.txt"
REGARD = {"regard": "int8", "regard-bfloat16": "bfloat16", "regard-float32": "float32"}
PEERS = ("ctranslate2", "transformers", "llama.cpp")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--models",
        nargs="+",
        default=list(MODELS),
        metavar="MODEL",
        help="gpt2, smollm2, or the hub name or folder of another of their families (default: those two)",
    )
    for flag, choices, default in (
        ("--systems", [*REGARD, *PEERS], ["regard", *PEERS]),
        ("--workloads", [*WORKLOADS, "quality"], [*WORKLOADS, "quality"]),
    ):
        meaning = f"any of {', '.join(choices)} (default: {' '.join(default)})"
        parser.add_argument(flag, nargs="+", choices=choices, default=default, metavar="NAME", help=meaning)
    for flag, default, meaning in (
        ("--rounds", 3, "turns for each system"),
        ("--windows", 8, f"of {WINDOW} tokens, for perplexity"),
        ("--threads", default_threads(), "for every system, and for the memory's bandwidth"),
    ):
        parser.add_argument(
            flag, type=positive, default=default, metavar="N", help=f"{meaning} (default: {default})"
        )
    parser.add_argument(
        "--text",
        type=Path,
        default=BOOK,
        metavar="FILE",
        help="for prompts and perplexity (default: ../shared/data/longtext/alice29.txt)",
    )
    parser.add_argument(
        "--llama-cpp",
        nargs="+",
        type=Path,
        default=[],
        metavar="FOLDER",
        help="of llama.cpp's programs; each build is a peer (default: the one on PATH, else conda-forge's)",
    )
    parser.add_argument(
        "--this-python",
        action="store_true",
        help="use its ctranslate2, transformers, torch and gguf, instead of installing them apart",
    )
    return parser.parse_args()


def entries(setup: Setup, systems: list[str], llama_cpp: list[Path]) -> Iterator[Entry]:
    yield from (Regard(setup, precision) for name, precision in REGARD.items() if name in systems)
    if "ctranslate2" in systems:
        yield CTranslate2(setup)
    if "transformers" in systems:
        yield Transformers(setup)
    for folder in llama_cpp:
        yield LlamaCpp(setup, build=Build(folder, setup.peers.llama_cpp_model(setup.checkpoint)))


def benchmark(arguments: argparse.Namespace) -> str:
    if not arguments.text.exists():
        raise BenchmarkError(f"{arguments.text}: no such file; name a long English text with --text")
    os.environ.pop("OMP_WAIT_POLICY", None)  # a passive one would slow the peers alone
    workloads = [workload for name, workload in WORKLOADS.items() if name in arguments.workloads]
    llama_cpp = find_programs(arguments.llama_cpp) if "llama.cpp" in arguments.systems else []
    peers = Peers.current() if arguments.this_python else Peers()
    setups = []
    for model in arguments.models:
        checkpoint = open_checkpoint(MODELS.get(model, model))
        if checkpoint.family not in ("gpt2", "llama"):
            raise BenchmarkError(f"{model} is neither a GPT-2 nor a Llama; name one with --models")
        book = Book(arguments.text, checkpoint, arguments.windows)
        setups.append(Setup(checkpoint=checkpoint, book=book, threads=arguments.threads, peers=peers))

    bandwidths = []

    def measure_bandwidth() -> None:
        """More than once, because a limit taken in a slow spell would flatter every share of it."""
        if STREAM in workloads:
            progress("Measuring the memory's bandwidth")
            bandwidths.append(measure_limits(arguments.threads, arithmetic=False)["memory"].rate)

    measure_bandwidth()
    contests = []
    for setup in setups:
        progress(setup.checkpoint.name)
        chosen = list(entries(setup, arguments.systems, llama_cpp))
        contests.append(
            run_contest(setup, chosen, workloads, arguments.rounds, "quality" in arguments.workloads)
        )
        measure_bandwidth()
    return report(contests, arguments.rounds, arguments.text, max(bandwidths, default=None))


if __name__ == "__main__":
    try:
        print(benchmark(parse_arguments()))
    except (BenchmarkError, RegardError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
