"""Telling the values in a message file that people read from those that only programs do."""

import re

_FOR_PROGRAMS = re.compile(
    r"""
      \#[0-9a-fA-F]{3,8} | (?:rgb|hsl|var|calc|url)a?\([^()]*+\)          # colours and styles
    | [a-z][a-z0-9+.-]*+:[!-~]++ | [\w.+-]++@[\w-]++\.[\w.-]++            # addresses
    | (?:[.~]{0,2}[/\\]|[A-Z]:\\|[:@#.][\w:])[!-~]*+                      # paths, symbols and selectors
    | (?:application|audio|font|image|text|video)/[\w.+-]++
    | [\w*/\\-]++(?:\.[\w/-]++)*\.[a-z]\w++                               # file names and dotted keys
    | (?=[^_]*+_)\w[\w./-]*+ | [a-z]{2,}+(?:[A-Z][a-z0-9]++)++            # snake_case and camelCase
    | [a-z]{2,3}-[A-Z]{2} | true | false | null | ltr | rtl | [yn]
    | v?[\d.]++(?:px|r?em|pt|vh|vw|-(?:alpha|beta|rc)[\d.]*+)
    | (?=\D*+\d)[0-9a-fA-F-]{7,}+                                         # hashes and UUIDs
    | (?:%[-_0^]?[A-Za-z]|[^A-Za-z\x80-\U0010ffff])++                     # strftime
    | (?:(?:Y{2,4}|y{2,4}|M{1,4}|D{1,2}|d{1,4}|HH?|hh?|mm|ss)(?:[-/.:, ]++|$)){2,}+
    """,
    re.VERBOSE | re.ASCII,
)
# Under these keys, one word in lower case is a name in the program.
_NAMING_KEYS = re.compile(
    r"(?:.*[_.-])?(?:id|key|slug|type|icon|class|colou?r|lang|locale|layout|variant|path)|className|.*[a-z]Id"
)
_NAME = re.compile(r"[a-z][a-z0-9/-]*")
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")


def is_prose(text: str, key: str) -> bool:
    if _FOR_PROGRAMS.fullmatch(text) or _HALF_A_CHARACTER.search(text):
        return False
    return not (_NAME.fullmatch(text) and _NAMING_KEYS.fullmatch(key) and text != key)
