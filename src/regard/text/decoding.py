"""From a stream of bytes to numbered lines, in flat memory.

Every decision rests on a fixed stretch of the input (its head, or one whole line), never on what one
read happened to return, so a file and a slow pipe with the same bytes give the same lines.
"""

import codecs
import itertools
import re
from collections.abc import Callable, Iterator
from typing import AnyStr, BinaryIO, NamedTuple

from regard.errors import RegardError
from regard.files import reporting
from regard.text.encodings import (
    BYTE_ORDER_MARKS,
    MARKED_UTF_8,
    UTF_8,
    WINDOWS_1252,
    EightBitDecoder,
    Encoding,
    encoding_of_head,
)

MAX_LINE_LENGTH = 10_000_000
_READ_SIZE = 256 * 1024
_ENCODING_HEAD = 256
_LINE_END_HEAD = 64 * 1024
_PIECE = 1024 * 1024  # of a line that is read in pieces

_LF_OR_CRLF = re.compile(r"(\r?\n)")
_ANY_LINE_END = re.compile(r"(\r\n?|\n)")
# Text does hold tabs, page breaks, the separators U+001C to U+001F and the Ctrl-Z that ends DOS files.
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1b]")
_NUL = re.compile(r"\x00")


class Line(NamedTuple):
    number: int  # from 1
    text: str
    ending: str  # empty on a last line that has none


class TextReader:
    """Reads a stream once; `name` stands for it in errors."""

    def __init__(self, stream: BinaryIO, name: str) -> None:
        self._name = name
        self._evident, self._chunks = _detect_encoding(_read_chunks(stream, name), name)
        self._eight_bit = EightBitDecoder(name, marked_utf8=self._evident == MARKED_UTF_8)

    @property
    def encoding(self) -> Encoding:
        """That of the lines read so far. ASCII counts as UTF-8."""
        return self._evident or (WINDOWS_1252 if self._eight_bit.is_western else UTF_8)

    def lines(self, *, allow_controls: bool = False, in_pieces: bool = False) -> Iterator[list[Line]]:
        """Yield the lines that each read completes.

        With `allow_controls`, NUL is the only control character that is refused. With `in_pieces`, no line
        is too long: it comes as several with one number, of which only the last has an ending.
        """
        chunks = _decode_chunks(self._chunks, self.encoding.codec)
        number = 1
        try:
            for window in _split_lines(chunks, in_pieces):
                lines = []
                for text, ending in window:
                    _check_line(text, self._name, number, _NUL if allow_controls else _CONTROL)
                    decoded = text if text.isascii() else self._eight_bit.decode(text, number)
                    lines.append(Line(number, decoded, ending))
                    number += bool(ending)
                yield lines
        except UnicodeDecodeError as error:
            raise RegardError(
                f"{self._name}:{number}: this {error.encoding.upper()} text is damaged or cut short; "
                "save it again, as UTF-8"
            ) from error


def read_lines(stream: BinaryIO, name: str, *, allow_controls: bool = False) -> Iterator[list[Line]]:
    """Yield the lines that each read completes, as `TextReader.lines` does."""
    yield from TextReader(stream, name).lines(allow_controls=allow_controls)


def read_text(stream: BinaryIO, name: str) -> Iterator[str]:
    """Yield the text in chunks of bounded size, however long its lines, with LF for every line end."""
    for lines in TextReader(stream, name).lines(in_pieces=True):
        yield "".join(f"{line.text}\n" if line.ending else line.text for line in lines)


def has_controls(text: str) -> bool:
    return _CONTROL.search(text) is not None


def _read_chunks(stream: BinaryIO, name: str) -> Iterator[bytes]:
    # read1 returns what a pipe or terminal has, where read would wait for a full window.
    read = getattr(stream, "read1", stream.read)
    with reporting("read", name):
        while chunk := read(_READ_SIZE):
            yield chunk


def _peek(
    chunks: Iterator[AnyStr], head: AnyStr, size: int, enough: Callable[[AnyStr], bool]
) -> tuple[AnyStr, Iterator[AnyStr]]:
    """Read on until `head` has `size` items or is `enough`; return it, and the chunks from the start."""
    for chunk in chunks:
        head += chunk
        if len(head) >= size or enough(head):
            break
    return head[:size], itertools.chain([head], chunks)


def _detect_encoding(chunks: Iterator[bytes], name: str) -> tuple[Encoding | None, Iterator[bytes]]:
    """The encoding, if the head shows it, and the chunks without a byte order mark."""

    def is_eight_bit(head: bytes) -> bool:
        first_line, line_end, _ = head.partition(b"\n")
        return bool(line_end) and b"\0" not in first_line

    def is_marked(head: bytes) -> bool:
        return len(head) >= len(codecs.BOM_UTF32) and head.startswith(tuple(BYTE_ORDER_MARKS))

    # A first line should settle the matter: whoever sent it may be waiting for the answer.
    head, chunks = _peek(chunks, b"", _ENCODING_HEAD, lambda head: is_marked(head) or is_eight_bit(head))
    encoding = encoding_of_head(head.partition(b"\n")[0] if is_eight_bit(head) else head, name)
    return encoding, itertools.chain([next(chunks).removeprefix(encoding.bom if encoding else b"")], chunks)


def _decode_chunks(chunks: Iterator[bytes], codec: str) -> Iterator[str]:
    """Decode the chunks. Bytes that aren't UTF-8 stay as surrogates, to be judged a line at a time."""
    decoder = codecs.getincrementaldecoder(codec)("surrogateescape" if codec == "utf-8" else "strict")
    for chunk in chunks:
        state = decoder.getstate()
        try:
            yield decoder.decode(chunk)
        except UnicodeDecodeError:
            # Go over the chunk again in small steps, so that the lines before the fault are counted.
            decoder.setstate(state)
            yield from (decoder.decode(chunk[i : i + 1]) for i in range(len(chunk)))
    yield decoder.decode(b"", final=True)


def _split_lines(chunks: Iterator[str], in_pieces: bool) -> Iterator[list[tuple[str, str]]]:
    """Yield the (text, ending) pairs that each chunk completes. An overlong line is the last."""
    head, chunks = _peek(chunks, "", _LINE_END_HEAD, lambda head: "\n" in head)
    # Among LF lines a lone CR is a stray character, and must not shift the line numbers.
    only_cr = "\n" not in head and "\r" in head[: _LINE_END_HEAD - 1]
    line_end = _ANY_LINE_END if only_cr else _LF_OR_CRLF
    unfinished: list[str] = []
    length = 0
    for chunk in _keep_crlf_whole(chunks):
        *parts, rest = line_end.split(chunk)
        if in_pieces and length + len(parts[0] if parts else rest) > _PIECE:
            # No chunk is as long as a piece, so the cut is at the same place however the reads fell.
            text = "".join([*unfinished, chunk])
            yield [(text[:_PIECE], "")]
            unfinished, length = [], 0
            *parts, rest = line_end.split(text[_PIECE:])
        if parts:
            parts[0] = "".join([*unfinished, parts[0]])
            unfinished, length = [], 0
            yield list(zip(parts[::2], parts[1::2], strict=True))
        unfinished.append(rest)
        length += len(rest)
        if length > MAX_LINE_LENGTH:
            break
    if length:
        yield [("".join(unfinished), "")]


def _keep_crlf_whole(chunks: Iterator[str]) -> Iterator[str]:
    held = ""
    for chunk in chunks:
        text = held + chunk
        held = "\r" if text.endswith("\r") else ""
        yield text.removesuffix(held)
    yield held


def _check_line(text: str, name: str, number: int, refused: re.Pattern[str]) -> None:
    if control := refused.search(text, 0, MAX_LINE_LENGTH):
        if text.startswith(("\x1b[", "\x1bO", "\x1b]"), control.start()):
            raise RegardError(
                f"{name}:{number}: the text holds terminal escape codes, as colours and arrow keys leave; "
                "give it without them"
            )
        raise RegardError(
            f"{name}:{number}: control byte 0x{ord(control[0]):02X} suggests a binary file, not text; "
            "save it as plain text in UTF-8"
        )
    if len(text) > MAX_LINE_LENGTH:
        raise RegardError(
            f"{name}:{number}: the line is longer than {MAX_LINE_LENGTH:,} characters; "
            "break it into shorter lines"
        )
