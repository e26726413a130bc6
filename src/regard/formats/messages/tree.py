"""JSON and YAML as one kind of tree, whose nodes know their place in the text."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from regard.errors import RegardError
from regard.formats.splicing import Edit
from regard.text.source import Source

MAX_DEPTH = 100
MAX_PATH_LENGTH = 1000

_COMMENT_AFTER = re.compile(r"[ \t]*+(,?)[ \t]*+(?://|#)[^\r\n]*+")
_REST_OF_LINE = re.compile(r"[^\r\n]*+")
_LINE_START = re.compile(r"(?:\r\n?|\n)( *+)(?=[^\r\n])|\r\n?|\n")
_MAX_INDENT = 1000

Path = tuple[str, ...]


@dataclass(slots=True, eq=False)
class Node:
    kind: Literal["string", "map", "list", "null", "other"]
    start: int
    end: int
    lead: int  # where its key or its dash starts
    text: str = ""  # a string's value
    members: dict[str, "Node"] = field(default_factory=dict)  # a list's are under "0", "1" and so on
    is_block: bool = False  # whether its members are set apart by lines, rather than by commas
    in_block: bool = False

    @property
    def is_blank(self) -> bool:
        return self.kind != "other" and not self.text and not self.members

    def walk(self, path: Path = ()) -> Iterator[tuple[Path, "Node"]]:
        yield path, self
        for key, member in self.members.items():
            yield from member.walk((*path, key))


@dataclass(frozen=True)
class Tree:
    source: Source
    root: Node
    warnings: Sequence[str]


@dataclass(frozen=True)
class Syntax:
    parse: Callable[[Source], Tree]
    spell: Callable[[Source, Node, str], str]  # what replaces a string to give it another value
    comment: str | None = None  # what starts one, where any reader allows them


class Builder:
    """Takes nodes in the order of the text. The members of a map or list come between `add` and `close`."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._top = Node("list", 0, 0, 0, is_block=True)
        self._open = [(self._top, 0)]  # each with the length of its path
        self._warnings: list[str] = []

    @property
    def parent(self) -> Node:
        return self._open[-1][0]

    @property
    def depth(self) -> int:
        return len(self._open) - 1

    def add(self, node: Node, key: str | None) -> None:
        parent, length = self._open[-1]
        key = str(len(parent.members)) if key is None else key
        if parent.members.pop(key, None):
            self._warnings.append(
                f"{self.place(node.lead)}: the key {key[:60]!r} comes twice; only this one is used"
            )
        parent.members[key], node.in_block = node, parent.is_block
        if node.kind in ("map", "list"):
            self._open.append((node, length + len(key)))
            if self.depth > MAX_DEPTH or length + len(key) > MAX_PATH_LENGTH:
                raise RegardError(
                    f"{self.place(node.start)}: values may be nested {MAX_DEPTH} deep, under keys of "
                    f"{MAX_PATH_LENGTH:,} characters in all; flatten the file"
                )

    def close(self, end: int) -> None:
        self._open.pop()[0].end = end

    def place(self, offset: int) -> str:
        return f"{self._source.name}:{self._source.line_at(offset)}"

    def tree(self) -> Tree:
        roots = [root for root in self._top.members.values() if not root.is_blank]
        if len(roots) > 1:
            raise RegardError(
                f"{self.place(roots[1].start)}: a second document starts here; give each a file"
            )
        return Tree(self._source, roots[0] if roots else Node("null", 0, 0, 0), self._warnings)


def indent_of(text: str, node: Node) -> str | None:
    """What precedes the node's key on its line, with dashes as spaces; None if there is more than that."""
    start = node.lead
    while start and text[start - 1] in " \t-" and node.lead - start < _MAX_INDENT:
        start -= 1
    return None if start and text[start - 1] not in "\r\n" else text[start : node.lead].replace("-", " ")


def reindented(member: str, old: str | None, new: str | None, line_end: str) -> str:
    """A member's text, for a place where its key has another indent."""
    shift = len(new or "") - len(old or "")
    return _LINE_START.sub(
        lambda found: line_end + ("" if found[1] is None else " " * (len(found[1]) + shift)), member
    )


def inserted(source: Source, parent: Node, after: Node | None, members: Sequence[str]) -> list[Edit]:
    """The edits that add members to a parent that has some, after one of them or else first."""
    neighbour = after or next(iter(parent.members.values()))
    indent = indent_of(source.text, neighbour)
    comment = _COMMENT_AFTER.match(source.text, neighbour.end)
    gap = " " if indent is None and not comment else source.line_end + (indent or "")
    comma = "" if parent.is_block else ","
    text = (comma + gap).join(members)
    if after is None:
        return [Edit(neighbour.lead, neighbour.lead, text + comma + gap)]
    if parent.is_block:
        rest = _REST_OF_LINE.match(source.text, after.end)
        assert rest
        return [Edit(rest.end(), rest.end(), gap + text)]
    if not comment:
        return [Edit(after.end, after.end, comma + gap + text)]
    # A comment stays on the line of the entry that it is about.
    missing, trailing = ("", comma) if comment[1] else (comma, "")
    return [Edit(after.end, after.end, missing), Edit(comment.end(), comment.end(), gap + text + trailing)]
