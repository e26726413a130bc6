"""What each element means for a sentence, and which are open at a place in the page."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple


def names(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


_ENDS_PARAGRAPH = names(
    """address article aside blockquote center dd details dialog dir div dl dt fieldset figcaption figure
    footer form h1 h2 h3 h4 h5 h6 header hgroup hr li listing main menu nav ol p pre search section summary
    table ul xmp"""
)
# No sentence crosses their tags. All other elements are inline, as unknown ones are in a browser.
BLOCKS = _ENDS_PARAGRAPH | names(
    """area audio base body button canvas caption col colgroup datalist desc frame frameset head html iframe
    input legend link map meta noembed noframes noscript object optgroup option script select style tbody td
    template text textarea tfoot th thead title tr video"""
)
VOID = names("area base br col embed frame hr img input link meta param source track wbr")
NOT_PROSE = names(
    "code iframe kbd listing math noembed noframes pre rp rt samp script style textarea tt var xmp"
)
# These only style their words. Without an end tag, they may start anywhere in a sentence.
FORMATTING = names("b big em font i mark s small span strike strong sub sup u")

# What a start tag ends without saying so, unless one of the second kind was opened since.
_ROW, _CELL = ("tr", "td", "th"), ("td", "th")
_IMPLIED_ENDS = {
    **dict.fromkeys(("dd", "dt"), (("dd", "dt"), ("dl",))),
    **dict.fromkeys(_CELL, ((*_CELL, "caption"), ("table",))),
    **dict.fromkeys(("tbody", "tfoot", "thead"), ((*_ROW, "caption", "tbody", "tfoot", "thead"), ("table",))),
    **dict.fromkeys(("rp", "rt"), (("rp", "rt"), ("ruby",))),
    "body": (("head",), ()),
    "li": (("li",), ("menu", "ol", "ul")),
    "optgroup": (("optgroup", "option"), ("select",)),
    "option": (("option",), ("select",)),
    "tr": ((*_ROW, "caption"), ("table",)),
}
OPTIONAL_END = frozenset({"p", "html", "head", "caption", *_IMPLIED_ENDS})


class Element(NamedTuple):
    name: str = ""
    start: int = 0
    is_code: bool = False  # its text is no prose, though its attributes may be
    is_exempt: bool = False  # by translate="no" or another language

    @property
    def is_frozen(self) -> bool:
        return self.is_code or self.is_exempt


class OpenElements:
    """Each step takes constant time, however many elements a page leaves open."""

    def __init__(self) -> None:
        self._stack = [Element()]
        self._depths: defaultdict[str, list[int]] = defaultdict(list)

    def __len__(self) -> int:
        return len(self._stack)

    @property
    def innermost(self) -> Element:
        return self._stack[-1]

    def push(self, element: Element) -> None:
        self._depths[element.name].append(len(self._stack))
        self._stack.append(element)

    def end(self, name: str | None) -> Iterator[Element]:
        """End the element, or for None all. Gives those in it that froze their text and were left open."""
        depth = self._depth(name) if name else 0
        while (depth or not name) and len(self._stack) > max(depth, 1):
            element = self._stack.pop()
            self._depths[element.name].pop()
            is_unclosed = len(self._stack) > depth and element.name not in OPTIONAL_END
            if is_unclosed and element.is_frozen and not self.innermost.is_frozen:
                yield element

    def end_before(self, name: str) -> Iterator[Element]:
        """End the elements that a start tag of this name ends."""
        if name in _ENDS_PARAGRAPH and self._depth("p") > self._depth("button", *_CELL):
            yield from self.end("p")
        ended, barriers = _IMPLIED_ENDS.get(name, ((), ()))
        for other in ended:
            if self._depth(other) > self._depth(*barriers):
                yield from self.end(other)

    def _depth(self, *names: str) -> int:
        return max((self._depths[name][-1] for name in names if self._depths[name]), default=0)
