"""regard export"""

from contextlib import closing
from pathlib import Path

import click

from regard.cli.console import Bars


@click.command()
@click.argument("model")
@click.option("-o", "--output", type=Path, metavar="DIR", required=True, help="The folder to write.")
@click.option("--overwrite", is_flag=True, help="Replace the model in DIR.")
def export(model: str, output: Path, overwrite: bool) -> None:
    """Write a GPT, or a fine-tuned published model, for transformers.

    \b
    Example:
      regard export my-t5 -o my-t5-transformers
    """
    from regard.spec import open_checkpoint
    from regard.spec.exporting import export_model
    from regard.tasks.options import DEFAULT_BEAMS

    with closing(Bars()) as bars:
        checkpoint = open_checkpoint(model, bars)
    export_model(checkpoint, output, beams=DEFAULT_BEAMS, overwrite=overwrite)
