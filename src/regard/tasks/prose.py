"""A document's running text, without its markup."""

import os
import re
import sys
from contextlib import nullcontext

from regard.errors import RegardError
from regard.files import StrPath, open_input
from regard.formats import FORMATS, format_of, load_format
from regard.formats.document import Reading
from regard.text.content import Content, Mark
from regard.text.decoding import read_lines

_IMAGE_OR_MARKUP = re.compile(r"^!\[.*|<[^<>]*>|`", re.DOTALL)
_LINE_BREAK = re.compile(r"<(\w+:)?(br|cr|tab)\b|\n", re.IGNORECASE)


def read_texts(path: StrPath | None, format: str | None, *, by_line: bool = False) -> list[tuple[str, str]]:
    """The (place, text) of the whole file, or of each line. None stands for standard input."""
    if format is not None and format not in tuple(FORMATS):
        raise RegardError(f"format must be one of {', '.join(FORMATS)}, not {format!r}")
    if by_line and format not in (None, "lines"):
        raise RegardError(f"--lines works line by line, so the format cannot be {format!r}")
    name = "standard input" if path is None else os.fspath(path)
    with nullcontext(sys.stdin.buffer) if path is None else open_input(path) as stream:
        if by_line:
            return [
                (f"{name}:{line.number}", line.text) for lines in read_lines(stream, name) for line in lines
            ]
        format = format or format_of(path)
        parts = load_format(format)(stream, Reading(name=name))
        paragraphs = [_plain(segment.content) for part in parts for segment in part.segments]
    if format != "text":  # a heading or a cell would otherwise run into the next sentence
        paragraphs = [text + "." * text[-1:].isalnum() for text in paragraphs]
    return [(name, "\n\n".join(filter(None, paragraphs)))]


def _plain(content: Content) -> str:
    return " ".join("".join(item if isinstance(item, str) else _words(item) for item in content).split())


def _words(mark: Mark) -> str:
    """What a reader sees of it."""
    if mark.kind == "atom":
        return _IMAGE_OR_MARKUP.sub("", mark.source)
    return " " if _LINE_BREAK.search(mark.source) else ""
