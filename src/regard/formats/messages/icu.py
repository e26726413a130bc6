"""ICU MessageFormat. Text around a plural or select moves into its branches, to make whole sentences."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from regard.formats.messages.phrases import Dialect, MessageError, Phrase, Token, phrases_of
from regard.formats.messages.plurals import Plurals

MAX_DEPTH = 10
MAX_SENTENCES = 64

_CHOICE = re.compile(
    r"\{\s*+(?P<name>[\w.-]++)\s*+,\s*+(?P<kind>plural|selectordinal|select)\s*+,"
    r"(?:\s*+offset\s*+:\s*+(?P<offset>\d{1,9}))?"
)
_BRANCH = re.compile(r"(\s*+)([^\s{}]++)(\s*+\{)")
_CHOICE_END = re.compile(r"\s*+\}")
_ARGUMENT = r"[%$]?\{\s*+[\w.-]++\s*+(?:,[^{}]*+)?\}"
# An apostrophe quotes only from a special character on, and # is one only directly in a plural.
_QUOTED = {False: r"'[{}](?:[^']|'')*+'", True: r"'[{}#](?:[^']|'')*+'"}
_TEXT = {
    counts: re.compile(rf"(?:''|(?!'#++'(?!')){quoted}|(?!{_CHOICE.pattern}){_ARGUMENT}|(?!'#)[^{{}}#])++|'")
    for counts, quoted in _QUOTED.items()
}
_HASHES = re.compile("#+")
_QUOTED_HASHES = re.compile("'(#+)'(?!')")
_RISKY_APOSTROPHE = re.compile(r"^'|(?<=[{}#'])'|'(?=[{}#<']|$)")


@dataclass(frozen=True)
class _Number:
    """A # that stands for the number of its plural."""

    name: str
    offset: int
    moved: bool = False

    @property
    def is_fixed(self) -> bool:
        return self.offset != 0  # an argument by name would not subtract it


@dataclass(frozen=True)
class _Hashes:
    """A # that stands for itself."""

    text: str
    is_fixed: bool


class _Branch(NamedTuple):
    gap: str
    selector: str
    opener: str
    body: list["_Node"]


@dataclass(frozen=True)
class _Choice:
    head: str
    kind: str
    number: _Number | None  # a select has none
    branches: list[_Branch]
    tail: str


_Node = str | _Number | _Hashes | _Choice


class Divided(NamedTuple):
    parts: list[str | Phrase]
    has_new_forms: bool = False
    doubt: str | None = None


def has_choice(message: str) -> bool:
    return _CHOICE.search(message) is not None


def divide(message: str, plurals: Plurals | None, codes: Mapping[str, Token]) -> Divided:
    parsed, end = _parse(message, 0, ())
    if end < len(message):
        raise MessageError(f"it is not valid ICU near {message[end : end + 20]!r}")
    # Inline elements have ids, and so may not be doubled.
    nodes = complete = _completed(parsed, plurals) if plurals and not codes else parsed
    if not codes and _count(nodes) <= MAX_SENTENCES:
        nodes = _hoisted(nodes)
    doubt = None
    if any(choice.kind == "selectordinal" for choice in _choices(nodes)):
        doubt = "the endings of ordinal numbers differ between languages; check its selectordinal"
    elif any(map(_is_broken_up, [nodes, *(b.body for choice in _choices(nodes) for b in choice.branches)])):
        doubt = "its branches were translated apart from the text around them; check the grammar"
    return Divided(list(_parts(nodes, None, "''" in message, codes)), complete != parsed, doubt)


def _parse(text: str, at: int, outer: tuple[_Number | None, ...]) -> tuple[list[_Node], int]:
    """Read up to a brace that opens no argument. `outer` has the number of each choice around the text."""
    nodes: list[_Node] = []
    number = outer[-1] if outer else None
    while True:
        if found := _CHOICE.match(text, at):
            choice, at = _parse_choice(text, found, outer)
            nodes.append(choice)
            continue
        if number and (found := _HASHES.match(text, at)):
            nodes += [number] * len(found[0])
        elif found := (_QUOTED_HASHES if number else _HASHES).match(text, at):
            # Quotes would run into an apostrophe. And in a select within a plural, readers disagree on #.
            touches = "'" in (text[at - 1 : at], text[found.end() : found.end() + 1])
            nodes.append(_Hashes(found[0].strip("'"), touches or (not number and any(outer))))
        elif found := _TEXT[bool(number)].match(text, at):
            nodes.append(found[0])
        else:
            return nodes, at
        at = found.end()


def _parse_choice(text: str, head: re.Match[str], outer: tuple[_Number | None, ...]) -> tuple[_Choice, int]:
    if len(outer) == MAX_DEPTH:
        raise MessageError(f"its plurals and selects are nested more than {MAX_DEPTH} deep")
    number = None if head["kind"] == "select" else _Number(head["name"], int(head["offset"] or 0))
    branches, at = [], head.end()
    while opening := _BRANCH.match(text, at):
        body, at = _parse(text, opening.end(), (*outer, number))
        if not text.startswith("}", at):
            break
        branches.append(_Branch(opening[1], opening[2], opening[3], body))
        at += 1
    if not (tail := _CHOICE_END.match(text, at)) or not branches:
        raise MessageError(f"its {head['kind']} is not valid ICU near {text[max(0, at - 15) : at + 15]!r}")
    return _Choice(head[0], head["kind"], number, branches, tail[0]), tail.end()


def _choices(nodes: list[_Node]) -> Iterator[_Choice]:
    for node in nodes:
        if isinstance(node, _Choice):
            yield node
            for branch in node.branches:
                yield from _choices(branch.body)


def _completed(nodes: list[_Node], plurals: Plurals, copies: int = 1) -> list[_Node]:
    """With a copy of `other` for each plural form that only the target language has."""
    result: list[_Node] = []
    for node in nodes:
        if isinstance(node, _Choice):
            # Copies of copies would grow exponentially, and ICU falls back on `other` anyway.
            grows = node.kind == "plural" and copies < MAX_SENTENCES
            branches = _with_forms(node, plurals) if grows else node.branches
            times = copies * (1 + len(branches) - len(node.branches))
            node = replace(
                node, branches=[b._replace(body=_completed(b.body, plurals, times)) for b in branches]
            )
        result.append(node)
    return result


def _with_forms(choice: _Choice, plurals: Plurals) -> list[_Branch]:
    named = {branch.selector: branch for branch in choice.branches}
    if not (other := named.pop("other", None)) or not choice.number:
        return choice.branches
    # "One file" must not be shown for 21.
    is_wider = "one" in named and "one" in plurals.names and not plurals.singular_is_only_one
    if is_wider and _shows(other.body, choice.number) and not _shows(named["one"].body, choice.number):
        exact = f"={1 + choice.number.offset}"
        named.setdefault(exact, named.pop("one")._replace(selector=exact))
        named = dict(sorted(named.items(), key=lambda item: not item[0].startswith("=")))
    missing = [name for name in plurals.names if name not in named and name != "other"]
    added = [other._replace(gap=other.gap or " ", selector=name) for name in missing]
    return [*named.values(), *added, other] if added else choice.branches


def _shows(nodes: list[_Node], number: _Number) -> bool:
    bodies = [nodes, *(branch.body for choice in _choices(nodes) for branch in choice.branches)]
    argument = re.compile(rf"\{{\s*{re.escape(number.name)}\s*[,}}]")
    return any(n == number or (isinstance(n, str) and argument.search(n)) for body in bodies for n in body)


def _count(nodes: list[_Node]) -> int:
    """How many different texts they can give, or any number above the limit."""
    count = 1
    for node in nodes:
        if isinstance(node, _Choice) and count <= MAX_SENTENCES:
            # A choice of one branch adds no text, but it does add a level.
            count *= max(2, sum(_count(branch.body) for branch in node.branches))
    return count


def _is_broken_up(nodes: list[_Node]) -> bool:
    solid = [node for node in nodes if not isinstance(node, str) or node.strip()]
    return len(solid) > 1 and any(isinstance(node, _Choice) for node in solid)


def _hoisted(nodes: list[_Node]) -> list[_Node]:
    for index, choice in enumerate(nodes):
        if isinstance(choice, _Choice) and _is_broken_up(nodes):
            before, after = _moved(nodes[:index]), _moved(nodes[index + 1 :])
            if before is None or after is None:
                break
            branches = [b._replace(body=_hoisted([*before, *b.body, *after])) for b in choice.branches]
            return [replace(choice, branches=branches)]
    return [
        replace(node, branches=[branch._replace(body=_hoisted(branch.body)) for branch in node.branches])
        if isinstance(node, _Choice)
        else node
        for node in nodes
    ]


def _moved(nodes: list[_Node]) -> list[_Node] | None:
    """As they must be within another choice; None if they hold a # that would mean something else there."""
    if any(isinstance(node, _Number | _Hashes) and node.is_fixed for node in nodes):
        return None
    return [replace(node, moved=True) if isinstance(node, _Number) else node for node in nodes]


def _parts(
    nodes: list[_Node], parent: _Choice | None, doubles: bool, codes: Mapping[str, Token]
) -> Iterator[str | Phrase]:
    counts = bool(parent and parent.number)
    atoms = rf"(?<!')(?:'')*+{_QUOTED[counts]}|{_ARGUMENT}" + ("|#" if parent else "")
    dialect = Dialect(atoms, _unescape, partial(_escape, counts=counts, doubles=doubles), codes)
    run: list[str] = []
    for node in nodes:
        match node:
            case str():
                run.append(node)
            case _Number():
                run.append(f"{{{node.name}, number}}" if node.moved else "#")
            case _Hashes():
                run.append(f"'{node.text}'" if counts else node.text)
            case _Choice():
                yield from phrases_of("".join(run), dialect)
                run.clear()
                yield node.head
                for branch in node.branches:
                    yield branch.gap + branch.selector + branch.opener
                    yield from _parts(branch.body, node, doubles, codes)
                    yield "}"
                yield node.tail
    text = "".join(run)
    # An apostrophe that ended the message would now quote its branch's closing brace.
    is_open = parent and re.sub(f"''|{_QUOTED[counts]}", " ", text).endswith("'")
    yield from phrases_of(text[:-1] + ("''" if doubles else "’") if is_open else text, dialect)


def _unescape(text: str) -> str:
    return text.replace("''", "'")


def _escape(text: str, counts: bool, doubles: bool) -> str:
    """Not all readers undo a doubled apostrophe, so we write one only if the message already has one."""
    text = text.replace("'", "''") if doubles else _RISKY_APOSTROPHE.sub("’", text)
    return re.sub("[{}#](?:[{}#]|'')*" if counts else "[{}](?:[{}]|'')*", r"'\g<0>'", text)
