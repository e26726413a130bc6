"""What the formats for a program's strings share: from messages to segments, and back."""

import re
from collections.abc import Callable, Iterable, Sequence

from regard.formats.document import Reading, Segment
from regard.formats.messages import icu
from regard.formats.messages.phrases import Dialect, MessageError, Phrase, phrases_of
from regard.formats.messages.plurals import plurals_of
from regard.text.content import Content

# Takes the translations of all the file's segments, and gives one message's.
Draft = Callable[[Sequence[Content]], str]

PLAIN = Dialect()
_TWO_WORDS = re.compile(r"[^\W\d_],? [^\W\d_]")


class Messages:
    """Collects the segments of a file's messages, and what the user should hear about them."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self.segments: list[Segment] = []
        self.warnings: list[str] = []
        self.notes: list[str] = []
        self._told_of_forms = False

    def add(self, text: str, line: int, key: str, dialect: Dialect = PLAIN, is_icu: bool = False) -> Draft:
        """A message with a plural or select is always read as ICU; with `is_icu`, any that can be."""
        try:
            divided = self._divide(text, dialect, is_icu)
        except MessageError as error:
            divided = icu.Divided([text], doubt=f"left untranslated, as {error}")
        if divided.doubt:
            self.warn(line, f"{shortened(key)}: {divided.doubt}")
        if divided.has_new_forms:
            self.tell_of_forms(line)
        first = len(self.segments)
        contents = [part.content for part in divided.parts if isinstance(part, Phrase)]
        self.segments += [Segment(content, line, key) for content in contents]

        def draft(translations: Sequence[Content]) -> str:
            own = list(translations[first : first + len(contents)])
            if own == contents and not divided.has_new_forms:
                return text
            remaining = iter(own)
            return "".join(p if isinstance(p, str) else p.write(next(remaining)) for p in divided.parts)

        return draft

    def warn(self, line: int, text: str) -> None:
        self.warnings.append(f"{self._reading.name}:{line}: {text}")

    def tell_of_forms(self, line: int) -> None:
        if not self._told_of_forms:
            self._told_of_forms = True
            self.notes.append(
                f"{self._reading.name}:{line}: from here on, plural forms that the source lacks repeat "
                "the translation of its plural; check their endings"
            )

    def tell_of_copies(self, kept: Iterable[tuple[int, str, str]]) -> None:
        """Given the line, source and translation of entries that stay. A word alone is often the same."""
        if lines := [line for line, text, old in kept if old == text and _TWO_WORDS.search(text)]:
            self.notes.append(
                f"{self._reading.name}:{lines[0]}: kept {counted(len(lines), 'translation', 'translations')} "
                "with the very words of the source; empty any that should be translated"
            )

    def _divide(self, text: str, dialect: Dialect, is_icu: bool) -> icu.Divided:
        has_choice = icu.has_choice(text)
        if has_choice or is_icu:
            try:
                return icu.divide(text, plurals_of(self._reading.target), dialect.codes)
            except MessageError:
                if has_choice:
                    raise
        return icu.Divided(list(phrases_of(text, dialect)))


def fixed(text: str) -> Draft:
    return lambda _: text


def shortened(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:59] + "…")


def counted(number: int, one: str, many: str) -> str:
    return f"1 {one}" if number == 1 else f"{number:,} {many}"
