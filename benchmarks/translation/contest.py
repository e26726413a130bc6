"""All the chosen systems on one corpus, at one number of beams."""

from dataclasses import dataclass

from harness.commands import progress
from harness.timing import Measurement, compare
from translation.corpus import Corpus
from translation.systems import ctranslate2_system, regard_system, transformers_system
from translation.tuning import Tuning, tune

# Each of regard's entries, with its precision.
REGARD = {"regard": "int8", "regard-bfloat16": "bfloat16", "regard-float32": "float32"}
SYSTEMS = (*REGARD, "ctranslate2", "transformers")


@dataclass(frozen=True, kw_only=True)
class Plan:
    systems: list[str]  # from SYSTEMS
    threads: int
    rounds: int


@dataclass(frozen=True)
class Result:
    name: str
    corpus: Corpus
    measurement: Measurement

    @property
    def target_tokens(self) -> int:
        return self.corpus.target_tokens(self.measurement.outputs)

    @property
    def tokens_per_second(self) -> float:
        return self.target_tokens / self.measurement.seconds


@dataclass(frozen=True)
class Contest:
    beams: int
    results: dict[str, Result]  # by entry of SYSTEMS
    tuning: Tuning | None


def run_contest(corpus: Corpus, beams: int, plan: Plan) -> Contest:
    progress(f"Beams: {beams}")
    entries = {
        key: regard_system(corpus, beams, plan.threads, REGARD[key]) for key in REGARD if key in plan.systems
    }
    tuning = None
    if "ctranslate2" in plan.systems:
        tuning = tune(corpus, beams, plan.threads)
        entries["ctranslate2"] = ctranslate2_system(corpus, beams, tuning.best)
    best = compare(list(entries.values()), corpus.sources, plan.rounds)
    results = {key: Result(system.name, corpus, best[system]) for key, system in entries.items()}

    if "transformers" in plan.systems:
        system = transformers_system(corpus, beams, plan.threads)
        results["transformers"] = Result(system.name, corpus, compare([system], corpus.sources, 1)[system])
    return Contest(beams, results, tuning)
