"""regard score"""

import click

from regard.cli import flags
from regard.cli.console import show, show_json


@click.command()
@click.argument("hypotheses")
@click.option("--ref", "references", metavar="FILE", multiple=True, required=True, help="May be repeated.")
@click.option("--metric", "metrics", metavar="NAME", multiple=True, help="bleu or chrf.  [default: both]")
@flags.target
@flags.as_json
def score(
    hypotheses: str, references: tuple[str, ...], metrics: tuple[str, ...], target: str | None, as_json: bool
) -> None:
    """Score translations with sacreBLEU.

    HYPOTHESES has one translation a line; - is standard input.

    \b
    Example:
      regard score out.de --ref reference.de
    """
    from regard.tasks.scoring import METRICS, score_files

    scores = score_files(None if hypotheses == "-" else hypotheses, references, metrics or METRICS, target)
    if as_json:
        signatures = {score.name: score.signature for score in scores}
        show_json({**{score.name: score.value for score in scores}, "signatures": signatures})
    else:
        titles = {"bleu": "BLEU", "chrf": "chrF"}
        show("\n".join(f"{titles[score.name]} {score.value:6.2f}  {score.signature}" for score in scores))
