"""regard translate"""

from contextlib import closing
from typing import Any

import click

from regard.cli import flags
from regard.cli.console import Bars, say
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
@flags.running("Sentences")
@flags.strict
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
    device: str,
    strict: bool,
    **search: Any,
) -> None:
    """Translate plain text from files or standard input.

    \b
    Example:
      regard translate letter.txt --from en --to de -o letter.de.txt
      regard translate letter.txt --from en --to de,fr -o 'letter.{lang}.txt'
    """
    from regard.tasks.documents import open_document
    from regard.tasks.jobs import plan_jobs
    from regard.tasks.loading import RunOptions
    from regard.tasks.pipeline import Pipeline

    running = RunOptions(precision=precision, threads=threads, batch_size=batch_size, device=device)
    options = SearchOptions(**search)
    paths = [None if file == "-" else file for file in files or ["-"]]
    plan = plan_jobs(paths, target, None if output == "-" else output, format, lines or options.raw)

    warned = False
    with closing(Bars()) as bars:

        def warn(warnings: list[str]) -> None:
            nonlocal warned
            for warning in warnings:
                bars.hide()
                say("warning", warning)
                warned = True

        for language, jobs in plan.items():
            pipeline = None
            for job in jobs:
                with open_document(job.path, job.output, job.format) as document:
                    # Loaded this late so that a mistake in a path shows before a long download.
                    if pipeline is None:
                        pipeline = Pipeline(model, source, language, prefix, running, bars)
                        bars.hide()
                        warn(pipeline.notices)
                    for part in document.translate(pipeline, options, bars):
                        if job.path is None or job.output is None:  # the terminal may be in use
                            bars.hide()
                        document.write(part.text)
                        warn(part.warnings)
    if strict and warned:
        click.get_current_context().exit(1)
