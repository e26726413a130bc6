"""A whole PO file, and what its header says."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from regard.formats.po.syntax import Entry, parse
from regard.text.source import Source, source_of

# The header is the first entry, and its lines may be broken anywhere.
_HEADER = re.compile(rb'(?<![^\r\n])msgid[ \t]*+""\s*+msgstr((?:\s*+"(?:[^"\\\r\n]++|\\.)*+")++)')
_CHARSET = re.compile(r"charset=(?!CHARSET)([\w.:-]+)", re.IGNORECASE)

# The context, the msgid, and how many entries before it had both, which is 0 in a valid file.
Key = tuple[str | None, str, int]


@dataclass(frozen=True)
class Catalogue:
    source: Source
    header: Entry | None
    entries: Mapping[Key, Entry]  # obsolete ones too

    @property
    def language(self) -> str:
        named = field_of(self.header, "Language") or field_of(self.header, "X-Language")
        return named if re.fullmatch(r"[A-Za-z]{2,3}(?:[-_@.].*)?", named) and named != "LL" else ""

    @property
    def is_translated(self) -> bool:
        return any(any(entry.translations) for entry in self.entries.values())

    @property
    def is_template(self) -> bool:
        return not (self.language or self.is_translated)


def catalogue_of(data: bytes, name: str) -> Catalogue:
    head = _HEADER.search(data)
    declared = head and charset_in(re.sub(r'"\s*"', "", head[1].decode("latin-1")))
    source = source_of(data, name, declared=declared or None)
    header, entries = None, {}
    seen: Counter[tuple[str | None, str]] = Counter()
    for entry in sorted(parse(source), key=lambda entry: entry.is_obsolete):
        if entry.is_header and not header:
            header = entry
        else:
            entries[entry.context, entry.singular, seen[entry.context, entry.singular]] = entry
            seen[entry.context, entry.singular] += 1
    return Catalogue(source, header, entries)


def charset_in(content_type: str) -> str | None:
    found = _CHARSET.search(content_type)
    return found[1] if found else None


def field_of(header: Entry | None, name: str) -> str:
    found = header and re.search(f"^{name}:(.*)", header.translations[0], re.MULTILINE | re.IGNORECASE)
    return found[1].strip() if found else ""


def with_fields(header: Entry, fields: Mapping[str, str]) -> Entry:
    """The other fields keep their lines as they are."""
    strings, value = header.strings, header.translations[0]
    for name, text in fields.items():
        line = f"{name}: {text}"
        written = re.compile(rf'(?:(?<=\s")|(?<=\\n)){name}:(?:[^\\]|\\[^n])*?(?=\\n|"\Z)', re.IGNORECASE)
        if found := written.search(strings):
            strings = strings[: found.start()] + line + strings[found.end() :]
        else:
            separator = "" if value.endswith("\n") or not value else "\\n"
            strings += f'{header.line_end}"{separator}{line}\\n"'
            value += "\n"
    return replace(header, strings=strings)


def new_header(line_end: str) -> Entry:
    header = Entry(0, 0, 1, line_end, (), f'msgid ""{line_end}', 'msgstr ""', None, "", None, ("",))
    return with_fields(header, {"MIME-Version": "1.0", "Content-Transfer-Encoding": "8bit"})
