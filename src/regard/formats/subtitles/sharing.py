"""Cutting a translation into shares of given lengths, at places where a reader would pause."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from regard.formats.wrapping import IDEOGRAPHS, is_dangling
from regard.text.content import Content, Mark, content_of

_SPACES = re.compile(r"[^\S\xa0\u202f]+")
# Not before punctuation that stands alone, as French has it.
_GAP = re.compile(rf"(?<![«„(¿¡]) (?=[«„(]|[^\s\w]*\w)|(?<![\s「『（(])(?=[{IDEOGRAPHS}「『（])")
_FIRST_LETTER = re.compile(r"\w")
_CONJUNCTION = re.compile(
    r"(?:and|but|or|because|that|which|who|when|if|und|aber|oder|weil|dass|wenn|et|mais|ou|que|qui|parce"
    r"|y|pero|porque|și|dar|care|că) "
)
# In fractions of a share's length: how far from the even place it is worth going for a break.
_AFTER_SIGN = dict.fromkeys(".!?…:;。！？：；", 0.5) | dict.fromkeys(",–—，、", 0.4)
_BEFORE_CONJUNCTION, _AFTER_DANGLING, _AFTER_NUMBER, _IN_PAIR = 0.2, -0.3, -0.2, -0.15


class _Gap(NamedTuple):
    start: int
    end: int
    merit: float


def share(content: Content, weights: Sequence[int]) -> list[Content]:
    """A share for each weight, or fewer if the words run out. Each is one line, with its pairs balanced."""
    text, marks = _flattened(content)
    gaps = list(_gaps(text, marks)) if len(weights) > 1 else []
    cuts = gaps if len(gaps) < len(weights) else list(_best(gaps, len(text), weights))
    shares: list[Content] = []
    closers = {mark.number: mark for _, mark in marks if mark.kind == "close"}
    unclosed: list[Mark] = []
    start = taken = 0
    for cut in [*cuts, _Gap(len(text), len(text) + 1, 0)]:
        items: list[str | Mark] = [*unclosed]
        while taken < len(marks):
            position, mark = marks[taken]
            if cut.end <= len(text) and position > (cut.end if mark.kind == "close" else cut.start - 1):
                break
            position = min(max(position, start), cut.start)
            items += text[start:position], mark
            unclosed = [*unclosed, mark] if mark.kind == "open" else unclosed[:-1]
            start, taken = position, taken + 1
        items += [text[start : cut.start], *(closers[mark.number] for mark in reversed(unclosed))]
        shares.append(content_of(items))
        start = cut.end
    return shares


def _flattened(content: Content) -> tuple[str, list[tuple[int, Mark]]]:
    """The words with single spaces between them, and each mark with its position."""
    pieces, marks, length = [""], [], 0
    for item in content:
        if isinstance(item, Mark):
            marks.append((length, item))
            continue
        piece = _SPACES.sub(" ", item)
        if piece := piece.lstrip() if not length or pieces[-1].endswith(" ") else piece:
            pieces.append(piece)
            length += len(piece)
    return "".join(pieces).rstrip(), marks


def _gaps(text: str, marks: list[tuple[int, Mark]]) -> Iterator[_Gap]:
    first = _FIRST_LETTER.search(text)
    depth = passed = 0
    for gap in _GAP.finditer(text, first.end() if first else len(text)):
        start, end = gap.span()
        while passed < len(marks) and marks[passed][0] < start + (marks[passed][1].kind == "close"):
            depth += 1 if marks[passed][1].kind == "open" else -1
            passed += 1
        before = text[max(start - 12, 0) : start]
        is_number = before.rstrip(".")[-1:].isdigit()  # which may be an ordinal, or have its unit after it
        merit = _AFTER_NUMBER if is_number else _AFTER_SIGN.get(before[-1], 0)
        merit += _AFTER_DANGLING * is_dangling(f" {before.lower()}") + _IN_PAIR * bool(depth)
        yield _Gap(start, end, merit + _BEFORE_CONJUNCTION * bool(_CONJUNCTION.match(text, end)))


def _best(gaps: list[_Gap], length: int, weights: Sequence[int]) -> Iterator[_Gap]:
    """One cut at a time. Each leaves enough gaps for the others, and shares out what the last left over."""
    rest = list(accumulate(reversed(weights)))[::-1]
    start = first = 0
    for index, weight in enumerate(weights[:-1]):
        size = (length - start) * weight / rest[index]
        scale = min(size, length - start - size)
        costs = []
        for candidate in range(first, len(gaps) - (len(weights) - 2 - index)):
            gap = gaps[candidate]
            costs.append((abs(gap.start - start - size) / scale - gap.merit, candidate))
            if gap.start > start + 2 * size:
                break
        _, chosen = min(costs)
        yield gaps[chosen]
        start, first = gaps[chosen].end, chosen + 1
