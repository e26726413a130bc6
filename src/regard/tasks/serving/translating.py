"""Texts, HTML and files through a translator, with nothing on disk."""

from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from io import BytesIO
from itertools import islice

import numpy as np

from regard.formats import load_format
from regard.formats.document import Part, Reading, Written
from regard.tasks.documents.recall import Recall
from regard.tasks.options import SearchOptions
from regard.tasks.results import Translated
from regard.tasks.serving.results import Answer, Attended, TranslatedFile
from regard.tasks.translation.alignment import Aligner, Alignment
from regard.tasks.translation.pipeline import Pipeline
from regard.text.content import content_of

_MOST_SOURCES, _LEAST_WEIGHT = 8, 0.01  # of the words that a word attended to
_ALIGNED_AT_ONCE = 64  # sentences


class Translating:
    """For one request."""

    def __init__(self, pipeline: Pipeline, options: SearchOptions, source: str, target: str) -> None:
        self._pipeline, self._source, self._target = pipeline, source, target
        self._recall = Recall(pipeline, options, None, source, target)

    def texts(self, texts: Sequence[str], *, attention: bool) -> list[Answer]:
        found = self._recall.translate([(f"texts[{i}]", content_of([text])) for i, text in enumerate(texts)])
        answers = []
        for text, (result, _) in zip(texts, found, strict=True):
            best = result.translation
            others = dict.fromkeys(other.text for other in best.alternatives if other.text != best.text)
            attended = list(self._attention(text, result)) if attention else None
            answers.append(Answer(best.text, list(filter(None, others)), best.warnings, attended))
        return answers

    def html(self, texts: Sequence[str]) -> list[Answer]:
        # The mark outranks a charset that the page declares, which no longer holds for a string.
        pages = [
            (f"texts[{index}]", part)
            for index, text in enumerate(texts)
            for part in self._read("html", f"texts[{index}]", BOM_UTF8 + text.encode())
        ]
        return [
            Answer(page.data.decode("utf-8-sig"), [], list(page.warnings)) for page in self._written(pages)
        ]

    def file(self, name: str, format: str, data: bytes) -> TranslatedFile:
        parts = [done for part in self._read(format, name, data) for done in self._written([(name, part)])]
        return TranslatedFile(
            b"".join(part.data for part in parts),
            [warning for part in parts for warning in part.warnings],
            [note for part in parts for note in part.notes],
        )

    def _read(self, format: str, name: str, data: bytes) -> Iterator[Part]:
        return load_format(format)(
            BytesIO(data), Reading(name=name, source=self._source, target=self._target)
        )

    def _written(self, parts: Sequence[tuple[str, Part]]) -> Iterator[Written]:
        """The parts are searched together."""
        placed = [(f"{name}:{s.line}", s.content) for name, part in parts for s in part.segments]
        found = zip(placed, self._recall.translate(placed), strict=True)
        for _, part in parts:
            own = [(place, result) for (place, _), (result, _) in islice(found, len(part.segments))]
            written = part.write([result.content for _, result in own])
            warnings = [f"{place}: {text}" for place, result in own for text in result.translation.warnings]
            yield Written(written.data, [*warnings, *written.warnings], written.notes)

    def _attention(self, source: str, result: Translated) -> Iterator[Attended]:
        """The model has not written what lies between the sentences, so that attended to nothing."""
        aligner = Aligner(self._pipeline.checkpoint, self._pipeline.task, self._pipeline.decoders)
        located = (each for each in _located(source, result) if aligner.fits(*each[0]))
        while some := list(islice(located, _ALIGNED_AT_ONCE)):
            alignments = aligner.align([pair for pair, _ in some])
            for (_, starts), alignment in zip(some, alignments, strict=True):
                yield from _attended(alignment, *starts)


def first_prose(name: str, format: str, data: bytes, characters: int) -> str:
    reading = Reading(name=name, target="en", everything=True)  # plural forms need some language
    text = ""
    for part in load_format(format)(BytesIO(data), reading):
        for segment in part.segments:
            text += "".join(f"{item} " for item in segment.content if isinstance(item, str))
            if len(text) >= characters:
                return text[:characters]
    return text


def _located(source: str, result: Translated) -> Iterator[tuple[tuple[str, str], tuple[int, int]]]:
    """Each sentence and its translation, with where they start."""
    theirs = ours = 0
    for pair in result.sentences:
        starts = source.find(pair[0], theirs), result.translation.text.find(pair[1], ours)
        if min(starts) >= 0:
            yield pair, starts
            theirs, ours = starts[0] + len(pair[0]), starts[1] + len(pair[1])


def _attended(alignment: Alignment, theirs: int, ours: int) -> Iterator[Attended]:
    words = [(theirs + start, theirs + end) for start, end in alignment.source_words]
    for (start, end), weights in zip(alignment.target_words, alignment.weights, strict=True):
        heaviest = np.argsort(-weights, kind="stable")[:_MOST_SOURCES]
        sources = [(words[i], round(float(weights[i]), 3)) for i in heaviest if weights[i] >= _LEAST_WEIGHT]
        yield Attended((ours + start, ours + end), sources)
