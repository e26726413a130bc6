"""regard score"""

from typing import Annotated

from typer import Argument, Option

from regard.cli import flags
from regard.cli.console import show, show_json


def score(
    hypotheses: Annotated[str, Argument(metavar="HYPOTHESES", help="Translations, one a line; - is stdin.")],
    references: Annotated[list[str], Option("--ref", metavar="FILE", help="References; may be repeated.")],
    metrics: Annotated[
        list[str] | None,
        Option("--metric", metavar="NAME", help="bleu or chrf; may be repeated. [default: both]"),
    ] = None,
    target: flags.Target = None,
    as_json: flags.Json = False,
) -> None:
    """Score translations with sacreBLEU.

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
