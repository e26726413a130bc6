"""A paragraph, a heading or a cell of Markdown as pieces."""

import re
from collections.abc import Iterator
from functools import partial

from markdown_it.common.utils import unescapeAll
from markdown_it.utils import EnvType

from regard.formats.html.page import Page
from regard.formats.html.tags import tag_at
from regard.formats.markdown.spans import EMPHASIS, Span, spans_in
from regard.formats.markdown.writing import HARD_BREAK, Writer, spell_title
from regard.formats.markup import templates
from regard.formats.markup.pieces import Piece, PieceKind
from regard.formats.markup.rewriting import Rewriter, Spelling
from regard.formats.markup.spacing import text_pieces
from regard.text.source import Source

_TITLE = re.compile(
    r"""(?<=\s)("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|\((?:[^()\\]|\\.)*+\))\s*+\Z""", re.DOTALL
)
_NAMES_ITS_FILE = re.compile(r"\[(?!.*www\.)([A-Z]++|[A-Za-z\d-]++[./][A-Za-z\d./-]++)\]\((?:\./)?\1\)")
_SPACE = re.compile(r"\s*+")
_KINDS: dict[str, PieceKind] = {"stop": "stop", "point": "point", "break": "break", "attributes": "stop"}
_DEEPEST = 20  # images and notes within each other


class Prose:
    def __init__(self, source: Source, text: str, env: EnvType, rewriter: Rewriter, page: Page) -> None:
        self._source, self._text, self._env, self._rewriter, self._page = source, text, env, rewriter, page
        self._depth = 0

    def pieces(self, start: int, end: int) -> list[Piece]:
        """Also takes in what lies within the marks: titles, the text of images and the attributes of tags."""
        pieces: list[Piece] = []
        for span in self._flattened(spans_in(self._text, start, end, self._env)):
            pieces += self._words(start, span.start)
            piece = span if isinstance(span, Piece) else self._piece(span)
            if piece.tag == "attributes" and pieces and pieces[-1].kind in ("atom", "close"):
                piece.kind = "tail"
            pieces.append(piece)
            start = span.end
        return [*pieces, *self._words(start, end)]

    def spelling(self, pieces: list[Piece]) -> Spelling:
        return lambda items: Writer(self._source, self._text, self._env, pieces).spell(items)

    def read_title(self, start: int, end: int) -> bool:
        """Take in the title that ends text[start:end], if there is one."""
        if found := _TITLE.search(self._text, start, end):
            pieces = self._around_templates(found.start(1) + 1, found.end(1) - 1, is_title=True)
            self._rewriter.add(list(pieces), partial(spell_title, found[1][0]))
        return bool(found)

    def _flattened(self, spans: list[Span]) -> list[Span | Piece]:
        """With a link's two ends in place of the link."""
        marks: list[Span | Piece] = [span for span in spans if span.kind != "link"]
        for link in (span for span in spans if span.kind == "link"):
            if _NAMES_ITS_FILE.fullmatch(self._text, link.start, link.end):
                marks.append(Piece("atom", link.start + 1, link.label_end))
            opening = Piece("open", link.start, link.start + 1, tag="link", is_link=True)
            marks += opening, self._closing("close", link, link.start + 1)
        return sorted(marks, key=lambda mark: mark.start)

    def _closing(self, kind: PieceKind, span: Span, label_start: int) -> Piece:
        target = self._text[span.label_end + 1 : span.end]
        if span.kind != "note" and target in ("", "[]"):
            # The words were also the key to the definition, which now has to be spelt out.
            label = " ".join(self._text[label_start : span.label_end].split())
            return Piece(kind, span.label_end, span.end, tag="link", instead=f"][{label}]")
        if target.startswith("(") and (destination := _SPACE.match(self._text, span.label_end + 2)):
            self.read_title(destination.end() + 1, span.end - 1)
        return Piece(kind, span.label_end, span.end, tag="link")

    def _piece(self, span: Span) -> Piece:
        start, end = span.start, span.end
        if span.kind == "html_inline":
            piece = self._page.tag(tag_at(self._text, start, end))
            # At the start of a line, a comment would turn the line into HTML.
            piece.kind = piece.kind if piece.tag else "stop"
            return piece
        if span.kind in ("open", "close"):
            return Piece(
                "open" if span.kind == "open" else "close", start, end, tag=EMPHASIS[span.tag], is_loose=True
            )
        if span.kind in ("image", "note"):
            self._read_label(span)
        if span.kind == "display" and templates.stands_alone(self._text, start, end):
            return Piece("stop", start, end)
        kind = "point" if span.kind == "note" else _KINDS.get(span.kind, "atom")
        return Piece(kind, start, end, tag=HARD_BREAK if kind == "break" else span.kind)

    def _read_label(self, span: Span) -> None:
        if self._depth == _DEEPEST:
            self._rewriter.warn(span.start, f"text within {_DEEPEST} images or notes is not translated")
            return
        self._depth += 1
        first = span.start + 2
        label = self.pieces(first, span.label_end)
        self._depth -= 1
        pieces = [Piece("stop", span.start, first), *label, self._closing("stop", span, first)]
        self._rewriter.add(pieces, self.spelling(pieces))

    def _words(self, start: int, end: int) -> Iterator[Piece]:
        for piece in self._around_templates(start, end):
            if piece.kind == "space" and "  \n" in self._text[piece.start : piece.end]:
                piece.kind, piece.tag = "break", HARD_BREAK
            yield piece

    def _around_templates(self, start: int, end: int, *, is_title: bool = False) -> Iterator[Piece]:
        words = partial(text_pieces, self._text) if is_title else self._page.text
        for found in templates.TEMPLATE.finditer(self._text, start, end):
            yield from words(start, found.start(), unescapeAll)
            yield templates.template_piece(self._text, *found.span())
            start = found.end()
        yield from words(start, end, unescapeAll)
