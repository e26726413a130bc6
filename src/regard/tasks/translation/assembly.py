"""Putting the translations of a content's pieces together, with its marks and slots."""

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, product

from regard.tasks.results import Alternative, Translated, Translation
from regard.tasks.translation.alignment import Aligner, Alignment
from regard.tasks.translation.counts import with_count_of_one
from regard.tasks.translation.repairs import Candidate
from regard.tasks.translation.requests import about
from regard.tasks.translation.tags import place
from regard.text.content import Content, Mark, content_of, spelled
from regard.text.protection import Placed, Protected, unmarked, written
from regard.text.sentences import Span
from regard.text.stand_ins import Disguise, Passage, StandIns


@dataclass
class Piece:
    start: int
    end: int
    passage: Passage
    inner: range  # which of the content's marks lie among its words
    marks: list[Placed]  # those, with offsets in the passage
    found: Sequence[Candidate] = ()  # the best first
    placed: Sequence[list[Placed]] = ()  # the marks in each of those


def pieces_of(whole: Protected, spans: Sequence[Span], language: str | None) -> list[Piece]:
    """A mark at a piece's edge stays there, unless its partner is inside."""
    offsets = [offset for offset, _ in whole.marks]
    places = {(mark.kind, mark.number): index for index, (_, mark) in enumerate(whole.marks)}
    pieces = []
    for start, end in spans:
        inside = [*range(bisect_right(offsets, start), bisect_left(offsets, end))]
        pairs = [whole.marks[index][1].number for index in inside if whole.marks[index][1].kind != "point"]
        partners = (places[kind, number] for number in pairs for kind in ("open", "close"))
        inside += [index for index in partners if start <= offsets[index] <= end]
        first = min(inside, default=bisect_right(offsets, start))
        inner = range(first, max(inside, default=first - 1) + 1)
        marks = [(offset - start, mark) for offset, mark in whole.marks[inner.start : inner.stop]]
        passage = with_count_of_one(Passage.of(whole, start, end), language)
        pieces.append(Piece(start, end, passage, inner, marks))
    return pieces


def place_marks(pieces: Sequence[Piece], aligner: Aligner, language: str | None) -> None:
    """Set `placed` in each piece. The aligner sees stand-ins, as the model did."""
    jobs = []
    for piece in pieces:
        piece.placed = [[] for _ in piece.found]
        if piece.marks:
            shown = StandIns(piece.passage, Disguise.LIGHT, language).shown
            source = shown(piece.passage.text)
            jobs += [
                (piece, into, source, shown(c.text))
                for into, c in zip(piece.placed, piece.found, strict=True)
            ]
    if not jobs:
        return
    alignments = aligner.align([(source[0], target[0]) for _, _, source, target in jobs])
    for (piece, into, (_, theirs), (_, ours)), alignment in zip(jobs, alignments, strict=True):
        placed = _place(alignment, [(theirs[offset], mark) for offset, mark in piece.marks])
        into += [(_nearest(ours, offset), mark) for offset, mark in placed]


def assemble(whole: Protected, pieces: Sequence[Piece], n_best: int, space: str) -> Translated:
    """`space` goes between sentences that had none."""
    # Each choice holds its earlier one, and joining at the end keeps this linear.
    choices: list[_Choice] = [(0, 0.0, None, ())]
    position = done = 0
    for piece in pieces:
        gap = [
            *written(
                whole.text, whole.slots, whole.marks[done : piece.inner.start], range(position, piece.start)
            )
        ]
        if position == piece.start > 0:
            gap.insert(sum(1 for item in gap if isinstance(item, Mark) and item.kind == "close"), space)
        longer = (
            (earlier[0] + worse, earlier[1] + score, earlier, (*gap, *content))
            for earlier, (worse, score, content) in product(choices, _versions(piece))
        )
        choices = heapq.nsmallest(n_best, longer, key=lambda choice: (choice[0], -choice[1]))
        position, done = piece.end, piece.inner.stop
    rest = [*written(whole.text, whole.slots, whole.marks[done:], range(position, len(whole.text)))]
    contents = [unmarked(chain(*_parts(choice), rest)) for choice in choices]
    alternatives = [
        Alternative(spelled(content), choice[1]) for content, choice in zip(contents, choices, strict=True)
    ]
    warnings = [
        about(p.passage.spelled(), fault.message)
        for p in pieces
        for fault in p.found[0].faults
        if fault.message
    ]
    warnings += [about(text, "the model cannot read this, so it is copied") for text in whole.foreign]
    return Translated(
        contents[0],
        Translation(alternatives[0].text, alternatives[0].score, warnings, alternatives),
        tuple(dict.fromkeys(fallback for piece in pieces for fallback in piece.found[0].fallbacks)),
        tuple((_source(whole, piece), spelled(next(_versions(piece))[2])) for piece in pieces),
    )


# How many of its pieces are worse than they might be, its score, the earlier choice and the last part.
_Choice = tuple[int, float, "_Choice | None", Content]


def _parts(choice: _Choice | None) -> list[Content]:
    parts = []
    while choice:
        _, _, choice, part = choice
        parts.append(part)
    return parts[::-1]


def _source(whole: Protected, piece: Piece) -> str:
    marks = whole.marks[piece.inner.start : piece.inner.stop]
    return spelled((*written(whole.text, whole.slots, marks, range(piece.start, piece.end)),))


def _versions(piece: Piece) -> Iterator[tuple[bool, float, Content]]:
    slots, best = piece.passage.slots, piece.found[0]
    for candidate, marks in zip(piece.found, piece.placed, strict=True):
        text = candidate.text
        filled = {text.index(key): slot for key, slot in slots.items()}
        is_worse = candidate.gravity > best.gravity or candidate.score > best.score
        yield is_worse, candidate.score, content_of(written(text, filled, marks, range(len(text))))


def _place(alignment: Alignment, marks: list[Placed]) -> list[Placed]:
    """A pair that spans sentences is closed at the sentence's edge while it is placed."""
    kinds = {(mark.kind, mark.number) for _, mark in marks}
    earlier = [m for _, m in marks if m.kind == "close" and ("open", m.number) not in kinds]
    later = [m for _, m in marks if m.kind == "open" and ("close", m.number) not in kinds]
    before = [(0, Mark("open", mark.number, "")) for mark in reversed(earlier)]
    after = [(len(alignment.source), Mark("close", mark.number, "")) for mark in reversed(later)]
    placed = [(at, m) for at, m in place(alignment, [*before, *marks, *after]) if (m.kind, m.number) in kinds]
    if [mark for _, mark in placed if mark in earlier or mark in later] == [*earlier, *later]:
        return placed
    # Two such pairs cannot change places, so all keep their order and share the places that were found.
    return [(offset, mark) for (offset, _), (_, mark) in zip(placed, marks, strict=True)]


def _nearest(offsets: list[int], offset: int) -> int:
    index = bisect_left(offsets, offset)
    return index - (index > 0 and offset - offsets[index - 1] < offsets[index] - offset)
