"""Scoring translations against references, with sacreBLEU's own figures and signatures."""

import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING

from regard.errors import RegardError
from regard.files import StrPath, open_input
from regard.text.decoding import read_lines

if TYPE_CHECKING:
    from sacrebleu.metrics.base import Metric

METRICS = ("bleu", "chrf")


@dataclass(frozen=True)
class Score:
    name: str  # one of METRICS
    value: float  # from 0 to 100
    signature: str  # the settings, to quote with the value


@dataclass(frozen=True)
class _Corpus:
    name: str
    lines: Sequence[str]


def score(
    hypotheses: Sequence[str],
    references: Sequence[Sequence[str]],
    metrics: Sequence[str] = METRICS,
    language: str | None = None,
) -> list[Score]:
    """Score translations into `language`. Each of `references` has a line for every hypothesis."""
    if isinstance(hypotheses, str) or any(isinstance(lines, str) for lines in references):
        raise RegardError("expected lists of lines, found a string; call score(hypotheses, [references])")
    named = [_Corpus(f"reference {number}", lines) for number, lines in enumerate(references, 1)]
    return _score(_Corpus("the translation", hypotheses), named, _scorers(metrics, language))


def score_files(
    hypotheses: StrPath | None,
    references: Sequence[StrPath],
    metrics: Sequence[str] = METRICS,
    language: str | None = None,
) -> list[Score]:
    """Score a file of translations, or standard input if it is None, against files of references."""
    # Mistakes in the arguments should show before we wait for a pipe.
    scorers = _scorers(metrics, language)
    named = [_read(path) for path in references]
    return _score(_read(hypotheses), named, scorers)


def _read(path: StrPath | None) -> _Corpus:
    name = "standard input" if path is None else os.fspath(path)
    with nullcontext(sys.stdin.buffer) if path is None else open_input(path) as stream:
        return _Corpus(name, [line.text for window in read_lines(stream, name) for line in window])


def _scorers(metrics: Sequence[str], language: str | None) -> dict[str, "Metric"]:
    # Imported late: they would add to the start-up of every other command.
    from sacrebleu.metrics.bleu import BLEU
    from sacrebleu.metrics.chrf import CHRF

    from regard.spec import normalize_language

    code = "" if language is None else normalize_language(language)
    scorers: dict[str, Metric] = {}
    for name in map(str.lower, metrics):
        if name not in METRICS:
            raise RegardError(f"unknown metric {name!r}; choose from {', '.join(METRICS)}")
        try:
            scorers[name] = BLEU(trg_lang=code) if name == "bleu" else CHRF()
        except RuntimeError as error:
            raise RegardError(
                f"BLEU for {code!r} needs a word splitter; run `pip install 'sacrebleu[{code}]'`, "
                "or use `--metric chrf`"
            ) from error
    return scorers


def _score(hypotheses: _Corpus, references: list[_Corpus], scorers: dict[str, "Metric"]) -> list[Score]:
    if not references:
        raise RegardError("there is nothing to score against; give at least one reference")
    system, *truths = _align([hypotheses, *references])
    return [
        Score(name, scorer.corpus_score(system, truths).score, str(scorer.get_signature()))
        for name, scorer in scorers.items()
    ]


def _align(corpora: list[_Corpus]) -> list[list[str]]:
    """The lines of each corpus, equally many: only blank lines at the very end may be surplus."""
    texts = [[line.rstrip() for line in corpus.lines] for corpus in corpora]
    for corpus, lines in zip(corpora, texts, strict=True):
        if not any(lines):
            raise RegardError(f"{corpus.name} is empty; give it one sentence per line")
    shortest = min(corpora, key=lambda corpus: len(corpus.lines))
    count = len(shortest.lines)
    for corpus, lines in zip(corpora, texts, strict=True):
        if any(lines[count:]):
            raise RegardError(
                f"{corpus.name} has {len(lines):,} lines but {shortest.name} has {count:,}; "
                + _remedy(corpus, shortest)
            )
    return [lines[:count] for lines in texts]


def _remedy(longer: _Corpus, shorter: _Corpus) -> str:
    """Name a blank line that the other side lacks, if there are enough of those to explain the surplus."""
    lengths = [len(line.strip()) for line in longer.lines]
    others = [len(line.strip()) for line in shorter.lines]
    while not lengths[-1]:
        lengths.pop()
    surplus = len(lengths) - len(others)
    strays: list[int] = []
    for index, length in enumerate(lengths):
        partner = index - len(strays)
        if not length and (partner >= len(others) or others[partner]):
            strays.append(index + 1)
    if len(strays) == surplus:
        return f"line {strays[0]} of {longer.name} is blank and probably stray: remove it"
    return "they must match line by line (`regard translate --lines` keeps them so)"
