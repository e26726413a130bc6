"""Translating a file or a stream, a window at a time."""

import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from regard.errors import RegardError
from regard.files import StrPath, open_input, replace_atomically, reporting
from regard.formats import FORMATS, format_of, load_format
from regard.formats.document import Reading, Segment
from regard.tasks.options import SearchOptions
from regard.tasks.pipeline import Pipeline
from regard.tasks.results import Translation
from regard.text.content import words_of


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
    text: bytes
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
        meter = _Meter(self.name, self.source, progress)
        reading = Reading(name=self.name, source=pipeline.task.source, target=pipeline.task.target)
        for part in load_format(self.format)(self.source, reading):
            meter.begin(sum(len(words_of(segment.content)) + 1 for segment in part.segments))
            texts = [(f"{self.name}:{segment.line}", segment.content) for segment in part.segments]
            results = list(chain.from_iterable(pipeline.run(texts, options, meter.advance)))
            done = [(s, result.translation) for s, result in zip(part.segments, results, strict=True)]
            warnings = [f"{self.name}:{s.line}: {w}" for s, result in done for w in result.warnings]
            if options.n_best > 1:
                yield Part("".join(_n_best_rows(*pair) for pair in done).encode(), warnings)
            else:
                written = part.write([result.content for result in results])
                yield Part(written.data, [*warnings, *written.warnings])

    def write(self, text: bytes) -> None:
        # A file reports its own failures, under its own name.
        with reporting("write", "standard output"):
            self.output.write(text)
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


def _n_best_rows(segment: Segment, result: Translation) -> str:
    """Line, score and text, between tabs. The text comes last because it may hold tabs itself."""
    rows = (f"{segment.line}\t{option.score:.4f}\t{option.text}" for option in result.alternatives)
    return "".join(row.replace("\n", " ") + "\n" for row in rows)
