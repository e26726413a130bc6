"""Where a page's tags and their attributes lie."""

import re
from collections.abc import Iterator
from html.parser import HTMLParser
from itertools import pairwise
from typing import NamedTuple

from regard.formats.markup.templates import masked

# Between their tags is text, even where it looks like markup.
_RAW_TEXT = ("script", "style", "title", "textarea", "xmp", "iframe", "noembed", "noframes")

_NAME = re.compile(r"<(/?)([a-zA-Z][^\s/>]*+)")
_ATTRIBUTE = re.compile(r"""([^\s/>][^\s/>=]*+)(?:\s*+=\s*+("[^"]*+"|'[^']*+'|[^\s>]*+))?""")
# Versions of Python differ on these, and some raise errors. To us they are comments, and plain letters.
_SECTION = re.compile(r"<!\[(?:CDATA\[(?:(?!<!\[|\]\]>|</(?:script|style)).)*+\]\](?=>))?", re.DOTALL)


class Attribute(NamedTuple):
    value: str  # as written
    start: int
    end: int
    quote: str


class Tag(NamedTuple):
    start: int
    end: int
    name: str  # in small letters; empty for a comment or a declaration
    attributes: dict[str, Attribute]
    is_end: bool = False
    is_empty: bool = False  # ends with "/>"

    def get(self, name: str) -> str:
        """An attribute whose value is a keyword."""
        return self.attributes[name].value.strip().lower() if name in self.attributes else ""


def tag_at(text: str, start: int, end: int) -> Tag:
    written = masked(text[start:end])
    name = _NAME.match(written)
    if not name:
        return Tag(start, end, "", {})
    attributes: dict[str, Attribute] = {}
    for found in _ATTRIBUTE.finditer(written, name.end()):
        quote = found[2][0] if found[2] and found[2][0] in "\"'" else ""
        first, last = found.span(2) if found[2] else (found.end(), found.end())
        first, last = start + first + len(quote), start + last - len(quote)
        attributes.setdefault(found[1].lower(), Attribute(text[first:last], first, last, quote))
    is_empty = written.endswith("/>") and all(value.end < end - 1 for value in attributes.values())
    return Tag(start, end, name[2].lower(), attributes, bool(name[1]), is_empty)


def tags_in(text: str, start: int, end: int) -> tuple[list[Tag], int]:
    """The tags and comments in text[start:end], and where one that never ends leaves the rest unread."""
    plain = _SECTION.sub(lambda found: "<!".ljust(len(found[0]), "x"), masked(text[start:end]))
    finder = _Finder(plain.replace("&", "+"))
    return [
        tag_at(text, start + first, start + last) for first, last in finder.spans()
    ], start + finder.reached


class _Finder(HTMLParser):
    CDATA_CONTENT_ELEMENTS = _RAW_TEXT  # type: ignore[misc]

    def __init__(self, text: str) -> None:
        super().__init__()
        self._line_starts = [0, *(found.end() for found in re.finditer("\n", text))]
        self._events: list[tuple[int, bool]] = []
        # The parser holds back text until it sees markup. Closing it takes quadratic time on a broken page.
        self.feed(text + "<")
        self.reached = min(self._offset(), len(text))

    def spans(self) -> Iterator[tuple[int, int]]:
        for (start, is_markup), (end, _) in pairwise([*self._events, (self.reached, False)]):
            if is_markup and start < end:
                yield start, end

    def handle_data(self, data: str) -> None:
        self._events.append((self._offset(), False))

    def _markup(self, *_: object) -> None:
        self._events.append((self._offset(), True))

    handle_starttag = handle_endtag = handle_startendtag = _markup  # type: ignore[assignment]
    handle_comment = handle_decl = handle_pi = _markup  # type: ignore[assignment]

    def _offset(self) -> int:
        line, column = self.getpos()
        return self._line_starts[line - 1] + column
