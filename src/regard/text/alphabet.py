"""The characters that a model cannot read, and how it might be shown them."""

import re
import unicodedata
from collections.abc import Callable, Iterator

from regard.text.languages import UNSPACED
from regard.text.patterns import Stretch

# Typography that says nothing which the plain form does not. Few vocabularies have it.
_PLAIN = str.maketrans("\N{MINUS SIGN}\N{HYPHEN}\N{NON-BREAKING HYPHEN}", "---", "\N{SOFT HYPHEN}")
_UNACCENTED = str.maketrans("łŁøØđĐıð", "lLoOdDid") | str.maketrans(
    {"æ": "ae", "Æ": "Ae", "œ": "oe", "Œ": "Oe"}
)
# A word or a number, or any other character, with the accents that follow.
_UNIT = re.compile(rf"(?:(?![{UNSPACED}])\w[\u0300-\u036f]*|(?<=\d)[.,](?=\d))++|\S")
_AMOUNT = re.compile(r"\d+(?:[.,]\d+)*")
_LONGEST_QUOTED = 12
_LONGEST_UNIT = 2  # of measure, in letters: m² is one stretch, and note² is a word with a sign


def plain(text: str) -> str:
    """As models learn it, with composed letters."""
    return text if text.isascii() else unicodedata.normalize("NFC", text).translate(_PLAIN)


class Alphabet:
    def __init__(self, is_unknown: Callable[[str], bool], read_back: Callable[[str], str]) -> None:
        """The first tells if text is outside the vocabulary, and the second what is left of it as tokens."""
        self._is_unknown, self._read_back = is_unknown, read_back
        self._lacks: dict[str, bool] = {}

    def lacking(self, text: str) -> set[str]:
        text = plain(text)
        found = {character for character in set(text) if self._is_lacking(character)}
        # A vocabulary of whole words knows few letters on their own.
        if any(map(str.isalpha, found)) and not self._is_unknown(text):
            return {character for character in found if not character.isalpha()}
        return found

    def foreign(self, text: str, held: list[str]) -> list[str]:
        """What must be reported of the stretches of `text` that are `held` back from the model.

        That is any with more unreadable letters than a quoted word, or else a text made mostly of such.
        """
        if text.isascii():
            return []
        counts = [self._lacking_letters(stretch) for stretch in held]
        if long := [stretch for stretch, count in zip(held, counts, strict=True) if count > _LONGEST_QUOTED]:
            return long
        return [text] if 2 * sum(counts) > max(2, sum(map(str.isalpha, text))) else []

    def unaccented(self, text: str) -> str | None:
        """With only the accents that the model knows, if it can then read it: "Erdogan"."""
        lacking = self.lacking(text)
        text = "".join(_unaccented(letter) if letter in lacking else letter for letter in plain(text))
        return None if self.lacking(text) else text

    def find_foreign(self, text: str) -> Iterator[Stretch]:
        """Whole words where a letter is lacking, and signs with their amounts."""
        if not (lacking := self.lacking(text)):
            return
        for unit in _UNIT.finditer(text):
            if lacking.isdisjoint(plain(unit[0])) or not (found := self.lacking(unit[0])):
                continue
            start, end = unit.span()
            if any(map(str.isalpha, found)):
                yield Stretch(start, end, "name" if self.unaccented(unit[0]) else "code")
            elif len(unit[0]) > 1 and sum(map(str.isalpha, unit[0])) > _LONGEST_UNIT:
                yield from (Stretch(i, i + 1, "symbol") for i in range(start, end) if text[i] in found)
            elif amount := _AMOUNT.match(text, end):
                yield Stretch(start, amount.end(), "value")
            else:
                is_word = any(map(str.isalnum, unit[0])) or unicodedata.category(unit[0][0]) == "Sc"
                yield Stretch(start, end, "value" if is_word else "symbol")

    def _lacking_letters(self, text: str) -> int:
        lacking = set() if text.isascii() else self.lacking(text)
        return sum(c.isalpha() and c in lacking for c in text)

    def _is_lacking(self, character: str) -> bool:
        if (lacks := self._lacks.get(character)) is None:
            # Tokenizers fold superscripts and fractions into plain digits, so 10⁶ would become 106.
            foldable = unicodedata.category(character) in ("No", "Nl", "So", "Sm", "Sk")
            lacks = self._lacks[character] = not character.isspace() and (
                self._is_unknown(character) or (foldable and character not in self._read_back(character))
            )
        return lacks


def _unaccented(letter: str) -> str:
    base = unicodedata.normalize("NFD", letter.translate(_UNACCENTED))
    return "".join(part for part in base if not unicodedata.combining(part)) or letter
