"""regard memory"""

import click

from regard.cli.console import say, show

_source = click.option("--from", "source", metavar="LANG", required=True, help="The source language.")
_target = click.option("--to", "target", metavar="LANG", required=True, help="The target language.")


@click.group()
def memory() -> None:
    """Exchange the file of `translate --memory` with translation tools, as TMX."""


@memory.command("import")
@click.argument("path", metavar="MEMORY")
@click.argument("files", metavar="TMX...", nargs=-1, required=True)
@_source
@_target
def import_(path: str, files: tuple[str, ...], source: str, target: str) -> None:
    """Add people's translations, which outrank the model's.

    \b
    Example:
      regard memory import app.memory reviewed.tmx --from en --to de
    """
    from regard.tasks.documents.exchange import IMPORTED, import_tmx

    for file, counts in zip(files, import_tmx(path, files, source, target), strict=True):
        show(f"{file}: imported {counts[IMPORTED]:,} of {counts.total():,} units")
        for reason, count in counts.items():
            if reason != IMPORTED:
                say("note", f"{file}: skipped {count:,} that {reason}")


@memory.command()
@click.argument("path", metavar="MEMORY")
@_source
@_target
@click.option("-o", "--output", metavar="TMX", default="-", help="[default: stdout]")
def export(path: str, source: str, target: str, output: str) -> None:
    """Write the best translation of each segment.

    \b
    Example:
      regard memory export app.memory --from en --to de -o review.tmx
    """
    from regard.tasks.documents.exchange import export_tmx

    export_tmx(path, "/dev/stdout" if output == "-" else output, source, target)
