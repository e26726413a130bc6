"""regard translate"""

import os
from collections import Counter
from pathlib import Path
from typing import Any

import click

from regard.cli import flags
from regard.cli.console import progress_bars, say
from regard.errors import RegardError
from regard.files import open_input
from regard.tasks.options import DEFAULT_BEAMS, SearchOptions


@click.command()
@click.argument("files", metavar="[FILE]...", nargs=-1)
@flags.source
@flags.target
@click.option("-m", "--model", metavar="MODEL", help="A hub name or a folder.  [default: by languages]")
@click.option("-o", "--output", metavar="OUT", help="A file, or a folder for several.  [default: stdout]")
@click.option("--format", metavar="NAME", help="text or lines.  [default: text]")
@click.option("--lines", is_flag=True, help="Output line n answers input line n.")
@click.option("--raw", is_flag=True, help="Give each line to the model whole; for comparisons.")
@click.option("--beams", metavar="N", default=DEFAULT_BEAMS, show_default=True, help="1 is greedy search.")
@click.option("--n-best", metavar="N", default=1, help="Above 1, write rows of line, score and text.")
@click.option("--length-penalty", metavar="X", type=float, help="Higher favours longer output.")
@click.option("--no-repeat-ngram", metavar="N", type=int, help="No run of N tokens twice in a sentence.")
@click.option("--max-tokens", metavar="N", type=int, help="For a sentence.  [default: 3 x its length + 16]")
@click.option("--prefix", metavar="TEXT", help="What a fine-tuned model expects before each sentence.")
@click.option("--precision", metavar="NAME", default="auto", help="auto (int8), int8, bfloat16 or float32.")
@click.option("--threads", metavar="N", type=int, help="[default: the cores allowed]")
@click.option("--batch-size", metavar="N", type=int, help="Sentences at once; changes no result.")
@click.option("--strict", is_flag=True, help="Exit with 1 if there are warnings.")
def translate(
    files: tuple[str, ...],
    source: str | None,
    target: str | None,
    model: str | None,
    output: str | None,
    format: str | None,
    lines: bool,
    prefix: str | None,
    precision: str,
    threads: int | None,
    batch_size: int | None,
    strict: bool,
    **search: Any,
) -> None:
    """Translate plain text from files or standard input.

    \b
    Example:
      regard translate letter.txt --from en --to de -o letter.de.txt
    """
    from regard.tasks.documents import choose_format, open_document
    from regard.tasks.loading import EngineOptions
    from regard.tasks.pipeline import Pipeline

    engine = EngineOptions(precision=precision, threads=threads, batch_size=batch_size)
    options = SearchOptions(**search)
    paths = [None if file == "-" else file for file in files or ["-"]]
    formats = [choose_format(path, format, lines or options.raw) for path in paths]
    outputs = _outputs(paths, None if output == "-" else output)

    pipeline, warned = None, False
    with progress_bars() as bars:

        def warn(warnings: list[str]) -> None:
            nonlocal warned
            for warning in warnings:
                bars.hide()
                say("warning", warning)
                warned = True

        for path, destination, kind in zip(paths, outputs, formats, strict=True):
            with open_document(path, destination, kind) as document:
                # Loaded this late so that a mistake in a path shows before a long download.
                if pipeline is None:
                    pipeline = Pipeline(model, source, target, prefix, engine, bars)
                    bars.hide()
                    warn(pipeline.notices)
                for part in document.translate(pipeline, options, bars):
                    if document.output.isatty() or document.source.isatty():
                        bars.hide()
                    document.write(part.text)
                    warn(part.warnings)
    if strict and warned:
        click.get_current_context().exit(1)


def _outputs(paths: list[str | None], output: str | None) -> list[str | None]:
    """Where each translation goes. Several inputs are all checked before the first is translated."""
    if len(paths) == 1 and not (output and output.endswith(os.sep)):
        return [output]
    if None in paths:
        raise RegardError(
            "standard input has no name to take in a folder, so it must be the only input, and OUT a file"
        )
    files = [Path(path) for path in paths if path is not None]
    for file in files:
        if not file.is_fifo():
            with open_input(file):
                pass
    if output is None:
        raise RegardError("several files need a folder for their translations; name one with -o")
    if not Path(output).is_dir():
        raise RegardError(f"{output}: no such folder; make it first")
    name, count = Counter(file.name for file in files).most_common(1)[0]
    if count > 1:
        raise RegardError(f"{count} files are named {name}, so one translation would replace another")
    return [str(Path(output, file.name)) for file in files]
