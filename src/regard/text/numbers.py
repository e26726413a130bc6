"""Comparing the numbers of a text and its translation, whichever separators each language uses."""

import re
import unicodedata
from collections import Counter
from typing import NamedTuple

from regard.text.languages import number_words

# Groups of three may be set off by a space. Whether a point or comma is decimal shows in what follows it.
_NUMBER = re.compile(r"(?:[1-9]\d{0,2}(?:[ \xa0\u202f\u2009'’]\d{3})+(?!\d)|\d+)(?:[.,]\d+|h\d\d\b)*")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(\D)\d{3}(?:\1\d{3})*(?!\d)")
_MINUS = re.compile(r"(?:^|(?<=[^\d\s%] )|(?<=[(=]))[-−]$")
_AFTERNOON = re.compile(r"(?i)\s?p\.?m\b")
_DECADE = re.compile(r"['’]?s\b")
_IN_WORDS = 12  # up to here, any language may write a word
_BY_MYRIADS = ("ja", "ko", "zh")  # 2 million is 200万


class Number(NamedTuple):
    written: str
    value: str  # without separators of thousands, and with a point for any other
    others: tuple[str, ...] = ()  # values that say the same: 17 for 5 pm
    negative: bool = False


def numbers_in(text: str) -> list[Number]:
    numbers = []
    for match in _NUMBER.finditer(text):
        value, end = _value(match[0]), match.end()
        others = []
        hour, point, minutes = value.partition(".")
        if len(hour) <= 2 and _AFTERNOON.match(text, end):
            others.append(f"{int(hour) % 12 + 12}{point}{minutes}")
        if len(value) == 4 and _DECADE.match(text, end):
            others.append(value[2:])
        negative = _MINUS.search(text, max(0, match.start() - 1), match.start()) is not None
        numbers.append(Number(match[0], value, tuple(others), negative))
    return numbers


def lost_numbers(wanted: list[Number], translation: str, language: str | None) -> list[Number]:
    found = numbers_in(translation)
    spare = Counter(number.value for number in found)
    unmatched = [number for number in wanted if not _take(spare, number.value, *number.others)]
    if not unmatched and not any(number.negative for number in wanted):
        return []
    # Dates and lists change their separators, and "2 100-metre races" is two numbers.
    runs = Counter(run for number in found if _take(spare, number.value) for run in _parts(number))
    lost = [
        number
        for number in unmatched
        if not (
            all(_take(runs, part) for part in _parts(number))
            or _is_reworded(number, translation, found, language)
        )
    ]
    signs = len(re.findall(r"(?i)[-−–] ?\d|minus|moins|menos|negati", translation))
    return lost + [number for number in wanted if number.negative and number not in lost][signs:]


def added_numbers(wanted: list[Number], source: str, translation: str, language: str | None) -> list[Number]:
    """Those that the source, in that `language`, has less often, and cannot have had as words."""
    spare = Counter(value for number in wanted for value in (number.value, *number.others))
    extra = [number for number in numbers_in(translation) if not _take(spare, number.value)]
    doubled = [number for number in extra if number.value in spare and len(number.value) > 2]
    words = number_words(language)
    if wanted or not words or re.search("|".join(words.values()), source.lower()):
        return doubled
    return [number for number in extra if len(number.value) > 2]


def number_pattern(number: Number, language: str | None) -> re.Pattern[str]:
    """Its usual spellings. This is quick enough for every step of a search, and `lost_numbers` is not."""
    spellings = [re.escape(number.written)]
    for value in (number.value, *number.others):
        whole, *rest = value.split(".")
        groups = [whole[max(0, end - 3) : end] for end in reversed(range(len(whole), 0, -3))]
        spellings.append("[.,:h]".join([r"[ \xa0\u202f.,'’]?".join(groups), *rest]))
    sign = "[-−–]" * number.negative
    word = number_words(language).get(number.value)
    digits = rf"{sign}(?<![\dXYZQ])(?<!\d[.,])0?(?:{'|'.join(spellings)})(?!\d|[.,](?!00\b)\d)"
    return re.compile(f"{digits}|(?i:{word})" if word and not sign else digits)


def _value(written: str) -> str:
    if not written.isascii():
        written = "".join(str(unicodedata.decimal(character, character)) for character in written)
    if grouped := _THOUSANDS.match(written):
        written = re.sub(r"\D", "", grouped[0]) + written[grouped.end() :]
    value = re.sub(r"\D", ".", written)
    return re.sub(r"^0(?=\d$)|(?<=\d)\.00?$", "", value)


def _parts(number: Number) -> list[str]:
    if " " in number.written or number.value.count(".") > 1:
        return [_value(run) for run in re.findall(r"\d+", number.written)]
    return [number.value]


def _take(spare: Counter[str], *values: str) -> bool:
    for value in values:
        if spare[value] > 0:
            spare[value] -= 1
            return True
    return False


def _is_reworded(number: Number, translation: str, found: list[Number], language: str | None) -> bool:
    if language in _BY_MYRIADS and _figures(number) in map(_figures, found):
        return True
    if words := number_words(language):
        values = [value for value in (number.value, *number.others) if value in words]
        return any(re.search(words[value], translation.lower()) for value in values)
    return number.value.isdigit() and len(number.value) <= 2 and int(number.value) <= _IN_WORDS


def _figures(number: Number) -> str:
    return number.value.replace(".", "").strip("0")
