"""Liquid, Jinja, Vue, Hugo and PHP, which hold characters that would mislead a parser of the page."""

import re

from regard.formats.markup.pieces import Piece

# No pattern runs past another of its own openers, so that unclosed ones cost no more than linear time.
CODE_BLOCK = r"""
    \{%-?\s*(?P<liquid>highlight|comment)\b (?:(?!\{%-?\s*(?:end)?(?P=liquid)\b).)*+ \{%-?\s*end\w+\s*-?%\}
  | \{\{<\s*highlight\b (?:(?!\{\{<\s*/?highlight\b).)*+ \{\{<\s*/highlight\s*>\}\}
"""
_TAG = r"""
    \{\{\{? (?:(?!\{\{|\}\}|</|-->)[^`])*+ \}\}\}?
  | \{%     (?:(?!\{%|%\}|</|-->)[^`])*+ %\}
  | \{\#\s  (?:(?!\{\#|\#\}|</|-->)[^`])*+ \#\}
"""
_PHP = r"<\?(?:php|=) (?:(?!<\?|\?>).)*+ \?>"
_QUOTED = r"\{%-?\s*raw\s*-?%\} (?:`[^`\n]++`|\{\{[^{}\n]*+\}\}) \{%-?\s*endraw\s*-?%\}"
# A page about templates may name a block's two ends as code, with prose between them.
TEMPLATE = re.compile(f"{_QUOTED}|(?<!`)(?<!<code>)(?:{CODE_BLOCK}|{_PHP})|{_TAG}", re.VERBOSE | re.DOTALL)
ONE_LINE = re.compile(_TAG.replace("[^`]", r"[^`\n]"), TEMPLATE.flags)

_CONTROL_FLOW = re.compile(
    r"""
      \{%[-+]?\s* (?:end\w*|if\w*|els\w+|elif|unless|for|empty|case|when|raw(?=[\s%}-]*+\Z)
                    |block\w*|plural|capture|with|comment|highlight|trans(?=\s*-?%))\b
    | \{\{[-~]?\s* (?:[#/^!<%]|(?:if|else|end|range|with|define|block)\b)
    | \{\# | <\?php(?!\s+echo)
    """,
    re.VERBOSE,
)
_REST_OF_LINE = re.compile(r"[ \t]*+(?:[\r\n]|\Z)")
_FILLER = "§"


def masked(text: str, pattern: re.Pattern[str] = TEMPLATE) -> str:
    """With each template as a word of the same length."""
    return pattern.sub(lambda found: _FILLER * len(found[0]), text)


def template_piece(text: str, start: int, end: int) -> Piece:
    """A value is part of its sentence. Words must not move into another branch or out of a loop."""
    is_block = text.startswith("{%", start) and stands_alone(text, start, end)
    return Piece("stop" if is_block or _CONTROL_FLOW.match(text, start, end) else "atom", start, end)


def stands_alone(text: str, start: int, end: int) -> bool:
    return bool(_REST_OF_LINE.match(text, end)) and not text[text.rfind("\n", 0, start) + 1 : start].strip()
