"""A paragraph that was broken into lines, and is broken to the same width once translated."""

import re
import unicodedata
from dataclasses import dataclass

from regard.formats.passages import Passage

# Chinese and Japanese may break before any ideograph or kana; other scripts only at a space.
IDEOGRAPHS = "\u3041-\u30fa\u3400-\u9fff"
_WORD = re.compile(f"( *)([^ ][^ {IDEOGRAPHS}]*)")
# No heading, address or list entry ends with one of these words, and hardly any verse.
_DANGLING = re.compile(
    r" (?:a|the|of|and|or|to|by|with|from|its|their|Mrs?\.|Dr\."
    r"|der|die|das|des|dem|den|eine[mnrs]?|und|oder|von|für|im|am|zu[mr]"
    r"|le|la|les|une?|de|du|et|à|el|los|las|del|y)$"
)


@dataclass(frozen=True, slots=True, kw_only=True)
class WrappedPassage(Passage):
    source: str  # the lines as they were
    width: int
    indent: str  # of every line after the first
    line_end: str

    def render(self, translation: str) -> str:
        if translation == self.text:
            return self.source
        parts = [self.prefix]
        column = columns(self.prefix)
        for index, (gap, word) in enumerate(_WORD.findall(self.on_one_line(translation))):
            if index and column + len(gap) + columns(word) > self.width:
                parts += self.line_end, self.indent, word
                column = columns(self.indent + word)
            else:
                parts += gap, word
                column += len(gap) + columns(word)
        return "".join(parts) + self.suffix


def columns(text: str) -> int:
    """The width of `text` in a terminal."""
    text = text.expandtabs()
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))


def is_dangling(text: str) -> bool:
    """Whether it ends with a word that needs the next, such as an article."""
    return _DANGLING.search(text) is not None
