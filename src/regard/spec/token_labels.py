"""Tokens as a person reads them, whichever way their vocabulary marks words and bytes."""

from collections.abc import Callable
from typing import Any

from regard.spec.token_bytes import BYTE_OF, FALLBACK, steps_of

_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}
_STRAY_BYTES = range(0xDC80, 0xDD00)  # what "surrogateescape" makes of bytes that are no character


def labelling(decoder: dict[str, Any] | None) -> Callable[[str], str]:
    """From a token of a tokenizer.json with this `decoder` to its label."""
    steps = {step["type"]: step for step in steps_of(decoder)} if decoder else {}

    def label(piece: str) -> str:
        if "WordPiece" in steps:
            rest = piece.removeprefix(steps["WordPiece"]["prefix"])
            return readable(rest if rest and rest != piece else f" {piece}")
        if "ByteFallback" in steps and (byte := FALLBACK.fullmatch(piece)):
            return _of_bytes(bytes.fromhex(byte[1]))
        if "ByteLevel" in steps and BYTE_OF.keys() >= set(piece):
            return _of_bytes(bytes(BYTE_OF[character] for character in piece))
        return readable(piece.replace("▁", " "))

    return label


def readable(text: str) -> str:
    """With what would not show spelt out."""
    return text if text.isprintable() else "".join(map(_visible, text))


def _of_bytes(content: bytes) -> str:
    return readable(content.decode(errors="surrogateescape"))


def _visible(character: str) -> str:
    if character.isprintable():
        return character
    if (code := ord(character)) in _STRAY_BYTES:
        return f"<0x{code & 0xFF:02X}>"
    return _ESCAPES.get(character, f"<U+{code:04X}>")
