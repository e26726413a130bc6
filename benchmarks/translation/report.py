"""The results as Markdown."""

import json
import sys
from collections.abc import Iterator, Sequence

from harness.commands import output_of
from harness.machine import Limit, cpu_name, limits_table
from harness.markdown import table
from harness.peers import CTRANSLATE2, TRANSFORMERS
from translation.arithmetic import cost_of
from translation.contest import REGARD, Contest, Plan, Result
from translation.corpus import Corpus
from translation.tuning import Trials, Tuning


def report(corpus: Corpus, plan: Plan, contests: Sequence[Contest], limits: dict[str, Limit]) -> str:
    rows = [_row(contest, result) for contest in contests for result in contest.results.values()]
    blocks = ["## Translation", _setup(corpus, plan), table(rows, text_columns=2)]
    blocks += ["## The machine's limits", limits_table(limits), *_shares(corpus, contests, limits)]
    for contest in contests:
        if contest.tuning:
            blocks += [f"## CTranslate2's settings, {_search(contest)}", *_tuning(contest.tuning)]
    return "\n\n".join(blocks)


def _setup(corpus: Corpus, plan: Plan) -> str:
    info = json.loads(output_of(sys.executable, "-m", "regard", "info", "--json"))
    versions = [f"regard {info['version']} ({info['kernels']} kernels)"]
    if "ctranslate2" in plan.systems:
        versions.append(CTRANSLATE2.versions("ctranslate2", "sentencepiece"))
    if "transformers" in plan.systems:
        versions.append(TRANSFORMERS.versions("transformers", "torch"))
    facts = {
        "Model": f"{corpus.checkpoint.name}, {corpus.task.source} to {corpus.task.target}",
        "CPU": f"{cpu_name()}; threads: {plan.threads}",
        "Versions": "; ".join(versions),
        "Rounds": f"{plan.rounds} for int8, of which the best counts; 1 for the others",
        "BLEU": f"`{corpus.bleu(corpus.references).signature}`",
    }
    return "\n".join(f"- {name}: {fact}" for name, fact in facts.items())


def _row(contest: Contest, result: Result) -> dict[str, str]:
    row = {
        "System": result.name,
        "Search": _search(contest),
        "Lines": f"{len(result.corpus.sources):,}",
        "Tokens/s": f"{result.tokens_per_second:,.0f}",
    }
    if peer := contest.results.get("ctranslate2"):
        row["× CTranslate2"] = f"{result.tokens_per_second / peer.tokens_per_second:.2f}"
    return row | {
        "BLEU": f"{result.corpus.bleu(result.measurement.outputs).value:.2f}",
        "Peak memory": _megabytes(result.measurement.peak_bytes),
        "First translation": f"{result.measurement.start_seconds:.2f} s",
    }


def _shares(corpus: Corpus, contests: Sequence[Contest], limits: dict[str, Limit]) -> list[str]:
    cost, source_tokens = cost_of(corpus.checkpoint.config), sum(corpus.source_lengths())

    def row(contest: Contest, result: Result, peak: float) -> dict[str, str]:
        allowed = cost.tokens_per_second(peak, source_tokens, result.target_tokens, contest.beams)
        return {
            "System": result.name,
            "Search": _search(contest),
            "S": f"{source_tokens:,}",
            "T": f"{result.target_tokens:,}",
            "Allowed tokens/s": f"{allowed:,.0f}",
            "Share": f"{result.tokens_per_second / allowed:.0%}",
        }

    rows = [
        row(contest, result, limits[REGARD[key]].rate)
        for contest in contests
        for key, result in contest.results.items()
        if key in REGARD
    ]
    return [table(rows, text_columns=2), cost.formula()] if rows else []


def _tuning(tuning: Tuning) -> list[str]:
    runs = tuning.on_median_lengths.runs
    leanest = min(runs, key=lambda settings: runs[settings].peak_bytes)
    speed = min(run.seconds for run in runs.values()) / runs[leanest].seconds
    return [
        f"- Chosen: {tuning.best}.\n"
        f"- Leanest tried: {leanest}. It ran at {speed:.0%} of the fastest's speed in "
        f"{_megabytes(runs[leanest].peak_bytes)}, on lines of median length; long lines take more.",
        table([*_trials(tuning.on_median_lengths, "median"), *_trials(tuning.on_all_lengths, "mixed")], 2),
    ]


def _trials(trials: Trials, lengths: str) -> Iterator[dict[str, str]]:
    sample = f"{len(trials.sample.sources):,} lines, {lengths} length"
    for settings in [*trials.ranking(), *trials.abandoned]:
        run = trials.runs.get(settings)
        yield {
            "Tried": str(settings),
            "On": sample,
            "Tokens/s": f"{trials.sample.target_tokens(run.outputs) / run.seconds:,.0f}"
            if run
            else "too slow",
            "Peak memory": _megabytes(run.peak_bytes) if run else "",
        }


def _search(contest: Contest) -> str:
    return "greedy" if contest.beams == 1 else f"{contest.beams} beams"


def _megabytes(count: int) -> str:
    return f"{count / 1e6:,.0f} MB"
