"""Telling which encoding bytes are in, and refusing those that we would misread."""

import codecs
import re
from typing import NamedTuple

from regard.errors import RegardError


class Encoding(NamedTuple):
    codec: str  # Python's name for one that writes no byte order mark itself
    bom: bytes = b""


UTF_8 = Encoding("utf-8")
WINDOWS_1252 = Encoding("cp1252")
# Programs that save Windows-1252 take unmarked bytes for it, and know UTF-8 by its mark.
MARKED_UTF_8 = Encoding("utf-8", codecs.BOM_UTF8)

BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",  # before UTF-16's, which it starts with
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_SIGNATURES = {
    b"%PDF-": "a PDF file",
    b"PK\x03\x04": "a zip archive or an office document",
    b"\xd0\xcf\x11\xe0": "an old Microsoft Office document",
    b"{\\rtf1": "an RTF document",
    b"\x1f\x8b": "a gzip archive",
    b"\xfd7zXZ": "an xz archive",
    b"\x28\xb5\x2f\xfd": "a zstd archive",
    b"\x89PNG": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
}

_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")
_DECODED_UTF8 = re.compile("[^\x00-\x7f\udc80-\udcff]")

# The rest is matched against bytes read as Windows-1252.
_PUNCTUATION = "\xa0‘’“”«»‹›…–—™®"
# A letter and closing punctuation can be valid UTF-8 by chance, as in „groß“ and « café ».
_UTF8_BY_CHANCE = re.compile(f"[Ç-áã-ï][{_PUNCTUATION}]+")
# At the end of a Latin word they surely are, as in "Fuß…": no text glues a letter of N'Ko there.
# Left out are the first bytes of what is glued there: accents, Greek and Vietnamese letters.
_WORD_END = re.compile(f"(?:(?<=[A-Za-z])(?!á»)[ß-áã-ï]|(?<=[A-Z]{{2}})[Ç-ËÒ-Ü])[{_PUNCTUATION}]+")
_NOT_WESTERN = re.compile(
    rf"""
      \ufffd                                        # a byte that Windows-1252 leaves undefined
    | ([^\0-\x7f{_PUNCTUATION}])(?!\1\1)[^\0-\x7f{_PUNCTUATION}]{{3}}  # whole words of another script
    | [a-z]{{2}}[‚„ƒ†‡ˆ‰¢£¤¥¦§¨¬¯±³¶¸¹¼¾¿][a-z]     # a symbol for a letter: Central European, DOS
    | [a-z][ŠŽŸ]                                    # Mac Roman's ä, é and ü
    | ƒ.ƒ                                           # Shift JIS katakana
    """,
    re.VERBOSE,
)


def encoding_of_head(head: bytes, name: str) -> Encoding | None:
    """The encoding that a file's first bytes call for; None leaves UTF-8 and Windows-1252 open."""
    for signature, kind in _SIGNATURES.items():
        if head.startswith(signature):
            raise RegardError(
                f"{name}: this is {kind}, not plain text; extract its text and save that as UTF-8"
            )
    for mark, codec in BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return Encoding(codec, mark)
    # Latin text in UTF-16 has a NUL in most high bytes and in no low one.
    even, odd = head[0::2], head[1::2]
    for codec, low, high in (("utf-16-le", even, odd), ("utf-16-be", odd, even)):
        if high.count(0) > max(1, len(high) // 2) and 0 not in low:
            return Encoding(codec)
    return None


def misfit(text: str, codec: str) -> str | None:
    """The first character of `text` that `codec` lacks."""
    try:
        text.encode(codec)
    except UnicodeEncodeError as error:
        return text[error.start]
    return None


def recoding_note(name: str, character: str, codec: str) -> str:
    spelt = codec.upper().replace("CP125", "Windows-125")
    return f"{name}: {spelt} has no {character!r}, so the translation is in UTF-8, with a byte order mark"


class EightBitDecoder:
    """Chooses between UTF-8 and Windows-1252 at a file's first non-ASCII line, and holds the rest to it."""

    def __init__(self, name: str, marked_utf8: bool) -> None:
        self._name = name
        self._utf8_since = 1 if marked_utf8 else 0
        self._western_since = 0

    @property
    def is_western(self) -> bool:
        return bool(self._western_since)

    def decode(self, text: str, number: int) -> str:
        """Finish decoding a non-ASCII line that was read as UTF-8 with surrogate escapes."""
        if not self._western_since and self._is_utf8(text):
            self._utf8_since = self._utf8_since or number
            return text
        if self._utf8_since:
            raise self._mixed(number, utf8=self._utf8_since, other=number)
        self._western_since = self._western_since or number
        western = _as_windows_1252(text)
        # Valid UTF-8 counts as one ordinary letter here, so that a mixed file is named as such below.
        if _NOT_WESTERN.search(_as_windows_1252(_DECODED_UTF8.sub("\udce9", text))):
            raise RegardError(
                f"{self._name}:{number}: the text is neither UTF-8 nor Windows-1252; "
                "convert it, for example with `iconv -f ITS_ENCODING -t UTF-8`"
            )
        if not all(_UTF8_BY_CHANCE.fullmatch(_as_windows_1252(c)) for c in set(_DECODED_UTF8.findall(text))):
            raise self._mixed(number, utf8=number, other=self._western_since)
        return western

    def _is_utf8(self, text: str) -> bool:
        if _ESCAPED_BYTE.search(text):
            return False
        return bool(self._utf8_since) or not _WORD_END.sub("", _as_windows_1252(text)).isascii()

    def _mixed(self, number: int, utf8: int, other: int) -> RegardError:
        where = "this line" if utf8 == other else f"line {utf8} is UTF-8 and line {other} is not, so the file"
        return RegardError(
            f"{self._name}:{number}: {where} mixes UTF-8 with other bytes; save all of it as UTF-8"
        )


def _as_windows_1252(text: str) -> str:
    return text.encode("utf-8", "surrogateescape").decode("cp1252", "replace")
