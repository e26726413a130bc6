"""One segment per line: output line n answers input line n."""

from collections.abc import Iterable, Iterator

from regard.formats.segment import Segment
from regard.text.decoding import Line


def read_segments(windows: Iterable[list[Line]]) -> Iterator[list[Segment]]:
    for window in windows:
        yield [segment_of(line, len(line.text) - len(line.text.lstrip())) for line in window]


def segment_of(line: Line, start: int) -> Segment:
    """The segment that runs from column `start` to the line's trailing space."""
    text = line.text[start:].rstrip()
    return Segment(text, line.number, line.text[:start], line.text[start + len(text) :] + line.ending)
