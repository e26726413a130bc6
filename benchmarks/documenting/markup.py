"""How the time to read and write Markdown, HTML and Word documents grows with their size, with no model."""

import io
import time
from collections.abc import Callable

import docx

from harness.markdown import table
from regard.formats import load_format
from regard.formats.document import Reading

_SMALL = 500  # sentences
_MARKDOWN = "Please **turn** the [red lamp](/x) off. "
_HTML = 'Please <b>turn</b> the <a href="/x">red lamp</a> off. '


def main() -> None:
    cases: dict[tuple[str, str], Callable[[int], str | bytes]] = {
        ("markdown", "Paragraphs"): lambda n: f"{_MARKDOWN}\n\n" * n,
        ("markdown", "One line"): lambda n: _MARKDOWN * n,
        ("markdown", "Quotes 50 deep"): lambda n: f"{'> ' * 50}{_MARKDOWN * 10}\n\n" * (n // 10),
        ("html", "Paragraphs"): lambda n: f"<p>{_HTML}\n" * n,
        ("html", "One line"): lambda n: _HTML * n,
        ("html", "Each sentence a level deeper"): lambda n: f"<span>{_HTML}" * n + "</span>" * n,
        ("docx", "Paragraphs"): lambda n: _word_document(n, 1),
        ("docx", "One paragraph"): lambda n: _word_document(1, n),
        ("docx", "Tables 30 deep"): lambda n: _word_document(n, 1, depth=30),
    }
    rows = []
    for (name, shape), make in cases.items():
        small, large = (_seconds(name, make(count)) for count in (_SMALL, 10 * _SMALL))
        times = {f"{_SMALL} sentences": f"{small:.2f} s", f"{10 * _SMALL:,}": f"{large:.2f} s"}
        rows.append({"Format": name, "Shape": shape, **times, "Ratio": f"{large / small:.1f}"})
    print(table(rows, text_columns=2))


def _seconds(name: str, document: str | bytes) -> float:
    """Of the processor, for the better of two runs in which every word changes."""
    read, data = load_format(name), document.encode() if isinstance(document, str) else document
    times = []
    for _ in range(2):
        start = time.process_time()
        for part in read(io.BytesIO(data), Reading(name=name)):
            contents = (segment.content for segment in part.segments)
            part.write([tuple(i.upper() if isinstance(i, str) else i for i in c) for c in contents])
        times.append(time.process_time() - start)
    return min(times)


def _word_document(paragraphs: int, sentences: int, depth: int = 0) -> bytes:
    holder = document = docx.Document()
    for _ in range(depth):
        holder = (document.add_table(1, 1) if holder is document else holder.add_table(1, 1)).cell(0, 0)
    last = holder.add_paragraph()
    for _ in range(paragraphs):
        paragraph = last.insert_paragraph_before()
        for _ in range(sentences):
            paragraph.add_run("Please ")
            paragraph.add_run("turn").bold = True
            paragraph.add_run(" the red lamp off. ")
    document.save(buffer := io.BytesIO())
    return buffer.getvalue()
