"""Options that mean the same in several commands."""

from collections.abc import Callable
from typing import TypeVar

import click

from regard.cli.console import hint

_Command = TypeVar("_Command", bound=Callable[..., None])

source = click.option("--from", "source", metavar="LANG", help="The source language, such as en.")
target = click.option("--to", "target", metavar="LANG", help="The target language, such as de.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
strict = click.option("--strict", is_flag=True, help="Exit with 1 if there are warnings.")
language_model = click.option(
    "-m", "--model", metavar="MODEL", help="A hub name or a folder.  [default: SmolLM2-135M-Instruct]"
)


def running(units: str | None) -> Callable[[_Command], _Command]:
    """How a model is run, on so many `units` at once if that can be chosen."""
    batch_size = click.option(
        "--batch-size", metavar="N", type=int, help=f"{units} at once; changes no result."
    )
    options = [
        click.option("--precision", metavar="NAME", default="auto", help="auto, int8, bfloat16 or float32."),
        click.option("--threads", metavar="N", type=int, help="[default: the cores allowed]"),
        *([batch_size] if units else []),
        click.option("--device", metavar="NAME", default="cpu", help="cpu, or through PyTorch cuda or mps."),
        click.option(
            "--profile", is_flag=True, expose_value=False, callback=_profile, help="Show where the time went."
        ),
    ]

    def add(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def _profile(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from regard.kernels import default_threads, profiled

        context.with_resource(profiled(lambda: context.params.get("threads") or default_threads(), hint))
