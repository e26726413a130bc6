"""A heading's anchor is made from its words, so a translated heading must be given its old one."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from urllib.parse import unquote

from regard.formats.markup.pieces import Piece

_OWN_ID = re.compile(r"\{:?[^{}#]*+#[^{}]++\}")
_ID = re.compile(r"""\s(?:id|name)=["']?([^\s"'>]++)""")
_FRAGMENT = re.compile(r"""(?:\]\(|\]:[ ]|href=["'])#([^\s"'()<>&|]++)""")


class Anchors:
    def __init__(self, text: str) -> None:
        self._text = text
        self._taken = set(_ID.findall(text))
        self._counts: Counter[str] = Counter()
        # Site generators differ from GitHub over punctuation, and the page's own links show how.
        self._linked: defaultdict[str, set[str]] = defaultdict(set)
        for fragment in map(unquote, _FRAGMENT.findall(text)):
            if re.fullmatch(r"[\w.:-]+", fragment):
                self._linked[_letters(fragment)].add(fragment)

    def of(self, pieces: Sequence[Piece]) -> str:
        """The tags that keep links to the next heading working."""
        if any(p.tag == "attributes" and _OWN_ID.match(self._text, p.start, p.end) for p in pieces):
            return ""
        slug = base = _slug("".join(map(self._shown, pieces)))
        while slug in self._counts:
            self._counts[base] += 1
            slug = f"{base}-{self._counts[base]}"
        self._counts[slug] = 0
        names = [name for name in sorted({slug, *self._linked.pop(_letters(slug), ())}) if name]
        return "".join(f'<a id="{name}"></a>' for name in names if name not in self._taken)

    def _shown(self, piece: Piece) -> str:
        if piece.kind == "atom" and piece.tag in ("", "code", "word", "url", "autolink"):
            return self._text[piece.start : piece.end].strip("`").strip()
        return " " if piece.kind == "space" else piece.text if piece.kind == "text" else ""


def _slug(heading: str) -> str:
    """As GitHub makes it."""
    kept = (c for c in heading.lower() if c in " -_" or unicodedata.category(c)[0] in "LMN")
    return "".join(kept).replace(" ", "-")


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))
