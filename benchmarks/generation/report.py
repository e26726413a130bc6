"""The results as Markdown."""

import json
import math
import os
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

from generation.contest import OUT_OF_REACH, Contest, fastest_peer
from generation.llama_cpp import LlamaCpp
from generation.systems import CTranslate2, Entry, Quality, Transformers
from generation.work import GREEDY_TOKENS, OPENING, PROMPT, SCORED, STREAM, WINDOW, Workload
from harness.commands import output_of
from harness.machine import cpu_name
from harness.markdown import table
from regard.spec import TransformerConfig


def report(contests: Sequence[Contest], rounds: int, text: Path, bandwidth: float | None) -> str:
    blocks = ["## Generation", _setup(contests[0], rounds)]
    for workload in contests[0].times:
        blocks += [f"### {_title(workload)}", _speeds(contests, workload, bandwidth)]
        if workload == STREAM:
            blocks.append(
                "Bandwidth is tokens/s times the bytes of the matrices that a step multiplies by, as a share "
                f"of the {bandwidth / 1e9:.1f} GB/s that this machine reads from memory. It leaves out the "
                "cache of keys and values, and counts weights that the processor's caches may hold."
            )
    if contests[0].qualities:
        blocks += ["### Quality", *_quality(contests, text)]
    if trials := _trials(contests):
        blocks += ["### The peers' settings, in short trials", table(trials, text_columns=4)]
    return "\n\n".join(blocks)


def _setup(contest: Contest, rounds: int) -> str:
    entries = [*(entry for times in contest.times.values() for entry in times), *contest.qualities]
    peers, info = contest.setup.peers, json.loads(output_of(sys.executable, "-m", "regard", "info", "--json"))
    builds = list(dict.fromkeys(entry.build for entry in entries if isinstance(entry, LlamaCpp)))
    versions = [f"regard {info['version']} ({info['kernels']} kernels)"]
    if any(isinstance(entry, CTranslate2) for entry in entries):
        versions.append(peers.ctranslate2.versions("ctranslate2"))
    if any(isinstance(entry, Transformers) for entry in entries):
        versions.append(peers.transformers.versions("transformers", "torch") + ", without torch.compile")
    versions += [f"llama.cpp {build.version} ({build.vectors} kernels)" for build in builds]
    facts = [f"CPU: {cpu_name()}; threads: {contest.setup.threads}", f"Versions: {'; '.join(versions)}"]
    if contest.times:
        facts.append(
            f"Rounds: {rounds}, of which the best run counts; a peer that takes {OUT_OF_REACH} times as long "
            "as another gets no further round. Times include the prompt. Decoding is greedy, from token ids."
        )
    if contest.times and builds:
        facts.append(
            "llama.cpp is timed by its own llama-batched-bench. Like llama-bench, that leaves out choosing "
            "tokens and turning them into text, which favours it."
        )
    if builds and all(build.vectors in ("SSE3", "scalar") for build in builds):
        facts.append(
            "**This llama.cpp was compiled without AVX2**, so a build for this processor may be much faster. "
            "Name one with --llama-cpp."
        )
    return "\n".join(f"- {fact}" for fact in facts)


def _title(workload: Workload) -> str:
    if workload == PROMPT:
        return f"A prompt of {workload.prompt_tokens} tokens"
    streams = "One stream" if workload.streams == 1 else f"{workload.streams} streams"
    return f"{streams}: {workload.new_tokens} new tokens after {workload.prompt_tokens}"


def _speeds(contests: Sequence[Contest], workload: Workload, bandwidth: float | None) -> str:
    tokens = workload.streams * (workload.prompt_tokens if workload == PROMPT else workload.new_tokens)

    def row(contest: Contest, entry: Entry, seconds: float) -> dict[str, str]:
        row = _names(entry) | {"Settings": entry.settings}
        if workload == PROMPT:
            row["First token"] = f"{seconds * 1e3:,.0f} ms"
        row["Tokens/s"] = f"{tokens / seconds:,.0f}"
        if peer := fastest_peer(contest.times[workload]):
            row["× fastest peer"] = f"{peer / seconds:.2f}"
        if workload == STREAM:
            step = _weights_of_a_step(contest.setup.checkpoint.config) * entry.weight_bytes
            row["Read a step"] = f"{step / 1e6:,.0f} MB"
            row["Bandwidth"] = f"{step * tokens / seconds / bandwidth:.0%}"
        return row

    return table([row(c, *result) for c in contests for result in c.times[workload].items()], text_columns=3)


def _weights_of_a_step(config: TransformerConfig) -> int:
    shapes = [shape for name, shape in config.weight_shapes().items() if ".layers." in name]
    return sum(math.prod(shape) for shape in shapes if len(shape) == 2) + config.vocab_size * config.width


def _quality(contests: Sequence[Contest], text: Path) -> list[str]:
    def row(entry: Entry, quality: Quality, reference: Quality) -> dict[str, str]:
        gaps = [ours - theirs for ours, theirs in zip(quality.losses, reference.losses, strict=True)]
        error = f" ± {statistics.stdev(gaps) / math.sqrt(len(gaps)):.2%}" if len(gaps) > 1 else ""
        agreed = os.path.commonprefix([quality.greedy, reference.greedy])  # noqa: RUF071 (text, not paths)
        return _names(entry) | {
            "Perplexity": f"{math.exp(statistics.mean(quality.losses)):.3f}",
            "Against float32": f"{math.expm1(statistics.mean(gaps)):+.2%}{error}",
            "Same greedy text": f"{len(agreed) / len(reference.greedy):.0%}",
        }

    rows = [
        row(*result, next(iter(c.qualities.values()))) for c in contests for result in c.qualities.items()
    ]
    return [
        table(rows, text_columns=2),
        f"Perplexity is over the first {len(contests[0].setup.book.windows)} windows of {WINDOW} tokens of "
        f"{text.name}. The last {SCORED} of each are scored, as llama-perplexity does it, and ± is the "
        "standard error over the windows. The last column tells how far a system's first "
        f"{GREEDY_TOKENS} tokens after “{OPENING}” follow those of transformers in float32; one near tie "
        "is enough to part them.",
    ]


def _trials(contests: Sequence[Contest]) -> list[dict[str, str]]:
    return [
        _names(entry) | {"Settings": entry.settings, "Workload": workload.name, "Seconds": f"{seconds:.3f}"}
        for contest in contests
        for workload, times in contest.trials.items()
        for entry, seconds in times.items()
    ]


def _names(entry: Entry) -> dict[str, str]:
    return {"Model": Path(entry.setup.checkpoint.name).name, "System": entry.name}
