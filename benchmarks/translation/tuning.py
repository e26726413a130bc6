"""Finding CTranslate2's fastest settings on this machine, one choice at a time.

CT2_CPU_ALLOCATOR_CACHE_MB and huge pages for malloc are left out: neither gained speed on Zen 3.
"""

import platform
import statistics
from contextlib import suppress
from dataclasses import dataclass, replace
from subprocess import TimeoutExpired

from harness.commands import progress
from harness.machine import cpu_name
from harness.timing import Measurement, measure
from translation.corpus import Corpus
from translation.systems import CTranslate2Settings, ctranslate2_system


class Trials:
    """Each setting's best run on one sample."""

    def __init__(self, sample: Corpus, beams: int) -> None:
        self.sample, self._beams = sample, beams
        self.runs: dict[CTranslate2Settings, Measurement] = {}
        self.abandoned: list[CTranslate2Settings] = []

    def run(self, *candidates: CTranslate2Settings) -> CTranslate2Settings:
        """Time the candidates, and return the fastest setting so far."""
        for settings in candidates:
            progress(f"  trying {settings}")
            runs = [self.runs[settings]] if settings in self.runs else []
            with suppress(TimeoutExpired):
                system = ctranslate2_system(self.sample, self._beams, settings)
                runs.append(measure(system, self.sample.sources, self._patience()))
            if runs:
                self.runs[settings] = min(runs, key=lambda run: run.seconds)
            else:
                self.abandoned.append(settings)
        return self.ranking()[0]

    def ranking(self) -> list[CTranslate2Settings]:
        return sorted(self.runs, key=lambda settings: self.runs[settings].seconds)

    def _patience(self) -> float | None:
        """Seconds after which a trial cannot win. MKL can be seven times as slow on an AMD processor."""
        return min((5 + 2.5 * run.seconds for run in self.runs.values()), default=None)


@dataclass(frozen=True)
class Tuning:
    best: CTranslate2Settings
    on_median_lengths: Trials
    on_all_lengths: Trials


def tune(corpus: Corpus, beams: int, threads: int) -> Tuning:
    sizes = (16, 32, 64, 128) if beams == 1 else (8, 16, 32, 64)
    # Every thread gets a full batch of the largest size, and lines of one length keep the threads level.
    count = threads * max(sizes)
    median = Trials(corpus.sample(count, run=count), beams)

    best = CTranslate2Settings(
        inter_threads=threads, intra_threads=1, batch_size=32, mkl="Intel" in cpu_name()
    )
    median.run(best)
    if platform.machine() == "x86_64":
        best = median.run(replace(best, mkl=not best.mkl))
    if best.mkl:
        best = median.run(replace(best, packed=False))
    if threads > 1:
        best = median.run(replace(best, inter_threads=1, intra_threads=threads))
    median.run(*(replace(best, batch_size=size) for size in sizes if size != best.batch_size))
    best = median.run(*median.ranking()[:2])  # again, in case a slow spell decided between them

    # Batches by tokens differ from batches by sentences only where lengths differ.
    mixed = Trials(corpus.sample(count, run=best.batch_size // 4), beams)
    tokens = round(best.batch_size * statistics.mean(corpus.source_lengths()))
    return Tuning(mixed.run(best, replace(best, batch_size=tokens, batch_unit="tokens")), median, mixed)
