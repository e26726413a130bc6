"""The chosen systems on one corpus: all its lines at once, one at a time, and the first from a cold start."""

import math
from dataclasses import dataclass, replace

from harness.commands import progress
from harness.ctranslate2 import Settings, Tuning, tuned
from harness.machine import Gauge
from harness.peers import Peers
from harness.timing import Answer, System, call, compare, measure
from translation.corpus import Corpus
from translation.systems import TOKENIZERS, Systems
from translation.tuning import for_batches, for_single_lines

# Each of regard's entries, with its precision.
REGARD = {"regard": "int8", "regard-bfloat16": "bfloat16", "regard-float32": "float32"}
SYSTEMS = (*REGARD, "ctranslate2", "transformers")

_LEAN_LINES = 12
_STARTS_PER_ROUND = 3


@dataclass(frozen=True, kw_only=True)
class Plan:
    systems: list[str]  # from SYSTEMS
    threads: int
    rounds: int
    peers: Peers
    tune: bool


@dataclass(frozen=True)
class Result:
    name: str
    corpus: Corpus
    run: Answer

    @property
    def target_tokens(self) -> int:
        return self.corpus.target_tokens(self.run.output)

    @property
    def tokens_per_second(self) -> float:
        return self.target_tokens / self.run.seconds


@dataclass(frozen=True)
class Contest:
    beams: int
    single: bool  # one line to a call
    results: dict[str, Result]  # by entry of SYSTEMS
    tuning: Tuning | None
    gauge: Gauge


def run_contest(corpus: Corpus, beams: int, plan: Plan, *, single: bool) -> Contest:
    progress(f"Beams: {beams}, {'one line at a time' if single else 'all lines at once'}")
    systems, tuning = Systems(corpus, beams, plan.threads, plan.peers), None
    entries = {key: systems.regard(REGARD[key]) for key in REGARD if key in plan.systems}
    gauge = Gauge(plan.threads, ["memory"] if single else [REGARD[key] for key in entries])
    if "ctranslate2" in plan.systems:
        search = for_single_lines if single else for_batches
        key = corpus.checkpoint.fingerprint, search.__name__, beams, len(corpus.sources), plan.threads
        tuning = tuned(lambda: search(systems), plan.peers, key, again=plan.tune)
        entries["ctranslate2"] = systems.ctranslate2(tuning.best)
    if "transformers" in plan.systems:
        entries["transformers"] = systems.transformers()
    work = corpus.one_by_one() if single else corpus.together()
    best = compare(list(entries.values()), work, plan.rounds, gauge.read)
    results = {key: Result(system.name, corpus, best[system]) for key, system in entries.items()}
    return Contest(beams, single, results, tuning, gauge)


def leanest(corpus: Corpus, beams: int, plan: Plan) -> list[Result]:
    """In batches of one line. The longest line then sets the peak, so a sample that has it is enough."""
    systems, sample = Systems(corpus, beams, plan.threads, plan.peers), corpus.spread(_LEAN_LINES)
    lean = Settings(inter_threads=1, intra_threads=plan.threads, batch_size=1, cached=False)
    entries = {
        "regard": lambda: systems.regard(batch_size=1),
        "ctranslate2": lambda: systems.ctranslate2(lean),
    }
    chosen = [make() for key, make in entries.items() if key in plan.systems]
    return [Result(system.name, sample, measure(system, sample.together())) for system in chosen]


def first_translations(corpus: Corpus, plan: Plan) -> dict[str, float]:
    """Each system's least seconds from launch to a greedy translation of a line of median length."""
    progress("From launch to the first translation")
    systems, line = Systems(corpus, 1, plan.threads, plan.peers), corpus.sample(1, run=1).sources
    entries: list[System] = [systems.regard(REGARD[key]) for key in REGARD if key in plan.systems]
    if "ctranslate2" in plan.systems:
        # Packing for MKL would only delay one line.
        first = Settings(inter_threads=1, intra_threads=plan.threads, batch_size=1, packed=False)
        entries += [
            replace(systems.ctranslate2(replace(first, mkl=mkl), name), name=f"CTranslate2 int8 with {name}")
            for name in TOKENIZERS
            for mkl in (False, True)
        ]
    if "transformers" in plan.systems:
        entries.append(systems.transformers())
    best = dict.fromkeys((system.name for system in entries), math.inf)
    for turn in range(_STARTS_PER_ROUND * plan.rounds):
        for system in entries:
            if turn <= (system.max_rounds or turn):  # the first launch may also pack the weights
                [answer] = call(system, ("translate", line))
                best[system.name] = min(best[system.name], answer.since_launch)
    return best
