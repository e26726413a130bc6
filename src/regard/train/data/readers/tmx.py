"""TMX translation memories. Entities are never expanded, and nothing is fetched."""

from collections.abc import Iterator
from pathlib import Path
from xml.parsers import expat

from regard.errors import RegardError
from regard.text.decoding import MAX_LINE_LENGTH
from regard.train.data.readers.opening import Pair, open_unzipped
from regard.train.data.readers.sides import Sides

_READ_SIZE = 256 * 1024
_MAX_DEPTH = 100
# These hold the original document's markup, not its text.
_CODES = frozenset(("bpt", "ept", "it", "ph", "ut"))


def read_tmx(path: Path, sides: Sides) -> Iterator[Pair]:
    """A unit that lacks a side gives an empty text for it."""
    units = _Units(path, sides)
    with open_unzipped(path) as stream:
        while chunk := stream.read(_READ_SIZE):
            yield from units.feed(chunk)
        yield from units.feed(b"")
    if not units.has_pair:
        found = sides.missing(sorted(units.languages), "languages")
        raise RegardError(f"{path}: no unit has both sides: {found}; check --from and --to")


class _Units:
    def __init__(self, path: Path, sides: Sides) -> None:
        self._path, self._sides = path, sides
        self.has_pair = False
        self.languages: set[str] = set()
        self._pairs: list[Pair] = []
        self._open: list[str] = []
        self._fed = self._unit_end = self._line = 0
        self._variants: list[tuple[str, list[str]]] = []  # the unit's languages, each with its bits of text
        self._after_placeholder = False
        self._parser = parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._refuse_entity

    def feed(self, chunk: bytes) -> list[Pair]:
        """The pairs that `chunk` completes. An empty chunk ends the file."""
        self._pairs = []
        try:
            self._parser.Parse(chunk, not chunk)
        except expat.ExpatError as error:
            cause = expat.ErrorString(error.code)
            raise self._error(f"not valid XML ({cause}); mend it, or export it again as UTF-8") from None
        except (ValueError, LookupError):
            raise self._error("the declared encoding is not supported; export it again as UTF-8") from None
        self._fed += len(chunk)
        if self._fed - self._unit_end > MAX_LINE_LENGTH:
            raise self._error(
                f"no unit ends within {MAX_LINE_LENGTH:,} bytes; remove the one that is so long"
            )
        return self._pairs

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if not self._open and tag != "tmx":
            raise self._error(f"the root element is <{tag}>, not <tmx>; export the memory as TMX")
        if len(self._open) == _MAX_DEPTH or (tag == "tu" and tag in self._open):
            raise self._error(f"<{tag}> is nested too deeply; export the memory again")
        self._open.append(tag)
        if tag == "tu":
            self._line, self._variants = self._parser.CurrentLineNumber, []
        elif tag == "tuv":
            if not (language := attributes.get("xml:lang") or attributes.get("lang")):
                raise self._error("<tuv> has no xml:lang; add its language")
            self._variants.append((language, []))
        elif tag == "seg" and (self._open[-3:-1] != ["tu", "tuv"] or self._variants[-1][1]):
            raise self._error("<seg> must be alone in a <tuv> of a <tu>; export the memory again")
        elif tag == "ph":
            self._after_placeholder = True

    def _text(self, text: str) -> None:
        if "seg" in self._open and _CODES.isdisjoint(self._open):
            bits = self._variants[-1][1]
            # A placeholder between two words is mostly a line break or a tab.
            if self._after_placeholder and bits and not bits[-1][-1].isspace() and text[0].isalnum():
                bits.append(" ")
            bits.append(text)
            self._after_placeholder = False

    def _end(self, _: str) -> None:
        if self._open.pop() != "tu":
            return
        self._unit_end = self._fed
        languages = [language for language, _ in self._variants]
        found = self._sides.find(languages, f"{self._path}:{self._line}")
        if not self.has_pair:
            self.has_pair = None not in found
            self.languages.update(languages)
        source, target = ("" if index is None else "".join(self._variants[index][1]) for index in found)
        self._pairs.append(Pair(self._line, source, target))

    def _refuse_entity(self, name: str, *_: object) -> None:
        raise self._error(f"the entity {name} is not expanded, for safety; write its text in its place")

    def _error(self, message: str) -> RegardError:
        return RegardError(f"{self._path}:{self._parser.CurrentLineNumber}: {message}")
