"""regard translate"""

import os
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from regard.cli import flags
from regard.cli.console import progress_bars, say
from regard.errors import RegardError
from regard.files import open_input
from regard.tasks.options import DEFAULT_BEAMS, SearchOptions


def translate(
    files: Annotated[list[str] | None, Argument(metavar="FILE", help="[default: standard input]")] = None,
    source: flags.Source = None,
    target: flags.Target = None,
    model: Annotated[
        str | None,
        Option(
            "--model",
            "-m",
            metavar="MODEL",
            help="A hub name, name@revision or a folder. [default: by languages]",
        ),
    ] = None,
    output: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            metavar="OUT",
            help="A file, or a folder for several. [default: standard output]",
        ),
    ] = None,
    format: Annotated[
        str | None, Option("--format", metavar="NAME", help="text or lines. [default: text]")
    ] = None,
    lines: Annotated[bool, Option("--lines", help="Output line n answers input line n.")] = False,
    raw: Annotated[bool, Option("--raw", help="Give each line to the model whole; for comparisons.")] = False,
    beams: Annotated[int, Option(metavar="N", help="1 is greedy search.")] = DEFAULT_BEAMS,
    n_best: Annotated[int, Option(metavar="N", help="Above 1, write rows of line, score and text.")] = 1,
    length_penalty: Annotated[
        float | None, Option(metavar="X", help="Higher favours longer output. [default: the model's]")
    ] = None,
    no_repeat_ngram: Annotated[
        int | None, Option(metavar="N", help="No N tokens twice in a sentence. [default: the model's]")
    ] = None,
    max_tokens: Annotated[
        int | None, Option(metavar="N", help="For each sentence. [default: 3 times its length, plus 16]")
    ] = None,
    prefix: Annotated[
        str | None, Option(metavar="TEXT", help="What the model expects before a sentence, if not its own.")
    ] = None,
    precision: Annotated[
        str, Option(metavar="NAME", help="auto (int8), int8, bfloat16 or float32.")
    ] = "auto",
    threads: Annotated[int | None, Option(metavar="N", help="[default: the cores allowed]")] = None,
    batch_size: Annotated[
        int | None, Option(metavar="N", help="Sentences at once; changes no result.")
    ] = None,
    strict: Annotated[bool, Option("--strict", help="Exit with 1 if there are warnings.")] = False,
) -> None:
    """Translate plain text.

    \b
    Example:
      regard translate letter.txt --from en --to de -o letter.de.txt
    """
    from regard.tasks.documents import choose_format, open_document
    from regard.tasks.loading import EngineOptions
    from regard.tasks.pipeline import Pipeline

    engine = EngineOptions(precision=precision, threads=threads, batch_size=batch_size)
    options = SearchOptions(
        beams=beams,
        n_best=n_best,
        raw=raw,
        length_penalty=length_penalty,
        no_repeat_ngram=no_repeat_ngram,
        max_tokens=max_tokens,
    )
    paths = [None if file == "-" else file for file in files or ["-"]]
    formats = [choose_format(path, format, lines or raw) for path in paths]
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
        raise typer.Exit(1)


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
