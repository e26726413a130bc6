"""Translating a file or a stream, a window at a time."""

import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path
from typing import BinaryIO

from regard.errors import RegardError
from regard.files import StrPath, open_input, replace_atomically, reporting
from regard.formats import FORMATS, Segment, format_of
from regard.tasks.options import SearchOptions
from regard.tasks.pipeline import Pipeline
from regard.tasks.results import Translation
from regard.text.content import content_of
from regard.text.decoding import read_lines


def choose_format(path: StrPath | None, format: str | None, by_line: bool) -> str:
    if format is not None and format not in tuple(FORMATS):
        raise RegardError(f"format must be one of {', '.join(FORMATS)}, not {format!r}")
    if by_line and format not in (None, "lines"):
        raise RegardError(f"--lines and --raw work line by line, so the format cannot be {format!r}")
    if path is None and format is None and sys.stdin.isatty():
        return "lines"  # someone typing wants each answer at once, not at the end of a paragraph
    return "lines" if by_line else format or format_of(path)


@dataclass(frozen=True)
class Part:
    text: str
    warnings: list[str]  # each starts with its file and line


@dataclass(frozen=True)
class Document:
    name: str
    format: str
    source: BinaryIO
    output: BinaryIO

    def translate(
        self, pipeline: Pipeline, options: SearchOptions, progress: Callable[[str, int, int], None] | None
    ) -> Iterator[Part]:
        """The translation, a part at a time as it is ready, for the caller to `write`."""
        render = _n_best_rows if options.n_best > 1 else _rendered
        meter = _Meter(self.name, self.source, progress)
        for segments in FORMATS[self.format](read_lines(self.source, self.name)):
            meter.begin(sum(len(segment.text) + 1 for segment in segments))
            texts = [(f"{self.name}:{segment.line}", content_of([segment.text])) for segment in segments]
            waiting = iter(segments)
            for results in pipeline.run(texts, options, meter.advance):
                done = [(next(waiting), result.translation) for result in results]
                yield Part(
                    "".join(starmap(render, done)),
                    [f"{self.name}:{s.line}: {warning}" for s, result in done for warning in result.warnings],
                )

    def write(self, text: str) -> None:
        # A file reports its own failures, under its own name.
        with reporting("write", "standard output"):
            self.output.write(text.encode())
            self.output.flush()


class _Meter:
    """Turns the characters translated into bytes of the source."""

    def __init__(self, name: str, source: BinaryIO, progress: Callable[[str, int, int], None] | None) -> None:
        status = os.fstat(source.fileno())
        self._name, self._source, self._progress = name, source, progress
        self._size = status.st_size if stat.S_ISREG(status.st_mode) else 0
        self._done = self._bytes_per_character = 0.0

    def begin(self, characters: int) -> None:
        """So many characters are all that has been read and is not yet done."""
        unfinished = self._source.tell() - self._done if self._size else characters
        self._bytes_per_character = unfinished / max(characters, 1)

    def advance(self, characters: float) -> None:
        self._done += characters * self._bytes_per_character
        if self._progress:
            self._progress(self._name, round(self._done), self._size)


@contextmanager
def open_document(path: StrPath | None, output: StrPath | None, format: str) -> Iterator[Document]:
    """None stands for standard input or output. `output` is replaced if the block ends without an error."""
    with ExitStack() as stack:
        source = sys.stdin.buffer if path is None else stack.enter_context(open_input(path))
        refuse_overwriting(source, output)
        stream = sys.stdout.buffer if output is None else stack.enter_context(replace_atomically(output))
        yield Document("standard input" if path is None else os.fspath(path), format, source, stream)


def refuse_overwriting(source: BinaryIO, output: StrPath | None) -> None:
    """Replacing the input would lose it, and appending to it would never end."""
    with suppress(OSError, ValueError):  # opening the output reports a bad path
        status = os.fstat(sys.stdout.fileno()) if output is None else Path(output).stat()
        if stat.S_ISREG(status.st_mode) and os.path.samestat(status, os.fstat(source.fileno())):
            name = "standard output" if output is None else os.fspath(output)
            raise RegardError(f"{name}: this is the input itself; write the translation to another file")


def _rendered(segment: Segment, result: Translation) -> str:
    return segment.render(result.text)


def _n_best_rows(segment: Segment, result: Translation) -> str:
    """Line, score and text, between tabs. The text comes last because it may hold tabs itself."""
    rows = (f"{segment.line}\t{option.score:.4f}\t{option.text}" for option in result.alternatives)
    return "".join(row.replace("\n", " ") + "\n" for row in rows)
