"""TOML from users' files."""

import re
import tomllib
from typing import Any

# tomllib needs time and memory in the square of a dotted key's length.
_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){100}""")


def parse_toml(text: str) -> dict[str, Any]:
    """Raises ValueError, which for a fault of syntax is a TOMLDecodeError."""
    if _LONG_KEY.search(text):
        raise ValueError("a key has over 100 parts")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ValueError("values are nested too deeply") from None
