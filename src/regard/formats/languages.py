"""Comparing the language tags that files and users write, such as de, pt_BR or zh-Hant-TW."""

import re

_SEPARATOR = re.compile("[-_]")
_RIGHT_TO_LEFT = frozenset(("ar", "ckb", "dv", "fa", "he", "iw", "ps", "sd", "ug", "ur", "yi"))


def base_of(tag: str) -> str:
    """The language without its script or region."""
    return _parts(tag)[0]


def is_same_language(tag: str | None, language: str | None) -> bool:
    """In whichever script or region. False if either is unknown."""
    return bool(tag and language and base_of(tag) == base_of(language))


def is_other_locale(tag: str | None, locale: str | None) -> bool:
    """Whether translations for the one are not for the other: zh_CN is no zh-TW, but either may be zh."""
    if not tag or not locale:
        return False
    return any(a and b and a != b for a, b in zip(_parts(tag), _parts(locale), strict=True))


def direction_of(tag: str) -> str:
    """Of its writing, as HTML's `dir` has it."""
    language, script, _ = _parts(tag)
    return "rtl" if (script in ("arab", "hebr") if script else language in _RIGHT_TO_LEFT) else "ltr"


def _parts(tag: str) -> tuple[str, str, str]:
    """The language, the script and the region. gettext's tags may go on with a charset or a modifier."""
    language, *rest = _SEPARATOR.split(re.split("[@.]", tag.strip().lower())[0])
    script = next((part for part in rest if len(part) == 4), "")
    return language, script, next((part for part in rest if len(part) in (2, 3)), "")
