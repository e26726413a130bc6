"""The results as Markdown."""

import math
import os
import statistics
from collections.abc import Sequence
from pathlib import Path

from generation.contest import OUT_OF_REACH, Contest, fastest_peer
from generation.llama_cpp import LlamaCpp
from generation.systems import Entry, Quality, Regard
from generation.work import GREEDY_TOKENS, OPENING, PROMPT, SCORED, STREAM, WINDOW, Workload
from harness.arithmetic import LEFT_OUT, cost_of
from harness.isa import held_to_avx2
from harness.machine import facts
from harness.markdown import table


def report(contests: Sequence[Contest], rounds: int, text: Path) -> str:
    blocks = ["## Generation", _setup(contests[0], rounds)]
    for workload in contests[0].times:
        blocks += [f"### {_title(workload)}", _speeds(contests, workload)]
    if contests[0].gauge.names:
        blocks += [
            "### The machine's limits, between the rounds",
            "\n".join(f"- {contest.setup.checkpoint.name}: {contest.gauge}" for contest in contests),
            "The share of the bandwidth is tokens/s times the bytes of the matrices that a step multiplies "
            "by. It leaves out the cache of keys and values, and counts weights that the processor's caches "
            "may hold. The share of the peak counts two operations for each weight of the layers' matrices "
            "and each token read, and for each of the vocabulary projection and each token written. It "
            f"leaves out {LEFT_OUT}.",
        ]
    if contests[0].qualities:
        blocks += ["### Quality", *_quality(contests, text)]
    if trials := _trials(contests):
        blocks += ["### The peers' settings, in short trials", table(trials, text_columns=4)]
    return "\n\n".join(blocks)


def _setup(contest: Contest, rounds: int) -> str:
    entries = [*(entry for times in contest.times.values() for entry in times), *contest.qualities]
    builds = list(dict.fromkeys(entry.build for entry in entries if isinstance(entry, LlamaCpp)))
    versions, notes = filter(None, dict.fromkeys(entry.versions for entry in entries)), []
    if contest.times:
        notes.append(
            f"Rounds: {rounds}, of which the best run counts; a peer that takes {OUT_OF_REACH} times as long "
            "as another gets no further round. Times include the prompt. Decoding is greedy, from token ids."
        )
    if contest.times and builds:
        notes.append(
            "llama.cpp is timed by its own llama-batched-bench. Like llama-bench, that leaves out choosing "
            "tokens and turning them into text, which favours it."
        )
    if builds and all(build.vectors in ("SSE3", "scalar") for build in builds):
        notes.append(
            "**This llama.cpp was compiled without AVX2**, so a build for this processor may be much faster. "
            "Name one with --llama-cpp."
        )
    if held_to_avx2() and any(build.vectors == "AVX512" for build in builds):
        notes.append(
            "**llama.cpp is not held to AVX2** in a build for AVX-512. Name another with --llama-cpp."
        )
    return "\n".join([facts(contest.setup.threads, list(versions)), *(f"- {note}" for note in notes)])


def _title(workload: Workload) -> str:
    if workload == PROMPT:
        return f"A prompt of {workload.prompt_tokens} tokens"
    streams = "One stream" if workload.streams == 1 else f"{workload.streams} streams"
    return f"{streams}: {workload.new_tokens} new tokens after {workload.prompt_tokens}"


def _speeds(contests: Sequence[Contest], workload: Workload) -> str:
    tokens = workload.streams * (workload.prompt_tokens if workload == PROMPT else workload.new_tokens)

    def row(contest: Contest, entry: Entry, seconds: float) -> dict[str, str]:
        row = _names(entry) | {"Settings": entry.settings}
        if workload == PROMPT:
            row["First token"] = f"{seconds * 1e3:,.0f} ms"
        row["Tokens/s"] = f"{tokens / seconds:,.0f}"
        if peer := fastest_peer(contest.times[workload]):
            row["× fastest peer"] = f"{peer / seconds:.2f}"
        cost, gauge = cost_of(contest.setup.checkpoint.config), contest.gauge
        if workload == STREAM:
            step = cost.step * entry.weight_bytes
            row["Read a step"] = f"{step / 1e6:,.0f} MB"
            row["Of the bandwidth"] = f"{step * tokens / seconds / gauge.peak('memory'):.0%}"
        elif isinstance(entry, Regard):
            read = workload.prompt_tokens + workload.new_tokens - 1
            products = workload.streams * (cost.decoder * read + cost.vocabulary * workload.new_tokens)
            row["Of the peak"] = f"{2 * products / seconds / gauge.peak(entry.precision):.0%}"
        else:
            row["Of the peak"] = ""
        return row

    return table([row(c, *result) for c in contests for result in c.times[workload].items()], text_columns=3)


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
        _names(entry)
        | {"Settings": entry.settings, "Workload": workload.name}
        | {"Seconds": f"{seconds:.3f}" if seconds < math.inf else "too slow"}
        for contest in contests
        for workload, times in contest.trials.items()
        for entry, seconds in times.items()
    ]


def _names(entry: Entry) -> dict[str, str]:
    return {"Model": Path(entry.setup.checkpoint.name).name, "System": entry.name}
