"""XLIFF 1.2 and 2. Missing targets are written and marked for review, and the others stay."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO, NamedTuple

from regard.formats import xml
from regard.formats.document import Part, Reading, Written
from regard.formats.messages import Draft, Messages
from regard.formats.messages.phrases import Dialect
from regard.formats.messages.plurals import is_other_language, is_same_language
from regard.formats.splicing import Edit, spliced
from regard.formats.xliff.inline import Inline
from regard.formats.xliff.merging import with_earlier_work, without_other_languages
from regard.formats.xliff.units import Document, Pair
from regard.text.content import Content
from regard.text.source import read_bytes


class _Target(NamedTuple):
    pair: Pair
    inline: Inline
    message: str
    draft: Draft


def read(stream: BinaryIO, reading: Reading) -> Iterator[Part]:
    messages = Messages(reading)
    original = Document.of(read_bytes(stream, reading.name), reading.name)
    for file in original.files:
        if is_other_language(language := original.language_of(file, "source"), reading.source):
            messages.warn(
                file.line, f"the file says that its sources are in {language}, not {reading.source}"
            )
    document = without_other_languages(original, reading, messages)
    if reading.existing and reading.existing[1].strip():
        name, data = reading.existing
        document = with_earlier_work(document, Document.of(data, name), reading, messages)

    targets = []
    for key, unit in document.units.items():
        if not unit.is_translatable or key not in original.units:
            continue
        lines = [pair.source.line for pair in original.units[key].pairs] or [unit.element.line]
        for index, pair in enumerate(unit.pairs):
            if pair.parent.name != "ignorable" and not pair.is_translated and pair.source.children:
                inline = Inline(document.text, unit.keeps_space or "xml:space" in pair.source.attributes)
                message, line = inline.message_of(pair.source), lines[min(index, len(lines) - 1)]
                draft = messages.add(message, line, key[1], Dialect(codes=inline.codes))
                targets.append(_Target(pair, inline, message, draft))
    if targets and reading.target:
        _warn_of_unnamed_language(original, messages)

    def write(translations: Sequence[Content]) -> Written:
        edits = list(_language_edits(document, reading.target))
        for target in targets:
            edits += _filled(document, target, target.draft(translations), reading)
        data = xml.encoded(spliced(document.text, edits), document.source)
        return Written(data, messages.warnings, messages.notes)

    yield Part(messages.segments, write)


def _warn_of_unnamed_language(document: Document, messages: Messages) -> None:
    for unit in document.units.values():
        if unit.is_translated and not document.language_of(unit.file, "target"):
            messages.warn(
                unit.element.line, "the file names no target language, so this target may be in another one"
            )
            return


def _language_edits(document: Document, target: str | None) -> set[Edit]:
    return {
        xml.set_attribute(
            document.text, *document.language_attribute(file, "target"), target.replace("_", "-")
        )
        for file in document.files
        if target and not is_same_language(document.language_of(file, "target"), target)
    }


def _filled(document: Document, target: _Target, translation: str, reading: Reading) -> Iterator[Edit]:
    text, (parent, source, element) = document.text, target.pair
    markup = text[source.inner_start : source.inner_end]
    if translation != target.message:
        markup = target.inline.markup_of(translation, document.source.line_end)
    attributes = {}
    if document.is_version_2:
        # "translated" already comes before "reviewed". The substate tells a person's work from ours.
        yield xml.set_attribute(text, parent, "state", "translated")
        yield xml.set_attribute(text, parent, "subState", "regard:needs-review" if reading.fuzzy else None)
    else:
        attributes["state"] = "needs-review-translation" if reading.fuzzy else "translated"
        yield xml.set_attribute(text, parent, "approved", "no" if "approved" in parent.attributes else None)
    if space := source.attributes.get("xml:space"):
        attributes["xml:space"] = space
    if element:
        if reading.target and is_other_language(element.attributes.get("xml:lang"), reading.target):
            attributes["xml:lang"] = reading.target
        yield from (xml.set_attribute(text, element, name, value) for name, value in attributes.items())
        yield xml.set_inside(element, markup)
    else:
        tag = f"{source.prefix}target"
        opening = "".join([tag, *(f" {name}={xml.quoted(value)}" for name, value in attributes.items())])
        yield Edit(source.end, source.end, f"{document.gap_before(source)}<{opening}>{markup}</{tag}>")
