"""Dividing a message into the phrases to translate, with their tags as marks, and what lies between them."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from typing import Literal, NamedTuple

from regard.text.content import Content, Mark, MarkKind, content_of, words_of

MAX_NESTING = 100

_TAG = r"""<(?P<closes>/?)(?P<name>\w[\w.:-]*+)(?:\s[^<>=]*+=(?:"[^"<]*+"|[^<>])*+|\s*+/?)>"""
# Placeholders and code are found later, and must get there in one piece.
_WHOLE = r"\{[^{}\n]*+\}|`[^`\n]*+`|%<\w++>"
# The bar that some libraries put between plural forms, a heading's rule, and the gap between columns.
_DIVIDER = r"(?<= )\|(?= )|(?<!\S)[=*~-]{4,}+(?!\S)|(?<=\S) {3,}+(?=\S)"
_BLOCKS = "blockquote dd div dl dt h1 h2 h3 h4 h5 h6 hr li ol p table tbody td th thead tr ul"
_VERBATIM = frozenset(("code", "kbd", "pre", "samp", "script", "style", "tt", "var"))
_KINDS: Mapping[str, "Kind"] = {"br": "break", "img": "atom", **dict.fromkeys(_BLOCKS.split(), "wall")}
_SENTENCE_END = re.compile(r"""[.!?:。！？]["')”’]?(?:</\w+>)?$""")
_LIST_ITEM = re.compile(r"[-*•(\[]|\d+[.)]\s")
_WRAPPED_LENGTH = 50
_NOT_FROM_A_MODEL = re.compile("[\0\x04\r\n\ufffe\uffff]+")
_ELISION = re.compile(r"(?<=\w)'(?=\{)")

# A sentence may go on after a break, but never after a wall.
Kind = MarkKind | Literal["text", "space", "break", "wall"]


class MessageError(Exception):
    """One message cannot be translated safely. The rest of its file can."""


class Token(NamedTuple):
    kind: Kind
    text: str
    name: str = ""  # which an open token shares with its close


def _without_elision(text: str) -> str:
    # If the program reads its messages as ICU, the apostrophe in l'{name} would quote the placeholder.
    return _ELISION.sub("’", text)


@dataclass(frozen=True)
class Dialect:
    atoms: str = "(?!)"  # the pattern of its own placeholders
    unescape: Callable[[str], str] = str
    escape: Callable[[str], str] = _without_elision
    # A file's inline elements, each under the `stand_in` that takes its place in the message.
    codes: Mapping[str, Token] = field(default_factory=dict)


STAND_IN = re.compile("\ufffe[0-9]+\uffff")


def stand_in(number: int) -> str:
    return f"\ufffe{number}\uffff"  # no XML text can hold these


@dataclass(frozen=True)
class Phrase:
    text: str  # as the message has it
    content: Content
    spellings: Mapping[Mark, Token]
    escape: Callable[[str], str]

    def write(self, translation: Content) -> str:
        if translation == self.content:
            return self.text
        has_only_tags = "<" in self.text and "<" not in words_of(self.content)
        is_break = [isinstance(item, Mark) and self.spellings[item].kind == "break" for item in translation]
        parts = []
        for item, follows, precedes in zip(
            translation, [False, *is_break], [*is_break[1:], False], strict=False
        ):
            if isinstance(item, Mark):
                parts.append(self.spellings[item].text)
                continue
            text = _NOT_FROM_A_MODEL.sub(" ", item)
            text = text.lstrip() if follows else text
            text = text.rstrip() if precedes else text
            parts.append(self.escape(text.replace("<", "&lt;") if has_only_tags else text))
        return "".join(parts).strip() or self.text


def phrases_of(message: str, dialect: Dialect) -> Iterator[str | Phrase]:
    """Strings are the parts that stay as they are."""
    tokens = list(_with_spaces_joined(_paired(_tokens(message, dialect), bool(dialect.codes))))
    depth = start = line_start = 0
    for index, token in enumerate(tokens):
        depth += (token.kind == "open") - (token.kind == "close")
        if token.kind not in ("break", "wall"):
            continue
        line = "".join(token.text for token in tokens[line_start:index])
        line_start = index + bool(token.text.strip(" "))  # a line keeps its gap, which shows it has columns
        if depth or (token.kind == "break" and _goes_on(line, tokens[index + 1].text)):
            continue
        yield _phrase(tokens[start:index], dialect)
        yield token.text
        start = index + 1


@cache
def _pattern(atoms: str, has_codes: bool) -> re.Pattern[str]:
    markup = f"(?P<code>{STAND_IN.pattern})" if has_codes else f"(?P<tag>{_TAG})|{_WHOLE}"
    return re.compile(rf"(?P<atom>{atoms})|{markup}|(?P<break>\r\n?|\n)|(?P<wall>{_DIVIDER})")


def _tokens(message: str, dialect: Dialect) -> Iterator[Token]:
    """They begin and end with a wall."""
    yield Token("wall", "")
    position = 0
    for found in _pattern(dialect.atoms, bool(dialect.codes)).finditer(message):
        if not found.lastgroup:
            continue
        yield from _text_tokens(message[position : found.start()])
        position = found.end()
        match found.lastgroup:
            case "code":
                yield dialect.codes[found[0]]._replace(text=found[0])
            case "tag":
                kind: Kind = "close" if found["closes"] else "atom" if found[0].endswith("/>") else "open"
                yield Token(_KINDS.get(name := found["name"].lower(), kind), found[0], name)
            case "atom" | "break" | "wall" as group:
                yield Token(group, found[0])
    yield from _text_tokens(message[position:])
    yield Token("wall", "")


def _text_tokens(text: str) -> Iterator[Token]:
    start = len(text) - len(text.lstrip())
    end = max(start, len(text.rstrip()))
    tokens = Token("space", text[:start]), Token("text", text[start:end]), Token("space", text[end:])
    return (token for token in tokens if token.text)


def _paired(tokens: Iterator[Token], are_codes: bool) -> list[Token]:
    """Those that are left as open and close tokens nest."""

    def alone(token: Token) -> Token:
        is_word = token.kind == "open" and "=" not in token.text  # as in "usage: run <file>"
        return token._replace(kind="wall" if are_codes else "atom" if is_word else "point")

    result: list[Token] = []
    opened: list[int] = []
    for token in tokens:
        if token.kind == "open":
            opened.append(len(result))
            if len(opened) > MAX_NESTING:
                raise MessageError(f"its tags are nested more than {MAX_NESTING} deep")
        elif token.kind == "close" and all(result[index].name != token.name for index in opened):
            token = alone(token)
        elif token.kind == "close":
            while result[index := opened.pop()].name != token.name:
                result[index] = alone(result[index])
            if token.name in _VERBATIM:
                token = Token("atom", "".join(inner.text for inner in result[index:]) + token.text)
                del result[index:]
        result.append(token)
    for index in opened:
        result[index] = alone(result[index])
    return result


def _with_spaces_joined(tokens: list[Token]) -> Iterator[Token]:
    """Breaks and walls take in the spaces around them, and two breaks make a wall."""
    for is_gap, group in groupby(tokens, lambda token: token.kind in ("space", "break", "wall")):
        run = list(group)
        if not is_gap:
            yield from run
            continue
        kinds = [token.kind for token in run if token.kind != "space"]
        kind: Kind = "break" if kinds == ["break"] else "wall" if kinds else "text"
        yield Token(kind, "".join(token.text for token in run))


def _goes_on(line: str, following: str) -> bool:
    """Whether a line break only wraps a sentence."""
    if _SENTENCE_END.search(line[-20:]) or _LIST_ITEM.match(following) or "   " in line or "\t" in line:
        return False
    return following[0].islower() or line.endswith(",") or len(line) >= _WRAPPED_LENGTH


def _phrase(tokens: list[Token], dialect: Dialect) -> str | Phrase:
    text = "".join(token.text for token in tokens)
    if not any(token.kind == "text" and any(map(str.isalpha, token.text)) for token in tokens):
        return text
    items: list[str | Mark] = []
    spellings: dict[Mark, Token] = {}
    opened: list[int] = []
    for number, token in enumerate(tokens):
        shown = STAND_IN.sub(lambda found: dialect.codes.get(found[0], Token("text", "")).text, token.text)
        match token.kind:
            case "text" | "space":
                items.append(dialect.unescape(token.text))
                continue
            case "break" | "wall":
                items.append(" ")  # a point is no part of the sentence, so it would not part two words
                mark, token = Mark("point", number, shown), token._replace(kind="break")
            case "open":
                opened.append(number)
                mark = Mark("open", number, shown)
            case kind:
                mark = Mark(kind, opened.pop() if kind == "close" else number, shown)
        items.append(mark)
        spellings[mark] = token
    return Phrase(text, content_of(items), spellings, dialect.escape)
