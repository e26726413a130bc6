"""Where the inline markup of a paragraph lies. The parser keeps no offsets, so we watch its rules at work."""

import re
from functools import cache
from typing import NamedTuple

from markdown_it import MarkdownIt, rules_inline
from markdown_it.helpers import parseLinkLabel
from markdown_it.parser_inline import RuleFuncInlineType
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markdown_it.utils import EnvType

from regard.formats.markup import templates

# The ends of each kind of emphasis, by the parser's name for it, which is also its tag in HTML.
EMPHASIS = {"em": "*", "strong": "**", "s": "~~"}

# What GitHub and the common site generators add to CommonMark. Each group's name is the kind of its span.
_EXTENSIONS = re.compile(
    r"""
      (?P<stop>       \A\[[ xX]\](?=\s) )
    | (?P<point>      \[\^[^\[\]\s]++\] )
    | (?P<break>      \\\n[ \t]*+ )
    | (?P<attributes> \{(?::|[ ]?[#.][\w-]|[\w-]++=)[^{}\n]*+\} )
    | (?P<display>    \$\$ (?:[^$\\]|\\.)++ \$\$ )
    | (?P<url>        (?<![^\W_]) (?:https?://|ftp://|www\.) (?:[^\s<>\[\]()`|]|\([^\s<>()]*+\))+
                      (?<![?!.,:;*_~'"’”“»\\])
                    | (?<![^\W_]|[.+-]) [^\W_][\w.+-]{0,63}+ @ [\w-]++ (?:\.[\w-]*[^\W_])+ )
    | (?P<word>       \$(?!\s) (?:[^$\\`]|\\.)++ (?<!\s)\$(?!\d) | \$`[^`]++`\$
                    | \\{1,2}\( (?=[^()\n]*?(?:[_^=]|\\[a-z])) (?:(?!\\{1,2}[()]).)++ \\{1,2}\)
                    | (?<![^\W_]) (?: :(?:[a-z][a-z\d_+-]*+|[+-]1|100): | @[a-zA-Z](?:[\w/-]*[a-zA-Z\d])? )
                      (?![^\W_]) )
    | (?P<atom>       (?: \[\[[^\[\]\n]++\]\] | \[-?@[^\[\]]++\] | \A\[(?i:toc)\]\Z ) (?![(\[]) )
    """,
    re.VERBOSE | re.DOTALL,
)
_FIRST_CHARACTERS = re.compile(r"[\n!$&*:<@\[\\\]^_`{~]|https?://|ftp://|www\.|(?<![\w.+-])[\w.+-]++@")


class Span(NamedTuple):
    start: int
    end: int
    kind: str  # a group of _EXTENSIONS, a rule of the parser, or "open" or "close" of emphasis
    tag: str = ""  # of emphasis
    label_end: int = 0  # of a link, an image or a note: the offset of its closing bracket


class _State(StateInline):
    """The parser makes a plain state for an image's text, where we note nothing."""

    def __init__(self, text: str, env: EnvType, offset: int) -> None:
        super().__init__(text, _parser(), env, [])
        self.offset = offset
        self.spans: list[Span] = []
        self.delimiter_tokens: list[tuple[int, Token]] = []


def spans_in(text: str, start: int, end: int, env: EnvType) -> list[Span]:
    """In the order in which they start. Only a link has others within it."""
    state = _State(templates.masked(text[start:end]), env, start)
    state.md.inline.tokenize(state)
    for rule in state.md.inline.ruler2.getRules(""):
        rule(state)
    for position, token in state.delimiter_tokens:
        # Of two asterisks that make strong emphasis, the inner one stands for both.
        first = position - (token.type == "strong_open")
        if token.nesting:
            kind = "open" if token.nesting > 0 else "close"
            state.spans.append(Span(first, first + len(token.markup), kind, token.tag))
    return sorted(state.spans)


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"strikethrough_single_tilde": True}).enable("strikethrough")
    parser.validateLink = lambda url: True  # type: ignore[method-assign]
    parser.inline.terminator_re = _FIRST_CHARACTERS
    parser.inline.ruler2.disable("fragments_join")
    rules = parser.inline.ruler
    rules.after("text", "extension", _extension)
    rules.before("link", "note", _watched("note", _note))
    rules.at("backticks", _watched("code", rules_inline.backtick))
    rules.at("strikethrough", _watched("delimiters", rules_inline.strikethrough.tokenize))
    rules.at("emphasis", _watched("delimiters", rules_inline.emphasis.tokenize))
    for name in ("link", "image", "autolink", "html_inline"):
        rules.at(name, _watched(name, getattr(rules_inline, name)))
    return parser


def _watched(kind: str, rule: RuleFuncInlineType) -> RuleFuncInlineType:
    def watching(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        if not rule(state, silent):
            return False
        if silent or not isinstance(state, _State):
            return True
        first, last = state.offset + start, state.offset + state.pos
        if kind == "delimiters":
            tokens = state.tokens[-1:] if state.src[start] == "~" else state.tokens[first - last :]
            state.delimiter_tokens += enumerate(tokens, first)
        elif kind in ("link", "image", "note"):
            label_end = state.offset + parseLinkLabel(state, start + (kind != "link"))
            state.spans.append(Span(first, last, kind, label_end=label_end))
        elif len(state.tokens) > count:  # backticks without their like are text
            state.spans.append(Span(first, last, kind))
        return True

    return watching


def _extension(state: StateInline, silent: bool) -> bool:
    found = _EXTENSIONS.match(state.src, state.pos, state.posMax)
    # Looking ahead, the parser would take a bracket that we consume for a link within a link.
    if not found or (silent and found[0][0] == "["):
        return False
    if not silent:
        state.push("extension", "", 0)
        if isinstance(state, _State):
            state.spans.append(
                Span(state.offset + found.start(), state.offset + found.end(), str(found.lastgroup))
            )
    state.pos = found.end()
    return True


def _note(state: StateInline, silent: bool) -> bool:
    """A footnote ^[with its text in place]."""
    if not state.src.startswith("^[", state.pos) or (end := parseLinkLabel(state, state.pos + 1)) < 0:
        return False
    if state.src.startswith(("(", "["), end + 1):
        return False
    if not silent:
        state.push("note", "", 0)
    state.pos = end + 1
    return True
