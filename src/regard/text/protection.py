"""Taking out of a content all that a model must not see, or could not give back."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from regard.text.alphabet import Alphabet
from regard.text.content import Content, Mark, content_of, spelled, words_of
from regard.text.glossary import Glossary, Term
from regard.text.patterns import Kind, Stretch, comes_in_turn, find_quoted, find_stretches

SLOT, BREAK = "\N{OBJECT REPLACEMENT CHARACTER}", "\x1e"  # no sentence runs across the second
Placed = tuple[int, Mark]  # with its offset in a text

_SOFT = ("code", "name")
_LONGEST_HINT = 60
# What may lie between two stretches that then move as one: "%d/%d", "{first} {last}".
_JOINT = re.compile(r"[ \xa0]?|[/:.\-–×x_=@#+|]")
_TAG_NAME = re.compile(r"</?([^\s/>]+)")


@dataclass(frozen=True, slots=True)
class Slot:
    content: Content
    kind: Kind
    hint: str | None = None  # how the model may be shown it, if it reads as a word

    @property
    def in_turn(self) -> bool:
        """Whether it must keep its order with others of its kind, as half of a pair of tags must."""
        return comes_in_turn(spelled(self.content)) or _TAG_NAME.search(words_of(self.content)) is not None


@dataclass(frozen=True)
class Protected:
    text: str  # with one character for each slot
    slots: dict[int, Slot]  # by offset
    marks: list[Placed]  # pairs and points, in writing order. Tags in the text have numbers below zero
    terms: list[Term]  # those that have a translation
    foreign: list[str]  # the slots that hold text in a script which the model cannot read

    def terms_between(self, start: int, end: int) -> tuple[Term, ...]:
        """Those that start there, with offsets from `start`."""
        first, last = (bisect_left(self.terms, (offset,)) for offset in (start, end))
        return tuple(Term(s - start, min(e, end) - start, target) for s, e, target in self.terms[first:last])


def unmarked(items: Iterable[str | Mark]) -> Content:
    """With tags that were found in the text as text again."""
    return content_of(item.source if isinstance(item, Mark) and item.number < 0 else item for item in items)


class Protector:
    def __init__(self, alphabet: Alphabet, glossary: Glossary | None, patterns: Sequence[str]) -> None:
        self._alphabet, self._glossary = alphabet, glossary
        self._patterns = [re.compile(pattern) for pattern in patterns]

    def protect(self, content: Content) -> Protected:
        text, atoms, marks = _flattened(content)
        stretches, terms = self._find(text)
        stretches, marks, tags = _pair_tags(text, stretches, marks)
        stretches = _joined(text, stretches, [offset for offset, _ in marks])

        parts: list[str] = []
        slots: dict[int, Slot] = {}
        moves = _Moves()
        position = 0
        for start, end, kind in sorted([*stretches, *tags]):
            parts.append(text[position:start])
            position = end
            if kind == "tag":
                moves.add(start, end, 0)
                continue
            parts.append(BREAK if kind == "break" else SLOT)
            held = content_of(atoms.get(i, text[i]) for i in range(start, end))
            hint = self._alphabet.unaccented(text[start:end]) if kind in ("name", "literal") else None
            slots[moves.add(start, end, 1)] = Slot(held, kind, hint if end - start <= _LONGEST_HINT else None)
        marks = _absorb_pairs([(moves.moved(offset), mark) for offset, mark in marks], slots)
        terms = [Term(moves.moved(start), moves.moved(end), target) for start, end, target in terms]
        held_texts = [words_of(slot.content) for slot in slots.values() if slot.kind in ("code", "value")]
        foreign = self._alphabet.foreign(text, held_texts)
        return Protected("".join([*parts, text[position:]]), slots, marks, terms, foreign)

    def _find(self, text: str) -> tuple[list[Stretch], list[Term]]:
        own = (match.span() for pattern in self._patterns for match in pattern.finditer(text) if match[0])
        found = [Stretch(start, end, "value") for start, end in own]
        found += find_stretches(text)
        found += find_quoted(text)
        found += (Stretch(*match.span(), "value") for match in re.finditer(SLOT, text))
        found += self._alphabet.find_foreign(text)
        stretches = _united(found)
        if self._glossary is None:
            return stretches, []

        # A term outranks a guess that lies within it, and gives way to any other stretch.
        starts, ends = [s.start for s in stretches], [s.end for s in stretches]
        terms: list[Term] = []
        outranked: set[Stretch] = set()
        for term in self._glossary.find(text):
            met = stretches[bisect_right(ends, term.start) : bisect_left(starts, term.end)]
            if all(s.kind in (*_SOFT, "symbol") and term.start <= s.start and s.end <= term.end for s in met):
                terms.append(term)
                outranked.update(met)
        kept = [Stretch(term.start, term.end, "literal") for term in terms if term.target is None]
        return sorted({*stretches, *kept} - (outranked - {*kept})), [term for term in terms if term.target]


class _Moves:
    """Where offsets go when stretches shrink. One inside a stretch goes to its nearer edge."""

    def __init__(self) -> None:
        self._starts, self._ends, self._new = [-1], [0], [(0, 0)]

    def add(self, start: int, end: int, size: int) -> int:
        new = self._new[-1][1] + start - self._ends[-1]
        self._starts.append(start)
        self._ends.append(end)
        self._new.append((new, new + size))
        return new

    def moved(self, offset: int) -> int:
        index = bisect_left(self._starts, offset) - 1
        start, end, new = self._starts[index], self._ends[index], self._new[index]
        return new[1] + offset - end if offset >= end else new[2 * offset > start + end]


def _flattened(content: Content) -> tuple[str, dict[int, Mark], list[Placed]]:
    parts, atoms, marks, offset = [], {}, [], 0
    for item in content:
        if isinstance(item, Mark) and item.kind != "atom":
            marks.append((offset, item))
            continue
        if isinstance(item, Mark):
            atoms[offset] = item
        parts.append(item if isinstance(item, str) else SLOT)
        offset += len(parts[-1])
    return "".join(parts), atoms, marks


def _united(stretches: list[Stretch]) -> list[Stretch]:
    """Those that overlap become one. Of two that are alike, the earlier in the list gives the kind."""
    united: list[Stretch] = []
    for stretch in sorted(stretches, key=lambda stretch: (stretch.start, -stretch.end)):
        if not united or united[-1].end <= stretch.start:
            united.append(stretch)
        elif united[-1].end < stretch.end:
            united[-1] = Stretch(united[-1].start, stretch.end, "value")
    return united


def _pair_tags(
    text: str, stretches: list[Stretch], marks: list[Placed]
) -> tuple[list[Stretch], list[Placed], list[Stretch]]:
    """Make marks of the tags that nest with all others. Gives the other stretches, all marks, those tags."""
    # A mark can hold no atom, and may move past a placeholder that has to keep its turn.
    tags = [s for s in stretches if s.kind == "tag"]
    tags = [s for s in tags if SLOT not in (tag := text[s.start : s.end]) and not comes_in_turn(tag)]
    events: list[tuple[int, Mark | Stretch]] = [*marks, *((tag.start, tag) for tag in tags)]
    events.sort(key=lambda event: event[0])
    paired: dict[Stretch, Mark] = {}
    opened: list[Mark | Stretch] = []
    numbers = count(-1, -1)
    for _, event in events:
        if isinstance(event, Stretch):
            tag, last = text[event.start : event.end], opened[-1] if opened else None
            if isinstance(last, Stretch) and _closes(tag, first := text[last.start : last.end]):
                number = next(numbers)
                paired[last], paired[event] = Mark("open", number, first), Mark("close", number, tag)
                opened.pop()
            elif not tag.startswith(("</", "]", "<img")) and not tag.endswith("/>"):
                opened.append(event)
        elif event.kind == "open":
            opened.append(event)
        elif event.kind == "close":
            while isinstance(opened.pop(), Stretch):
                pass
    others = [s._replace(kind="value") if s.kind == "tag" else s for s in stretches if s not in paired]
    marks = [
        (at, e if isinstance(e, Mark) else paired[e])
        for at, e in events
        if isinstance(e, Mark) or e in paired
    ]
    return others, marks, list(paired)


def _closes(tag: str, first: str) -> bool:
    if tag.startswith("</") and (name := _TAG_NAME.match(first)):
        return tag[2:-1].strip().lower() == name[1].lower()
    return (first, tag[:2]) in (("[", "]("), ("**", "**"))


def _joined(text: str, stretches: list[Stretch], marked: list[int]) -> list[Stretch]:
    """Models lose their way in a run of stand-ins."""
    joined: list[Stretch] = []
    for stretch in stretches:
        last = joined[-1] if joined else None
        if (
            last
            and _JOINT.fullmatch(text, last.end, stretch.start)
            and "break" not in (kinds := {last.kind, stretch.kind})
            and (last.end == stretch.start or not kinds & {"name", "literal"})
            and bisect_left(marked, last.end) == bisect_right(marked, stretch.start)
        ):
            kind: Kind = "symbol" if kinds == {"symbol"} else "address" if "address" in kinds else "value"
            joined[-1] = Stretch(last.start, stretch.end, kind)
        else:
            joined.append(stretch)
    return joined


def _absorb_pairs(marks: list[Placed], slots: dict[int, Slot]) -> list[Placed]:
    """A pair around just one slot becomes part of it, and so needs no alignment."""
    kept: list[Placed] = []
    for offset, mark in marks:
        slot = slots.get(offset - 1)
        if slot and mark.kind == "close" and kept[-1][0] == offset - 1 and kept[-1][1].kind == "open":
            slots[offset - 1] = Slot((kept.pop()[1], *slot.content, mark), slot.kind, slot.hint)
        else:
            kept.append((offset, mark))
    return kept


def written(text: str, slots: dict[int, Slot], marks: Iterable[Placed], span: range) -> Iterator[str | Mark]:
    """That part of a text, with its slots filled and the marks at their offsets."""

    def filled(start: int, end: int) -> Iterator[str | Mark]:
        for offset in filter(slots.__contains__, range(start, end) if slots else ()):
            yield from (text[start:offset], *slots[offset].content)
            start = offset + 1
        yield text[start:end]

    position = span.start
    for offset, mark in marks:
        yield from (*filled(position, offset), mark)
        position = offset
    yield from filled(position, span.stop)
