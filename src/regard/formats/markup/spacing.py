"""White space in Markdown and HTML, where any amount is one space and a paragraph may be wrapped."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from regard.formats.markup.pieces import Piece
from regard.formats.wrapping import columns
from regard.text.source import Source

SOFT_SPACE = "\0"  # where a line may break; no source has one
SPACES = re.compile(r"[ \t\n\r\f]+")

_WORDS_OF_A_LINE = re.compile(r"[^ \t\n\r\f]++(?:[ \t]++[^ \t\n\r\f]++)*+")
# A line that starts so cannot be taken for a list, a heading or any other block of Markdown.
_STARTS_NO_BLOCK = re.compile(r"""[*_\[("„«]{0,2}[^\W\d_]|`[^`]|<(?:a|b|i|em|strong|code|span)[ >]""")
_NARROWEST = 60
_DEEPEST_INDENT = 200  # every line gets a copy, so a paragraph that has more is written on one


def text_pieces(text: str, start: int, end: int, unescape: Callable[[str], str]) -> Iterator[Piece]:
    for words in _WORDS_OF_A_LINE.finditer(text, start, end):
        if start < words.start():
            yield Piece("space", start, words.start())
        yield Piece("text", *words.span(), SPACES.sub(" ", unescape(words[0])))
        start = words.end()
    if start < end:
        yield Piece("space", start, end)


class Wrapping(NamedTuple):
    width: int = 0  # none for a paragraph on one line, which stays so
    column: int = 0  # where the paragraph starts
    indent: str = ""  # with the marks of any quotes
    line_end: str = "\n"

    @classmethod
    def of(cls, source: Source, pieces: Sequence[Piece]) -> "Wrapping":
        text, end = source.text, source.line_end[-1]
        for before, space, after in zip(pieces, pieces[1:], pieces[2:], strict=False):
            kinds = {before.kind, after.kind}
            is_within = space.kind == "space" and "text" in kinds and not kinds & {"stop", "break"}
            if is_within and end in (gap := text[space.start : space.end]):
                if len(indent := gap.rpartition(end)[2]) > _DEEPEST_INDENT:
                    break
                first, last = text.rfind(end, 0, pieces[0].start) + 1, pieces[-1].end
                width = max(_NARROWEST, *map(columns, text[first:last].splitlines()))
                column = columns(text[first : pieces[0].start])
                return cls(width, column, indent, source.line_end)
        return cls()

    def fill(self, text: str) -> str:
        if not self.width:
            return text.replace(SOFT_SPACE, " ")
        parts: list[str] = []
        column = self.column
        for word in text.split(SOFT_SPACE):
            lines = word.split(self.line_end[-1])
            is_full = column + 1 + columns(lines[0].rstrip()) > self.width
            if parts and is_full and _STARTS_NO_BLOCK.match(word):
                parts += self.line_end, self.indent
                column = columns(self.indent)
            elif parts:
                parts.append(" ")
                column += 1
            parts.append(word)
            column = columns(lines[-1]) + (column if len(lines) == 1 else 0)
        return "".join(parts)
