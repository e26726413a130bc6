"""Where the prose of a Markdown file lies. The parser knows lines, and we find the columns."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token
from markdown_it.utils import EnvType

from regard.errors import RegardError
from regard.formats.markup import templates
from regard.formats.markup.pieces import has_letters
from regard.formats.splicing import Edit, spliced
from regard.text.source import Source

# "unknown" is the rest of a container's first line, and "surplus" the cells beyond a table's last column.
BlockKind = Literal["prose", "heading", "html", "definition", "indented", "unknown", "surplus"]

MAX_DEPTH = 50
_LEVELS = 2 * MAX_DEPTH + 4  # to the parser, a list is two levels and a table four

_LINE_END = re.compile(r"\r\n?|\n")
_VERBATIM = re.compile(
    rf"""(?:
        {templates.CODE_BLOCK}
      | \$\$ (?:[ \t]*\n (?:(?!\$\$).)*+ | (?:(?!\$\$|\n\s*?\n).)++) \$\$ (?:[ ]*[{{(][^\n]{{1,80}}[}})])?
      | \\begin\{{(?P<math>equation|align|alignat|gather|multline|eqnarray|flalign)\*?\}}
        (?:(?!\\(?:begin|end)\{{(?P=math)\*?\}}).)*+ \\end\{{\w+\*?\}}
      | <<<[ ][^\n]*+ | --8<--[^\n]*+  # files to include
    ) [ \t]*$""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_TITLED = "note|tip|info|important|warning|caution|danger|details|success|example"
_HEADER = re.compile(
    rf"""
      :{{3,}}+[ ]*+(?:{_TITLED}) (?:\[(?P<bracketed>[^\]]*+)\].* | [ ]++(?P<title>[^{{]*+).*)
    | :{{3,}}+[ ]*+[^\s{{]*+ (?P<unknown>[^{{]*+).*
    | \[![A-Za-z]++\][+-]?(?:[ ]++(?P<alert>.*))?[ \t]*
    """,
    re.VERBOSE,
)
# A footnote, a definition, an abbreviation, or an admonition or tab of MkDocs. Its body is indented.
_HANGING = re.compile(
    r"""
      \[\^[^\]\s]++\]:[ \t]* | :[ \t]+ | \*\[[^\]]++\]:[ \t]*
    | (?:(?:!!!|\?\?\?\+?)[ ]++[\w -]++|===[ ]++(?="))(?:"(?P<title>.*)")?[ \t]*$
    """,
    re.VERBOSE,
)
# In kramdown and MkDocs, what follows such a tag is Markdown again.
_MARKDOWN_INSIDE = re.compile(r"""[ \t>]*+<\w++[^<>]*?\smarkdown(?:=["']?(?:1|block|span)|[\s>])""")


class Block(NamedTuple):
    kind: BlockKind
    start: int
    end: int


class Blocks:
    """`text` has the source's offsets, but only line feeds, and spaces for the margins within a block."""

    def __init__(self, source: Source, start: int) -> None:
        self._source = source
        self._lines = _LINE_END.split(source.text[start:])
        self._starts = [start, *(found.end() for found in _LINE_END.finditer(source.text, start))]
        self._margins: list[Edit] = []
        text = "\n".join(self._lines)
        reentries = [number for number, line in enumerate(self._lines) if _MARKDOWN_INSIDE.match(line)]
        self.env: EnvType = {"name": source.name, "text": text, "reentries": reentries}
        self._masked = templates.masked(text, templates.ONE_LINE).split("\n")
        self.blocks = list(self._located(_parser().parse("\n".join(self._masked), self.env)))
        self.text = spliced(source.text.replace("\r\n", "\n ").replace("\r", "\n"), self._margins)

    def _located(self, tokens: list[Token]) -> Iterator[Block]:
        row = column = 0
        for before, token in pairwise([Token("", "", 0), *tokens]):
            first, last = token.map or (0, 0)
            if token.map and token.level > _LEVELS:
                raise RegardError(
                    f"{self._source.name}:{self._source.line_at(self._starts[first])}: quotes and lists are "
                    f"nested more than {MAX_DEPTH} deep; simplify the document"
                )
            if token.type == "tr_open":
                row, column = first, 0
            elif token.type == "tr_close" and has_letters(self._masked[row][column:]):
                yield self._within("surplus", row, column, len(self._lines[row]))
            elif token.type == "inline" and before.type in ("th_open", "td_open"):
                cell = token.content.replace("|", "\\|")
                column = self._masked[first].index(cell, column) + len(cell)
                yield self._within("prose", first, column - len(cell), column)
            elif token.type == "inline" and before.markup.startswith("#"):
                column = self._masked[first].rindex(token.content)
                yield self._within("heading", first, column, column + len(token.content))
            elif token.type in ("inline", "html_block") and token.content.strip():
                is_heading = before.type == "heading_open"
                span = self._span(first, token.content.rstrip(" \t\n"))
                yield Block(
                    "html" if token.type == "html_block" else "heading" if is_heading else "prose", *span
                )
            elif token.type == "columns":
                start, end = (len(self._lines[first]) - rest for rest in token.meta["from_end"])
                yield self._within(token.meta["kind"], first, start, end)
            elif token.type == "definition" and token.meta["title"] and token.meta["url"] not in ("", "#"):
                yield self._within("definition", last - 1, 0, len(self._lines[last - 1]))
            elif token.type == "code_block":
                yield Block(
                    "indented", self._starts[first], self._starts[last - 1] + len(self._lines[last - 1])
                )

    def _within(self, kind: BlockKind, line: int, start: int, end: int) -> Block:
        return Block(kind, self._starts[line] + start, self._starts[line] + end)

    def _span(self, first: int, content: str) -> tuple[int, int]:
        """Each line of the content is the end of its line in the source."""
        spans: list[tuple[int, int]] = []
        for number, line in enumerate(content.split("\n"), first):
            end = len(self._lines[number].rstrip(" \t"))
            start = max(0, end - len(line.strip(" \t")))
            offset = self._starts[number]
            if spans:
                self._margins.append(Edit(offset, offset + start, " " * start))
            spans.append((offset + start, offset + end))
        return spans[0][0], spans[-1][1]


@cache
def _parser() -> MarkdownIt:
    # Beyond its own limit, the parser would skip the rest of the file without a word.
    parser = MarkdownIt("commonmark", {"maxNesting": _LEVELS + 2, "inline_definitions": True}).enable("table")
    parser.core.ruler.enableOnly(["block"])
    parser.validateLink = lambda url: True  # type: ignore[method-assign]
    interrupting = ["paragraph", "reference", "blockquote"]
    for rule in (_verbatim, _header, _hanging):
        parser.block.ruler.before("table", rule.__name__, rule, {"alt": interrupting})
    parser.block.ruler.before("table", "_refuse_swelling", _refuse_swelling)
    parser.block.ruler.at("html_block", _html_block, {"alt": interrupting})
    return parser


def _refuse_swelling(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """The parser fills short rows with cells. It limits them for each table, but not for the file."""
    if len(state.tokens) > 200_000 + 4 * len(state.src):
        raise RegardError(
            f"{state.env['name']}: its tables lack over 65,000 cells; put a blank line after each table"
        )
    return False


def _verbatim(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    found = _VERBATIM.match(state.env["text"], _start(state, line), state.eMarks[end - 1])
    if not found or state.is_code_block(line):
        return False
    if not silent:
        state.line = line + 1 + found[0].count("\n")
    return True


def _header(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """A fence of a container, or the first line of an alert. What it holds is read as if it stood alone."""
    found = _HEADER.fullmatch(state.src, _start(state, line), state.eMarks[line])
    if not found or state.is_code_block(line):
        return False
    if not silent:
        if found.lastgroup:
            _push(
                state,
                "unknown" if found.lastgroup == "unknown" else "prose",
                line,
                found.span(found.lastgroup),
            )
        state.line = line + 1
    return True


def _hanging(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    found = _HANGING.match(state.src, _start(state, line), state.eMarks[line])
    if not found or state.is_code_block(line):
        return False
    if not silent:
        _push(state, "prose", line, found.span("title") if found["title"] else (found.end(), found.end()))
        saved = state.bMarks[line], state.tShift[line], state.sCount[line], state.blkIndent, state.level
        state.blkIndent, state.level = state.blkIndent + 4, state.level + 1
        state.bMarks[line], state.tShift[line], state.sCount[line] = found.end(), 0, state.blkIndent
        state.md.block.tokenize(state, line, end)
        state.bMarks[line], state.tShift[line], state.sCount[line], state.blkIndent, state.level = saved
    return True


def _html_block(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    reentries = state.env["reentries"]
    index = bisect_right(reentries, line)
    if index and reentries[index - 1] == line:
        if not silent:
            _push(state, "prose", line, (_start(state, line), state.eMarks[line]))
            state.line = line + 1
        return True
    return rules_block.html_block(state, line, min([end, *reentries[index : index + 1]]), silent)


def _start(state: StateBlock, line: int) -> int:
    return state.bMarks[line] + state.tShift[line]


def _push(state: StateBlock, kind: BlockKind, line: int, span: tuple[int, int]) -> None:
    token = state.push("columns", "", 0)
    token.map = [line, line + 1]
    token.meta = {"kind": kind, "from_end": [state.eMarks[line] - offset for offset in span]}
