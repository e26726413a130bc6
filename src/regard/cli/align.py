"""regard align"""

from contextlib import closing
from typing import Any

import click

from regard.cli import flags
from regard.cli.console import Bars, show


@click.command()
@click.argument("source_file", metavar="SOURCE")
@click.argument("target_file", metavar="TARGET")
@flags.source
@flags.target
@click.option("-m", "--model", metavar="MODEL", help="A hub name or a folder.  [default: by languages]")
@click.option("--prefix", metavar="TEXT", help="What a fine-tuned model expects before each sentence.")
@click.option("--words", is_flag=True, help="Write the words, as in house-Haus, and not their numbers.")
@flags.running(None)
def align(
    source_file: str,
    target_file: str,
    source: str | None,
    target: str | None,
    model: str | None,
    prefix: str | None,
    words: bool,
    **running: Any,
) -> None:
    """Show which words of a translation answer which of its source.

    Line n of TARGET translates line n of SOURCE. Each pair gets a line of links i-j, from word i of the
    source to word j of the target. Words are parted by white space, and count from 0.

    \b
    Example:
      regard align text.en text.de --from en --to de
    """
    from regard.tasks.loading import RunOptions
    from regard.tasks.translation.aligned_files import align_lines, load_aligner, read_pairs

    options, pairs = RunOptions(**running), read_pairs(source_file, target_file)
    with closing(Bars()) as bars:
        aligner = load_aligner(model, source, target, prefix, options, bars)
    for alignments in align_lines(aligner, pairs, source_file):
        rows = (alignment.linked_words if words else alignment.links for alignment in alignments)
        show("\n".join(" ".join(f"{i}-{j}" for i, j in links) for links in rows))
