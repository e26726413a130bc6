"""regard summarize"""

from contextlib import closing
from functools import partial
from typing import Any

import click

from regard.cli import flags
from regard.cli.console import Bars, say, streaming


@click.command()
@click.argument("file", default="-")
@click.option("-m", "--model", metavar="MODEL", help="A hub name or a folder.  [default: bart-large-cnn]")
@click.option("--max-words", metavar="N", type=int, help="Keep the whole sentences that fit.")
@click.option("--format", metavar="NAME", help="As for translate.  [default: by the file's name]")
@click.option("--lines", is_flag=True, help="Each line is a text, and output line n summarises line n.")
@click.option("--beams", metavar="N", type=int, help="1 is greedy search.  [default: the model's]")
@click.option("--prefix", metavar="TEXT", help="What a fine-tuned model expects before each text.")
@flags.running("Passages")
@flags.strict
def summarize(
    file: str,
    model: str | None,
    max_words: int | None,
    format: str | None,
    lines: bool,
    beams: int | None,
    prefix: str | None,
    strict: bool,
    **running: Any,
) -> None:
    """Summarise a document of any length.

    FILE may be in any format that translate reads; - is standard input.

    \b
    Examples:
      regard summarize report.docx --max-words 200
      regard summarize abstracts.txt --lines -m google-t5/t5-small
    """
    from regard.tasks.loading import RunOptions
    from regard.tasks.summary.prose import read_texts
    from regard.tasks.summary.summarizing import Summarizing, SummaryOptions

    run_options, options = RunOptions(**running), SummaryOptions(max_words=max_words, beams=beams)
    # Read first, so that a mistake in the file shows before a long download.
    texts = read_texts(None if file == "-" else file, format, by_line=lines)
    with closing(Bars()) as bars:
        work = Summarizing(model, prefix, run_options, bars)
        summaries = work.run(texts, options, partial(bars, file))
    with streaming() as write:
        write("".join(f"{summary.text}\n" for summary in summaries))
    warnings = [f"{place}: {w}" for (place, _), s in zip(texts, summaries, strict=True) for w in s.warnings]
    for warning in (*work.notices, *warnings):
        say("warning", warning)
    if strict and (work.notices or warnings):
        click.get_current_context().exit(1)
