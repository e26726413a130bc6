"""Lines a second, from text to normalised vectors."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass

from embedding.sets import Pairs, spearman
from embedding.systems import PEERS, REGARD, Entry, held_to_avx2
from harness.commands import progress
from harness.machine import Limit, cpu_name, highest_limits, limits_table, measure_limits
from harness.markdown import table
from harness.timing import call
from regard import __version__
from regard.kernels import choose_variant
from regard.spec import Checkpoint

_WARM_UP_LINES = 64
_SAMPLE_RUNS, _SAMPLE_RUN = 3, 96


@dataclass
class Result:
    name: str
    settings: dict
    trials: list[tuple[dict, float]]  # lines a second on the sample
    seconds: float = math.inf
    spearman: float = math.nan


def speed_report(entries: dict[str, Entry], checkpoint: Checkpoint, pairs: Pairs, threads: int, rounds: int):
    lines = pairs.texts
    lengths = [len(checkpoint.tokenizer.encode(line)) for line in lines]
    results = {key: _tuned(entry, _sample(lines, lengths)) for key, entry in entries.items()}
    before = _limits(threads)
    for number in range(1, rounds + 1):
        for key, result in results.items():
            if number > 1 and key in PEERS and result.seconds > 2 * _fastest_peer(results):
                continue
            runs = [("embed", some, result.settings) for some in (lines[:_WARM_UP_LINES], lines)]
            _, run, cosines = call(entries[key].system, *runs, ("cosines",))
            result.seconds = min(result.seconds, run.seconds)
            result.spearman = spearman(cosines.output, pairs.gold)
            progress(f"  round {number}, {result.name}: {len(lines) / run.seconds:,.0f} lines/s")
    # Twice, because a limit taken in a slow spell would flatter our share of it.
    limits = highest_limits(before, _limits(threads))

    versions = dict.fromkeys(entry.versions for entry in entries.values() if entry.versions)
    facts = {
        "Model": checkpoint.name,
        "Lines": f"{len(lines):,} of the STS benchmark's development set, {sum(lengths):,} tokens",
        "CPU": f"{cpu_name()}; threads: {threads}",
        "Versions": "; ".join([f"regard {__version__} ({choose_variant()} kernels)", *versions]),
        "Rounds": f"{rounds}, of which the best counts; 1 for a peer under half as fast as another",
    }
    if held_to_avx2():
        facts["Held to AVX2"] = "regard, torch and the peak, but not ONNX Runtime, which has no such switch"
    blocks = ["## Speed", "\n".join(f"- {name}: {fact}" for name, fact in facts.items())]
    blocks += [table([_row(result, results, len(lines)) for result in results.values()], text_columns=2)]
    blocks += [
        "## The machine's limits",
        limits_table(limits),
        *_shares(results, checkpoint, lengths, limits),
    ]
    if trials := [
        {"Tried": result.name, "Settings": _described(settings), "Lines/s on a sample": f"{rate:,.0f}"}
        for result in results.values()
        for settings, rate in result.trials
    ]:
        blocks += ["## The peers' settings", table(trials, text_columns=2)]
    return blocks


def _limits(threads: int) -> dict[str, Limit]:
    if held_to_avx2() and "-mno-" not in (compiler := os.environ.get("CXX") or "c++"):
        os.environ["CXX"] = f"{compiler} -mno-avx512f -mno-avxvnni"
    return measure_limits(threads)


def _sample(lines: Sequence[str], lengths: Sequence[int]) -> list[str]:
    """Runs of neighbours by length, whose batches have as little padding as those of all the lines."""
    ordered = [line for _, line in sorted(zip(lengths, lines, strict=True))]
    if (stride := len(lines) // _SAMPLE_RUNS) <= _SAMPLE_RUN:
        return ordered
    starts = (part * stride + (stride - _SAMPLE_RUN) // 2 for part in range(_SAMPLE_RUNS))
    return [line for start in starts for line in ordered[start : start + _SAMPLE_RUN]]


def _tuned(entry: Entry, sample: list[str]) -> Result:
    """Each setting is varied alone, and the best value of each is kept."""
    first = {name: values[0] for name, values in entry.choices.items()}
    if not first:
        return Result(entry.system.name, {}, [])
    progress(f"Finding the best settings of {entry.system.name}")
    tried = [
        first,
        *(first | {name: value} for name, values in entry.choices.items() for value in values[1:]),
    ]
    # Each twice, since the first call at a size also builds its kernels.
    answers = call(entry.system, *(("embed", sample, settings) for settings in 2 * tried))
    times = zip(answers[: len(tried)], answers[len(tried) :], strict=True)
    trials = [(s, len(sample) / min(a.seconds, b.seconds)) for s, (a, b) in zip(tried, times, strict=True)]
    best = {}
    for name in first:
        varied = [trial for trial in trials if trial[0] | {name: first[name]} == first]
        best[name] = max(varied, key=lambda trial: trial[1])[0][name]
    return Result(entry.system.name, best, trials)


def _fastest_peer(results: dict[str, Result]) -> float:
    return min(results[key].seconds for key in PEERS if key in results)


def _row(result: Result, results: dict[str, Result], lines: int) -> dict[str, str]:
    row = {
        "System": result.name,
        "Settings": _described(result.settings) or "its defaults",
        "Lines/s": f"{lines / result.seconds:,.0f}",
    }
    if results.keys() & PEERS:
        row["× the fastest peer"] = f"{_fastest_peer(results) / result.seconds:.2f}"
    if quantised := results.get("onnx-quantised"):
        row["× quantised ONNX"] = f"{quantised.seconds / result.seconds:.2f}"
    return row | {"STS Spearman": f"{result.spearman:.2f}"}


def _shares(
    results: dict[str, Result], checkpoint: Checkpoint, lengths: Sequence[int], limits: dict[str, Limit]
) -> list[str]:
    shapes = checkpoint.config.weight_shapes().items()
    weights = sum(math.prod(shape) for name, shape in shapes if ".layers." in name and len(shape) == 2)
    rows = []
    for key in (key for key in REGARD if key in results):
        least = 2 * weights * sum(lengths) / limits[REGARD[key]].rate
        allowed, share = f"{len(lengths) / least:,.0f}", f"{least / results[key].seconds:.0%}"
        rows.append({"System": results[key].name, "Allowed lines/s": allowed, "Share": share})
    formula = (
        f"Allowed lines/s = peak × lines / (2 × {weights:,} × tokens), which counts the weights of the "
        "layers' matrices. It leaves out attention itself, norms, GELU, quantising, tokenising and pooling."
    )
    return [table(rows), formula] if rows else []


def _described(settings: dict) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())
