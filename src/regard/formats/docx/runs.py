"""The formatting of runs. A paragraph's commonest goes without saying, and each other one becomes a pair."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from regard.formats import xml
from regard.formats.markup.pieces import Piece
from regard.formats.markup.rewriting import Item
from regard.formats.splicing import Edit, spliced

# Word starts a new run for these, though nothing looks different.
_INVISIBLE = ("lang", "noProof", "webHidden", "bCs", "iCs", "szCs")
_AFTER_LANGUAGE = ("eastAsianLayout", "specVanish", "oMath", "rPrChange")
_CODE_STYLE = re.compile(
    r"(?:Source|HTML|Inline)?Code(?:Char|Block)?|Verbatim(?:Char)?|(?:HTML)?Preformatted(?:Text)?"
)


class Style(NamedTuple):
    looks: tuple[str, ...]  # equal for runs that look the same
    opening: str  # a run's start tag and properties, as written
    translated: str  # the same, naming the translation's language
    prefix: str
    name: str  # for people
    is_code: bool

    @property
    def closing(self) -> str:
        return f"</{self.prefix}r>"

    def run_of(self, words: str) -> str:
        tag = f"{self.prefix}t"
        return f'{self.translated}<{tag} xml:space="preserve">{xml.escaped(words)}</{tag}>{self.closing}'


def value_of(element: xml.Element | None, name: str = "val") -> str:
    return element.attributes.get(element.prefix + name, "") if element else ""


def is_code(style: xml.Element | None) -> bool:
    return bool(_CODE_STYLE.fullmatch(value_of(style)))


def style_of(text: str, run: xml.Element, language: str | None) -> Style:
    tag, prefix = text[run.start : run.inner_start], run.prefix
    group = run.find("rPr")
    properties = group.elements() if group else []
    visible = [p for p in properties if p.name not in _INVISIBLE and set(p.attributes) != {f"{prefix}hint"}]
    opening = translated = tag + (text[group.start : group.end] if group else "")
    if language and prefix:
        # Or else the spelling checker would underline every word.
        kept = [p for p in properties if p.name != "lang"]
        place = sum(p.namespace == run.namespace and p.name not in _AFTER_LANGUAGE for p in kept)
        written = [text[p.start : p.end] for p in kept]
        written.insert(place, f"<{prefix}lang {prefix}val={xml.quoted(language)}/>")
        if group:
            edit = xml.set_inside(group, "".join(written))
            inside = Edit(edit.start - group.start, edit.end - group.start, edit.text)
            translated = tag + spliced(text[group.start : group.end], [inside])
        else:
            translated = f"{tag}<{prefix}rPr>{written[0]}</{prefix}rPr>"
    looks = tuple(sorted(text[p.start : p.end] for p in visible))
    name = " ".join(p.name for p in visible) or "plain"
    return Style(looks, opening, translated, prefix, name, is_code(group and group.find("rStyle")))


class Formatting:
    """`styles` has that of each piece of text. Within a link or a field, another may be the commonest."""

    def __init__(self, pieces: Sequence[Piece], styles: Mapping[Piece, Style]) -> None:
        lengths: defaultdict[Piece | None, Counter[tuple[str, ...]]] = defaultdict(Counter)
        examples: dict[tuple[str, ...], Style] = {}
        for piece, scope in zip(pieces, _scopes(pieces), strict=True):
            if piece in styles:
                lengths[scope][styles[piece].looks] += len(piece.text.strip())
                examples.setdefault(styles[piece].looks, styles[piece])
        self._inside = {scope: examples[counts.most_common(1)[0][0]] for scope, counts in lengths.items()}
        self._first = next(iter(styles.values()))
        self.pieces = list(self._with_pairs(pieces, styles))

    def spell(self, items: list[Item]) -> str:
        parts, styles = [], [self._inside.get(None, self._first)]
        for text, piece in items:
            style = styles[-1]
            if not piece:
                text = style.run_of(text)
            elif piece.kind == "open":
                styles.append(self._inside.get(piece, style))
            elif piece.kind == "close" and len(styles) > 1:
                styles.pop()
            parts.append(text)
        return "".join(parts)

    def _with_pairs(self, pieces: Sequence[Piece], styles: Mapping[Piece, Style]) -> Iterator[Piece]:
        current: Style | None = None  # of the pair that is open
        held: list[Piece] = []  # marks that are inside that pair only if its style goes on after them
        for piece, scope in zip(pieces, _scopes(pieces), strict=True):
            style = styles.get(piece)
            # A space between two bold words is often not bold itself, and nobody can tell.
            if current and (piece.kind in ("atom", "point", "tail") or piece.text == " "):
                held.append(piece)
                continue
            if current and (not style or style.looks != current.looks):
                yield Piece("close", 0, 0, "</>", "run")
                current = None
            yield from held
            held = []
            if style and not current and piece.text != " " and style.looks != self._inside[scope].looks:
                opening = Piece("open", piece.start, piece.start, f"<{style.name}>", "run")
                current = self._inside[opening] = style
                yield opening
            yield piece
        if current:
            yield Piece("close", 0, 0, "</>", "run")
        yield from held


def _scopes(pieces: Sequence[Piece]) -> Iterator[Piece | None]:
    """For each piece, the innermost that is open."""
    opens: list[Piece | None] = [None]
    for piece in pieces:
        yield opens[-1]
        if piece.kind == "open":
            opens.append(piece)
        elif piece.kind == "close" and len(opens) > 1:
            opens.pop()
