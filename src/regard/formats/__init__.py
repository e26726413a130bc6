"""Document formats: each turns windows of lines into segments that know how to write themselves back."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import PurePath

from regard.errors import RegardError
from regard.files import StrPath
from regard.formats import lines, plain
from regard.formats.segment import Segment
from regard.text.decoding import Line

__all__ = ["FORMATS", "Segment", "format_of"]

FORMATS: Mapping[str, Callable[[Iterable[list[Line]]], Iterator[list[Segment]]]] = {
    "lines": lines.read_segments,
    "text": plain.read_segments,
}

# Read as plain text, these would have their markup, keys or timings translated too.
_UNSUPPORTED = {
    "subtitles": ".srt .vtt .ass .ssa .sbv .ttml",
    "message catalogues": ".po .pot .xlf .xliff .tmx .properties .strings .resx .arb",
    "markup": ".md .markdown .mdx .rst .adoc .tex .html .htm .xhtml .xml .svg",
    "structured data": ".json .jsonl .ipynb .yaml .yml .toml .ini .csv .tsv",
}
_NOT_TEXT = ".docx .doc .odt .rtf .pdf .epub .pptx .xlsx"


def format_of(path: StrPath | None) -> str:
    """The key in FORMATS for a file of this name; None stands for standard input."""
    if path is None:
        return "text"
    suffix = PurePath(path).suffix.lower()
    place = f"{os.fspath(path)}: {suffix} files"
    if suffix in _NOT_TEXT.split():
        raise RegardError(
            f"{place} are not supported; save the document as plain text "
            "(if it already is, `--format text` or `--lines` treats it as such)"
        )
    for kind, suffixes in _UNSUPPORTED.items():
        if suffix in suffixes.split():
            raise RegardError(
                f"{place} ({kind}) are not supported, and translating would damage their structure; "
                "`--format text` or `--lines` treats the file as plain text"
            )
    return "text"
