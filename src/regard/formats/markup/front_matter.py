"""The YAML or TOML at the top of a page. Most of it steers the site's generator, so few keys are prose."""

import json
import re
import tomllib
from collections.abc import Iterator
from functools import partial

from regard.formats.markup.pieces import Piece
from regard.formats.markup.rewriting import Item, Rewriter

_PROSE_KEY = "title|subtitle|linkTitle|sidebar_label|description|summary|excerpt|abstract|tagline|caption"
_DEEPEST = 100

# In Markdown it could also be a rule and a heading, so after any comments it must have a key.
_FRONT_MATTER = re.compile(
    r"""
    \s*+ (?P<fence>---|\+\+\+) [ \t]*+\r?\n
    (?= (?:\s*+\#.*+\n)*+ \s*+ (?:(?P=fence) | \[[\w.\[\]]++\s | [^\s\[][^\n:=]*+[:=]) )
    (?P<body> (?:.*+\n)*? )
    (?:(?P=fence)|\.\.\.) [ \t]*+(?:\r?\n|\Z)
    """,
    re.VERBOSE,
)
_YAML_PROPERTIES = re.compile(r"\A(?:[&!]\S*+\s*+)++")
_TOML_STRING = re.compile(
    rf"""^(?:{_PROSE_KEY})[ \t]*=[ \t]*("{{3}}.*?"{{3}}|'{{3}}.*?'{{3}}|"(?:[^"\\]|\\.)*+"|'[^']*+')""",
    re.MULTILINE | re.DOTALL,
)
# What YAML reads as this very string, without quotes.
_PLAIN = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)[^\W\d_](?:[\w ,.!?()'’/-]*[\w.!?)])?")


def read_front_matter(rewriter: Rewriter) -> int:
    """Where the page itself starts."""
    text = rewriter.text
    found = _FRONT_MATTER.match(text if "\n" in text else text.replace("\r", "\n"))
    if not found:
        return 0
    offset, is_yaml = found.start("body"), found["fence"] == "---"
    try:
        for value, start, end in list((_yaml_values if is_yaml else _toml_values)(found["body"])):
            is_plain = is_yaml and found["body"][start] not in "\"'"
            lines = [
                Piece("stop", offset + start, offset + start, tag="\n")
                if line == "\n"
                else Piece("text", offset + start, offset + start, line)
                for line in re.findall(r"\n|.+", value)
            ]
            rewriter.add(lines, partial(_spell, is_plain), (offset + start, offset + end))
    except (ValueError, RecursionError):
        language = "YAML" if is_yaml else "TOML"
        rewriter.warn(0, f"the front matter is not valid {language}, so none of it is translated")
    return found.end()


def _yaml_values(body: str) -> Iterator[tuple[str, int, int]]:
    import yaml  # most pages have no front matter

    depth, key = 0, None
    try:
        for event in yaml.parse(body, yaml.SafeLoader):
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth == 1 and isinstance(event, yaml.NodeEvent):
                if isinstance(event, yaml.ScalarEvent) and re.fullmatch(_PROSE_KEY, key or ""):
                    start, end = (mark.index for mark in (event.start_mark, event.end_mark) if mark)
                    written = _YAML_PROPERTIES.sub("", body[start:end])
                    yield event.value, end - len(written), end - len(written) + len(written.rstrip())
                key = getattr(event, "value", "") if key is None else None
            depth += isinstance(event, yaml.CollectionStartEvent)
            if depth > _DEEPEST:
                raise ValueError
    except yaml.YAMLError as error:
        raise ValueError from error


def _toml_values(body: str) -> Iterator[tuple[str, int, int]]:
    values = tomllib.loads(body)
    # The keys at the top come before those of any table.
    for found in _TOML_STRING.finditer(body):
        ((key, value),) = tomllib.loads(found[0]).items()
        if values.pop(key, None) == value:
            yield value, *found.span(1)


def _spell(may_be_plain: bool, items: list[Item]) -> str:
    value = "".join(piece.text or piece.tag if piece else text for text, piece in items)
    # A string of JSON is also one of YAML and of TOML.
    return value if may_be_plain and _PLAIN.fullmatch(value) else json.dumps(value, ensure_ascii=False)
