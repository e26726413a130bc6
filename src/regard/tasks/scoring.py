"""Scoring translations against references, with sacreBLEU's own figures and signatures."""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from regard.errors import RegardError
from regard.files import StrPath, open_input
from regard.text.decoding import read_lines
from regard.text.parallel import Side, require_equal_counts

if TYPE_CHECKING:
    from sacrebleu.metrics.base import Metric
    from sacrebleu.significance import Result

METRICS = ("bleu", "chrf")
SIGNIFICANCE_LEVEL = 0.05
MAX_COMPARED_LINES = 20_000  # sacreBLEU holds all resamples at once, which takes 80 kB a line
# Resampling a handful of lines shows too little variation. Five can all favour one system by chance,
# with p = 2 / 2**5, which is above the level.
_FEWEST_DIFFERING = 6


@dataclass(frozen=True)
class Score:
    name: str  # one of METRICS
    value: float  # from 0 to 100
    signature: str  # the settings, to quote with the value


@dataclass(frozen=True)
class Comparison(Score):
    """A system's score beside another's, by the paired bootstrap (Koehn, 2004)."""

    other: float  # the other system's value
    p_value: float  # the chance of so large a difference between systems that are equally good
    significant: bool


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
    return _score(_given("the translation", hypotheses), _numbered(references), _scorers(metrics, language))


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


def compare(
    hypotheses: Sequence[str],
    other: Sequence[str],
    references: Sequence[Sequence[str]],
    metrics: Sequence[str] = METRICS,
    language: str | None = None,
) -> list[Comparison]:
    """Score two systems' translations of the same lines, and test whether they really differ."""
    systems = _given("the translation", hypotheses), _given("the other translation", other)
    return _compare(*systems, _numbered(references), _scorers(metrics, language))


def compare_files(
    hypotheses: StrPath | None,
    other: StrPath,
    references: Sequence[StrPath],
    metrics: Sequence[str] = METRICS,
    language: str | None = None,
) -> list[Comparison]:
    """`compare`, on files. `hypotheses` is None for standard input."""
    scorers = _scorers(metrics, language)
    baseline, *named = [_read(path) for path in (other, *references)]
    return _compare(_read(hypotheses), baseline, named, scorers)


def _given(name: str, lines: Sequence[str]) -> _Corpus:
    if isinstance(lines, str):
        raise RegardError(f"{name}: expected a list of lines, found a string; references are a list of lists")
    return _Corpus(name, lines)


def _numbered(references: Sequence[Sequence[str]]) -> list[_Corpus]:
    return [_given(f"reference {number}", lines) for number, lines in enumerate(references, 1)]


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
    system, *truths = _align([hypotheses], references)
    return [
        Score(name, scorer.corpus_score(system, truths).score, str(scorer.get_signature()))
        for name, scorer in scorers.items()
    ]


def _compare(
    hypotheses: _Corpus, other: _Corpus, references: list[_Corpus], scorers: dict[str, "Metric"]
) -> list[Comparison]:
    from sacrebleu.significance import PairedTest

    system, baseline, *truths = _align([hypotheses, other], references)
    if len(system) > MAX_COMPARED_LINES:
        raise RegardError(
            f"{hypotheses.name} has {len(system):,} lines, and the bootstrap takes at most "
            f"{MAX_COMPARED_LINES:,}; compare the systems on a sample"
        )
    if not re.fullmatch("[0-9]{1,100}|none", seed := os.environ.get("SACREBLEU_SEED", "0"), re.IGNORECASE):
        raise RegardError(f"SACREBLEU_SEED is {seed!r}; set it to a whole number, or unset it")
    differing = sum(ours.split() != theirs.split() for ours, theirs in zip(system, baseline, strict=True))
    signatures, results = PairedTest([("other", baseline), ("system", system)], scorers, truths, "bs")()
    comparisons = []
    for name, (title, signature) in zip(scorers, signatures.items(), strict=True):
        theirs, ours = cast("list[Result]", results[title])
        assert ours.p_value is not None
        # sacreBLEU counts the resamples that differ by more than the systems do, so that a system
        # compared with itself would get the smallest p there is.
        p_value = 1.0 if ours.score == theirs.score else ours.p_value
        significant = p_value < SIGNIFICANCE_LEVEL and differing >= _FEWEST_DIFFERING
        comparisons.append(Comparison(name, ours.score, str(signature), theirs.score, p_value, significant))
    return comparisons


def _align(systems: list[_Corpus], references: list[_Corpus]) -> list[list[str]]:
    """The lines of each corpus, equally many: only blank lines at the very end may be surplus."""
    if not references:
        raise RegardError("there is nothing to score against; give at least one reference")
    corpora = [*systems, *references]
    sides = [Side(corpus.name, [len(line.strip()) for line in corpus.lines]) for corpus in corpora]
    for side in sides:
        if not any(side.lengths):
            raise RegardError(f"{side.name} is empty; give it one sentence per line")
    shortest = min(sides, key=lambda side: len(side.lengths))
    for side in sides:
        require_equal_counts(side, shortest, advice=" (`regard translate --lines` keeps them so)")
    return [[line.rstrip() for line in corpus.lines[: len(shortest.lengths)]] for corpus in corpora]
