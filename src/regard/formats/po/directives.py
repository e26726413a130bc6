"""The format strings that an entry's flags announce. A program may crash if a translation changes them."""

import re
from collections.abc import Iterator, Sequence

_PRINTF = re.compile(
    r"%%|%(?:\{\w+\}|<\w+>\w?|"
    r"(?:\d+\$|\([^()%]*\))?[-+#0']*+(?:\d++|\*)?(?:\.(?:\d++|\*))?[hlLqjz]{0,2}[A-Za-z@])|(%)"
)
_BRACES = re.compile(r"\{\{|\}\}|\{(?:[^{}]|\{[^{}]*+\})*+\}|([{}])")
_SYNTAXES = {
    **dict.fromkeys(("awk", "c", "go", "java-printf", "javascript", "lua", "objc"), _PRINTF),
    **dict.fromkeys(("perl", "php", "python", "ruby", "tcl"), _PRINTF),
    **dict.fromkeys(("c++", "csharp", "python-brace", "rust"), _BRACES),
}
_TAG = re.compile(r"(<\w[^<>=]*+=[^<>]*+>)")
_DOUBLED = ("%%", "{{", "}}")
_BY_POSITION = re.compile(r"%(?![({<]|\d+\$)|\{[}:!]")


def escaped(translation: str, source: str, flags: Sequence[str]) -> str:
    """With each % or brace doubled that belongs to none of the source's directives."""
    for syntax in _syntaxes(flags):
        known = {*_DOUBLED, *(found[0] for found in syntax.finditer(source))}
        parts, position = [], 0
        for found in syntax.finditer(translation):
            if found[0] not in known:
                doubled = re.sub("%" if syntax is _PRINTF else "[{}]", r"\g<0>\g<0>", found[0])
                parts += [translation[position : found.start()], doubled]
                position = found.end()
        translation = "".join([*parts, translation[position:]])
    return translation


def agree(first: str, second: str, flags: Sequence[str]) -> bool:
    """Whether both take the same arguments."""
    return all(_arguments(first, syntax) == _arguments(second, syntax) for syntax in _syntaxes(flags))


def _syntaxes(flags: Sequence[str]) -> Iterator[re.Pattern[str]]:
    return (_SYNTAXES[name] for flag in flags if (name := flag.removesuffix("-format")) in _SYNTAXES)


def _arguments(text: str, syntax: re.Pattern[str]) -> tuple[list[tuple[str, str]], set[str]]:
    """Those taken by position, each with the tag that holds it, as in <a href="%s">; and all."""
    ordered, every = [], set()
    for index, part in enumerate(_TAG.split(text)):
        directives = [
            found[0] for found in syntax.finditer(part) if not found[1] and found[0] not in _DOUBLED
        ]
        ordered += [
            (directive, part if index % 2 else "") for directive in filter(_BY_POSITION.match, directives)
        ]
        every.update(directives)
    return ordered, every
