import codecs
import io

import pytest

from regard.errors import RegardError
from regard.text.source import MAX_SOURCE_BYTES, read_source, source_of

TEXT = "one\r\nGröße für 5 €\r\nthree\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_the_text_goes_back_to_its_bytes(encoding):
    source = read_source(io.BytesIO(TEXT.encode(encoding)), "in")
    assert (source.text, source.line_end, source.notes(TEXT)) == (TEXT, "\r\n", [])
    assert source.encode(TEXT) == TEXT.encode(encoding)
    assert [source.line_at(offset) for offset in (0, 4, 5, len(TEXT) - 1)] == [1, 1, 2, 3]


def test_no_character_is_lost():
    source = source_of(TEXT.encode("cp1252"), "in")
    assert not source.can_encode("aș")
    assert source.encode("aș") == codecs.BOM_UTF8 + "aș".encode()
    assert source.notes("aș")[0].startswith("in: Windows-1252 has no 'ș'")


@pytest.mark.parametrize(
    ("text", "saved", "declared"),
    [
        ("Доброе утро", "koi8-r", "KOI8-R"),
        ("おはよう", "shift_jis", "Shift_JIS"),
        ("„5 €“", "cp1252", "ISO-8859-1"),
        ("Größe", "utf-16", "utf-8"),
        ("Größe", "utf-8-sig", "windows-1252"),
        ("Größe", "utf-8", "UTF-16"),
    ],
)
def test_a_declared_charset_counts_unless_the_bytes_show_better(text, saved, declared):
    source = source_of(text.encode(saved), "in", declared=declared)
    assert (source.text, source.encode(text)) == (text, text.encode(saved))


@pytest.mark.parametrize(
    ("data", "declared", "message"),
    [
        ("a\nGröße".encode("cp1252"), "utf-8", "in:2: the file declares utf-8"),
        ("Größe".encode(), "latin1", "in: the file declares latin1 but is in UTF-8"),
        (b"a\n\x02", "latin1", "in:2: control byte"),
        *((b"a", name, "not supported") for name in ("klingon", "hex", "unicode_escape", "cp037", "a\0")),
    ],
)
def test_a_false_declaration_is_refused(data, declared, message):
    with pytest.raises(RegardError, match=message):
        source_of(data, "in", declared=declared)


def test_a_huge_file_is_refused():
    with pytest.raises(RegardError, match="64 MiB"):
        read_source(io.BytesIO(bytes(MAX_SOURCE_BYTES + 1)), "in")
