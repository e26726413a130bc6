import codecs
import errno
import gzip
import io
import itertools

import pytest

from regard.errors import RegardError, SystemFailureError
from regard.text.decoding import MAX_LINE_LENGTH, Line, read_lines, read_text

WESTERN = "A plain first line\r\n\nEr sagte „groß“ und aß für 5 €.\nsehr groß“\n«\xa0café\xa0»\nlast"


class Pipe:
    """Gives one chunk for each read."""

    def __init__(self, chunks):
        self.chunks = iter(chunks)

    def read(self, size):
        pytest.fail("read would wait for more than the pipe has")

    def read1(self, size):
        return next(self.chunks, b"")


def outcome(stream):
    try:
        return [line for window in read_lines(stream, "in.txt") for line in window]
    except RegardError as error:
        return str(error)


def read(content):
    """The lines or the error, which must be the same however the reads are cut."""
    whole = outcome(io.BytesIO(content))
    for size in (1, 2, 3, 7, 64):
        assert outcome(Pipe(content[i : i + size] for i in range(0, len(content), size))) == whole
    return whole


def joined(lines):
    return "".join(line.text + line.ending for line in lines)


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (b"", "cp1252"),
        (b"", "utf-16-le"),
        (b"", "utf-16-be"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (codecs.BOM_UTF32_LE, "utf-32-le"),
        (codecs.BOM_UTF32_BE, "utf-32-be"),
    ],
)
def test_every_encoding_gives_the_same_text(mark, encoding):
    assert joined(read(mark + WESTERN.encode(encoding))) == WESTERN
    assert read(mark) == []


@pytest.mark.parametrize("text", ["Der Fuß… tut weh", "Gruß\xa0Anna", "NESCAFÉ® Gold", "un café\xa0»"])
@pytest.mark.parametrize("rest", ["", "\nGröße"])
def test_windows_1252_that_is_valid_utf8_by_chance(text, rest):
    assert joined(read((text + rest).encode("cp1252"))) == text + rest


@pytest.mark.parametrize("text", ["București", "aș", "số từ", "PKCλ", "kɔ", "Б", "頻", "Größe\nFu\u07c5"])
def test_utf8_that_resembles_windows_1252(text):
    assert joined(read(text.encode())) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
def test_characters_survive_being_cut_between_reads(encoding):
    text = "上 🦉 Ċ\r\nПривет\n"
    assert joined(read(text.encode(encoding))) == text


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a\nb\r\n\nc", [("a", "\n"), ("b", "\r\n"), ("", "\n"), ("c", "")]),
        ("a\r\rb\r", [("a", "\r"), ("", "\r"), ("b", "\r")]),
        ("a\rb\nc\r", [("a\rb", "\n"), ("c\r", "")]),
        ("a\u2028b\u2029c\x85d\fe\n", [("a\u2028b\u2029c\x85d\fe", "\n")]),
    ],
)
def test_line_ends(content, expected):
    assert read(content.encode()) == [Line(number, *pair) for number, pair in enumerate(expected, 1)]


@pytest.mark.parametrize("first", [b"\n", b"a\n", b"caf\xc3\xa9\r\n", "hi\n".encode("utf-16")])
def test_a_line_from_a_pipe_arrives_before_the_next_read(first):
    def chunks():
        yield first
        pytest.fail("read on while a whole line was waiting")

    assert len(next(read_lines(Pipe(chunks()), "pipe"))) == 1


@pytest.mark.parametrize("ending", [b"\n", b"\r"])
def test_a_file_comes_in_large_bounded_windows(ending):
    windows = list(read_lines(io.BytesIO((b"x" * 99 + ending) * 6000), "in.txt"))
    assert 2000 < max(map(len, windows)) < 3000
    assert [line.number for window in windows for line in window] == list(range(1, 6001))


@pytest.mark.parametrize(
    "content",
    [
        "Größe\nok\n".encode() + "Größe\n".encode("cp1252"),
        "Größe\nok\n".encode("cp1252") + "Größe\n".encode(),
        b"ok\nok\n" + "Größe ".encode() + "café\n".encode("cp1252"),
        codecs.BOM_UTF8 + "ok\nok\nGröße\n".encode("cp1252"),
    ],
)
def test_mixed_encodings_are_refused_with_the_line(content):
    assert read(content).startswith("in.txt:3: ")
    assert "mixes UTF-8" in read(content)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Доброе утро", "cp1251"),
        ("Доброе утро", "koi8-r"),
        ("Καλημέρα σας", "cp1253"),
        ("おはようございます", "shift_jis"),
        ("テスト", "shift_jis"),
        ("今天天气很好", "gbk"),
        ("안녕하세요", "euc-kr"),
        ("To była książka", "cp1250"),
        ("Viele Grüße", "cp850"),
        ("Viele Grüße", "mac-roman"),
    ],
)
def test_other_legacy_encodings_are_refused_with_the_line(text, encoding):
    assert read(f"ok\n{text}\n".encode(encoding)).startswith("in.txt:2: the text is neither")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"%PDF-1.7\nplain enough\n", "in.txt: this is a PDF"),
        (b"PK\x03\x04\x14\0", "in.txt: this is a zip"),
        (gzip.compress(b"text", mtime=0), "in.txt: this is a gzip"),
        (b"\x89PNG\r\n\x1a\n", "in.txt: this is a PNG"),
        (b"a \x1b[31mred word\n", "in.txt:1: the text holds terminal escape codes"),
        (b"typed\x1bOD\n", "in.txt:1: the text holds terminal escape codes"),
        (bytes(600), "in.txt:1: control byte 0x00"),
        (b"one\ntwo\nth\x02ree\n", "in.txt:3: control byte 0x02"),
        ("one\ntwo\nthree".encode("utf-16")[:-1], "in.txt:3: this UTF-16"),
        ("one\ntwo\n\udc00\nfour".encode("utf-16", "surrogatepass"), "in.txt:3: this UTF-16"),
    ],
)
def test_binary_and_damaged_files_are_refused(content, cause):
    assert read(content).startswith(cause)


def test_the_longest_line_is_read_and_an_endless_one_refused():
    assert len(outcome(io.BytesIO(b"x" * MAX_LINE_LENGTH + b"\r\n"))[0].text) == MAX_LINE_LENGTH
    endless = Pipe(itertools.chain([b"ok\n"], itertools.repeat(b"x" * 65536)))
    assert outcome(endless).startswith("in.txt:2: the line is longer than 10,000,000")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_text_comes_in_bounded_chunks_however_long_its_lines(encoding):
    text = "one\r\n" + "grüße " * (MAX_LINE_LENGTH // 5) + "\r\ntwo"
    chunks = list(read_text(io.BytesIO(text.encode(encoding)), "in.txt"))
    assert "".join(chunks) == text.replace("\r", "")
    assert max(map(len, chunks)) < 2_000_000


def test_a_fault_after_a_long_line_has_its_own_number():
    with pytest.raises(RegardError, match=r"in\.txt:2: control byte"):
        list(read_text(io.BytesIO(b"x" * 3_000_000 + b"\n\x02"), "in.txt"))


def test_a_failed_read_is_a_system_failure():
    def chunks():
        yield b"ok\n"
        raise OSError(errno.EIO, "Input/output error")

    with pytest.raises(SystemFailureError, match=r"in\.txt: cannot read: Input/output error"):
        list(read_lines(Pipe(chunks()), "in.txt"))
