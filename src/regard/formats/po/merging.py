"""Carrying an earlier output's work over to a catalogue, as msgmerge does."""

import re
from collections.abc import Iterable
from dataclasses import replace

from regard.formats.po.syntax import Entry, quoted


def merged(entry: Entry, earlier: Entry) -> Entry:
    """The source's entry, with the earlier translation, flags and remarks."""
    if not any(earlier.translations):
        return _with_remarks(entry, earlier.remarks)
    earlier = moved(earlier, entry)
    if entry.is_obsolete:
        return earlier.made_obsolete()
    # Where the code uses a message, and in which format, is for the source to say.
    flags = [flag for flag in earlier.flags if flag in entry.flags or not flag.endswith("-format")]
    flags += [flag for flag in entry.flags if flag not in (*flags, "fuzzy")]
    comments = earlier.comments
    if earlier.is_obsolete or (flags, _from_the_code(entry)) != (earlier.flags, _from_the_code(earlier)):
        previous = [line.replace("#~|", "#|", 1) for line in comments if line.startswith(("#|", "#~|"))]
        flag_line = [f"#, {', '.join(flags)}{entry.line_end}"] if flags else []
        comments = (*earlier.remarks, *_from_the_code(entry), *flag_line, *previous)
    result = replace(earlier, comments=comments, ids=entry.ids, is_obsolete=False)
    result = result.with_translations(earlier.translations) if earlier.is_obsolete else result
    return _with_remarks(result, entry.remarks)


def superseded(entry: Entry, earlier: Entry) -> Entry:
    """The source's entry, with remarks that keep the translation of what it said before."""
    texts = [f"# Earlier: {quoted(text)}\n" for text in earlier.translations if text]
    return _with_remarks(entry, [*earlier.remarks, *texts])


def moved(entry: Entry, place: Entry) -> Entry:
    """With the place and the line ends of an entry in another file."""
    ids, strings, *comments = _ending_in(place.line_end, [entry.ids, entry.strings, *entry.comments])
    entry = replace(entry, ids=ids, strings=strings, comments=tuple(comments))
    return replace(entry, start=place.start, end=place.end, line=place.line, line_end=place.line_end)


def _with_remarks(entry: Entry, remarks: list[str]) -> Entry:
    present = set(entry.remarks)
    added = [line for line in _ending_in(entry.line_end, remarks) if line not in present]
    return replace(entry, comments=(*added, *entry.comments))


def _from_the_code(entry: Entry) -> list[str]:
    return [line for line in entry.comments if line.startswith(("#.", "#:"))]


def _ending_in(line_end: str, texts: Iterable[str]) -> list[str]:
    return [re.sub(r"\r\n?|\n", line_end, text) for text in texts]
