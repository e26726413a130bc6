"""The lines to translate, and how translations of them are counted and scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from harness.commands import BenchmarkError
from regard.files import open_input
from regard.spec import Checkpoint, TranslationTask
from regard.tasks.scoring import Score, score
from regard.text.decoding import read_lines


@dataclass(frozen=True)
class Corpus:
    checkpoint: Checkpoint
    task: TranslationTask
    sources: list[str]
    references: list[str]

    def source_lengths(self) -> list[int]:
        """The tokens that the encoder sees, with the task's prefix and the end token."""
        return [len(self.checkpoint.tokenizer.encode(self.task.prefix + line)) for line in self.sources]

    def target_tokens(self, translations: Sequence[str]) -> int:
        """Counted from the text, with the end token, so that every system is counted alike."""
        return sum(len(self.checkpoint.tokenizer.encode(line)) for line in translations)

    def bleu(self, translations: Sequence[str]) -> Score:
        return score(translations, [self.references], ["bleu"], self.task.target)[0]

    def sample(self, count: int, run: int) -> Self:
        """About `count` lines, in runs of `run` neighbours by length, spread from short to long.

        A batch of neighbours has as little padding as it has among all the lines; a random one has more.
        """
        if count >= len(self.sources):
            return self
        lengths = self.source_lengths()
        order = sorted(range(len(lengths)), key=lengths.__getitem__)
        run = min(run, count)
        stride = len(order) // (count // run)
        starts = [part * stride + (stride - run) // 2 for part in range(count // run)]
        chosen = sorted(index for start in starts for index in order[start : start + run])
        return replace(
            self,
            sources=[self.sources[index] for index in chosen],
            references=[self.references[index] for index in chosen],
        )


def read_pairs(source: Path, reference: Path, count: int) -> tuple[list[str], list[str]]:
    """The first `count` lines that are not blank, and their references."""
    sources, references = _read(source), _read(reference)
    if len(sources) != len(references):
        raise BenchmarkError(f"{source} has {len(sources):,} lines but {reference} has {len(references):,}")
    chosen = [index for index, line in enumerate(sources) if line.strip()][:count]
    if not chosen:
        raise BenchmarkError(f"{source} is empty; give it one sentence per line")
    return [sources[index] for index in chosen], [references[index] for index in chosen]


def _read(path: Path) -> list[str]:
    with open_input(path) as stream:
        return [line.text for window in read_lines(stream, str(path)) for line in window]
