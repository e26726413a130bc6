"""Translating a passage, checking the result, and trying in other ways while it has faults."""

import re
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace

from regard.search import Hypothesis, Request
from regard.tasks.options import SearchOptions
from regard.tasks.wording import Checklist, Wording
from regard.text.checks import Fault, FaultKind, find_faults, without_loops
from regard.text.languages import word_space
from regard.text.sentences import has_letters, split_in_two
from regard.text.spelling import GAP
from regard.text.stand_ins import Disguise, Passage, StandIns

_GRAVITY: dict[FaultKind, int] = {
    "empty": 100,
    "slot": 8,
    "cut": 6,
    "loop": 4,
    "short": 4,
    "long": 3,
    "term": 3,
    "number": 3,
    "spelling": 1,
}
_REQUIRED = {"slot", "term", "number"}


@dataclass(frozen=True)
class Candidate:
    text: str  # with the passage's keys
    score: float
    faults: tuple[Fault, ...]
    fallbacks: tuple[str, ...] = ()

    @property
    def gravity(self) -> int:
        return sum(_GRAVITY[fault.kind] for fault in self.faults)

    def has(self, *kinds: str) -> bool:
        return any(fault.kind in kinds for fault in self.faults)


# It yields requests, is sent their hypotheses, and at last returns what it found, the best first.
Work = Generator[list[Request], list[list[Hypothesis]], list[Candidate]]


class Repairs:
    def __init__(self, wording: Wording, options: SearchOptions) -> None:
        self._wording, self._options = wording, options
        self._languages = wording.task.source, wording.task.target

    def translate(self, passage: Passage) -> Work:
        """The first request has no guide, and all later ones have. An earlier result wins a tie."""
        found = yield from self._search(passage, Disguise.LIGHT, None)
        if found[0].has("cut") and self._options.max_tokens:
            return self._completed(passage, found)  # the caller's own limit

        # Forcing a number into a translation that lacks its whole clause would only hide the loss.
        is_cut_first = found[0].has("short", "cut", "loop", "long")
        if is_cut_first:
            found = _best(found, (yield from self._in_clauses(passage)))
        if found[0].has(*_REQUIRED):
            found = _best(found, (yield from self._search(passage, Disguise.FIRM, "constraints")))
        if found[0].has("term"):
            found = _best(found, (yield from self._search(passage, Disguise.FULL, "stand-ins")))
        if found[0].has(*_REQUIRED, "short") and not is_cut_first:
            found = _best(found, (yield from self._in_clauses(passage)))
        return self._completed(passage, found)

    def _search(self, passage: Passage, disguise: Disguise, fallback: str | None) -> Work:
        stand_ins = StandIns(passage, disguise, self._languages[1])
        (hypotheses,) = yield [self._request(passage, stand_ins, guided=fallback is not None)]
        found = self._judged(passage, stand_ins, hypotheses)
        return [replace(candidate, fallbacks=(fallback,)) for candidate in found] if fallback else found

    def _in_clauses(self, passage: Passage) -> Work:
        parts = [passage.part(*span) for span in split_in_two(passage.text)]
        if len(parts) < 2 or not all(has_letters(part.text) for part in parts):
            return []
        shown = [StandIns(part, Disguise.FIRM, self._languages[1]) for part in parts]
        answers = yield [self._request(*pair, guided=True) for pair in zip(parts, shown, strict=True)]
        found = [self._judged(*each)[:1] for each in zip(parts, shown, answers, strict=True)]
        if not all(found) or any(best.has("empty", "cut") for (best,) in found):
            return []
        (first,), (second,) = found
        # The model ends a clause as if it were a sentence.
        ending = parts[0].text[-1]
        opening = first.text.rstrip(" .,;:，。") + ending if ending in ",;:" else first.text
        text = opening + word_space(self._languages[1]) + second.text
        return [self._checked(passage, text, first.score + second.score, (), "clauses")]

    def _request(self, passage: Passage, stand_ins: StandIns, *, guided: bool) -> Request:
        request = self._wording.request(stand_ins.source, self._options.max_tokens)
        if not guided:
            return request
        return replace(request, guide=Checklist(self._wording, stand_ins.requirements(), _known(passage)))

    def _judged(self, passage: Passage, stand_ins: StandIns, hypotheses: list[Hypothesis]) -> list[Candidate]:
        found: list[Candidate] = []
        for candidate in self._candidates(passage, stand_ins, hypotheses):
            found.append(candidate)
            if sum(not each.faults for each in found) == self._options.n_best:
                break
        return _best(found)

    def _candidates(
        self, passage: Passage, stand_ins: StandIns, hypotheses: list[Hypothesis]
    ) -> Iterator[Candidate]:
        looping = []
        for rank, (tokens, score, complete) in enumerate((h.tokens, h.score, h.complete) for h in hypotheses):
            text = stand_ins.read(self._wording.text(tokens, _known(passage)))
            cut = Fault("cut", f"the translation was cut at {len(tokens)} tokens, and may repeat itself")
            candidate = self._checked(
                passage, text, score, () if complete else (cut,), "hypothesis" * bool(rank)
            )
            yield candidate
            if candidate.has("loop") and complete:
                looping.append(candidate)
        for candidate in looping:
            yield self._checked(
                passage, without_loops(passage.text, candidate.text), candidate.score, (), "trimmed"
            )

    def _checked(
        self, passage: Passage, text: str, score: float, faults: tuple[Fault, ...], fallback: str
    ) -> Candidate:
        if GAP in text:
            text = re.sub(f" {GAP}+(?= )|{GAP}", "", text).strip()
            faults += (
                Fault("spelling", "the model could not spell part of the translation, so that is missing"),
            )
        if text:
            faults += (
                *passage.faults(text, self._languages[1]),
                *find_faults(passage.text, text, self._languages),
            )
        else:
            text, faults = passage.text, (Fault("empty", "the model gave nothing, so the source is kept"),)
        return Candidate(text, score, faults, (fallback,) if fallback else ())

    def _completed(self, passage: Passage, found: list[Candidate]) -> list[Candidate]:
        completed = []
        for candidate in found[: self._options.n_best]:
            text, fallbacks = candidate.text, candidate.fallbacks
            if candidate.has("slot"):
                text, fallbacks = passage.with_every_slot(text), (*fallbacks, "inserted")
            completed.append(replace(candidate, text=passage.spaced_as_source(text), fallbacks=fallbacks))
        return completed


def _best(*found: Sequence[Candidate]) -> list[Candidate]:
    return sorted(
        (candidate for each in found for candidate in each), key=lambda candidate: candidate.gravity
    )


def _known(passage: Passage) -> list[str]:
    """Texts whose words the model may be trying to write."""
    return [term.target for term in passage.terms if term.target]
