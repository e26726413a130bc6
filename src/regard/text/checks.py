"""What may be wrong with a translation, as far as that shows without knowing what it means."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from regard.text.languages import UNSPACED
from regard.text.numbers import added_numbers, lost_numbers, numbers_in

FaultKind = Literal["empty", "slot", "cut", "loop", "short", "long", "term", "number", "spelling"]

_WORD = re.compile(rf"(?:(?![{UNSPACED}])[^\W_])+|[{UNSPACED}]")
_STUTTER = re.compile(r"([^\d\s]{1,8}?)\1{5,}")
_DENSE = re.compile("[\u3400-\u9fff\U00020000-\U0003ffff]"), re.compile("[\u3040-\u30ff\uac00-\ud7af]")
_LONGEST_PHRASE, _LABEL_WORDS = 24, 3
# In letters. Chosen on references, for about one false alarm in 500 sentences.
_SHORT, _LONG, _SLACK = 0.62, 2.0, 12


class Fault(NamedTuple):
    kind: FaultKind
    message: str


def find_faults(source: str, translation: str, languages: tuple[str | None, str | None]) -> Iterator[Fault]:
    if (repeated := find_loop(source, translation)) is not None:
        yield Fault("loop", f"the translation repeats {translation[slice(*repeated)].strip(' ,')[:30]!r}")
    expected, found = _length(source), _length(translation)
    if found < _SHORT * expected - _SLACK / 2:
        yield Fault("short", "the translation is far shorter, so something may be missing")
    if found > _LONG * expected + _SLACK:
        yield Fault("long", "the translation is far longer, so something may be made up")
    wanted = numbers_in(source)
    for number in lost_numbers(wanted, translation, languages[1]):
        yield Fault("number", f"the number {'-' * number.negative}{number.written} is missing or changed")
    for number in added_numbers(wanted, source, translation, languages[0]):
        yield Fault("number", f"the translation adds the number {number.written}")


def find_loop(source: str, translation: str) -> tuple[int, int] | None:
    """The span of the needless copies, where the translation repeats itself and the source does not."""
    words, theirs = list(_WORD.finditer(translation)), _WORD.findall(source.lower())
    ours = [word[0].lower() for word in words]
    if (run := _repetition(ours, is_label=len(theirs) <= _LABEL_WORDS)) and not _repeats(theirs, run[2]):
        return words[run[0] - 1].end(), words[run[1] - 1].end()
    if (stutter := _STUTTER.search(translation)) and not _STUTTER.search(source):
        return stutter.end(1), stutter.end()
    return None


def without_loops(source: str, translation: str) -> str:
    while span := find_loop(source, translation):
        translation = translation[: span[0]] + translation[span[1] :]
    return translation


def _repetition(words: list[str], *, is_label: bool) -> tuple[int, int, int] | None:
    """Where the copies of a phrase start and end, and its size. "die die" and "nous nous" are grammar."""
    if len(set(words)) == len(words):
        return None
    for size in range(1, min(_LONGEST_PHRASE, len(words) // 2) + 1):
        run = 0
        for index in range(size, len(words) + 1):
            if index < len(words) and words[index] == words[index - size]:
                run += 1
                continue
            if run >= size:
                letters = sum(map(str.isalpha, "".join(words[index - size : index])))
                whole = is_label and run + size == len(words)
                if letters and (run >= 2 * size or whole or letters >= (4 if is_label else 10)):
                    return index - run, index - run % size, size
            run = 0
    if is_label and len(words) == 3 and words[0] == words[2] and len(words[0]) > 3:  # "Save and Save"
        return 1, 3, 2
    return None


def _repeats(words: list[str], size: int) -> bool:
    """Whether a word comes again about as soon as in the translation."""
    return any(word in words[index + 1 : index + 2 * size + 1] for index, word in enumerate(words))


def _length(text: str) -> int:
    """In letters and digits, of which a Chinese character is worth three and a syllable two."""
    length = sum(map(str.isalnum, text))
    return (
        length if text.isascii() else length + 2 * len(_DENSE[0].findall(text)) + len(_DENSE[1].findall(text))
    )
