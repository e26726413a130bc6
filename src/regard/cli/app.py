"""The commands. Each imports its work when it runs, so that none pays for another's."""

import sys
from typing import Annotated

import typer

import regard
from regard.cli.console import say
from regard.cli.models import download, info
from regard.cli.score import score
from regard.cli.translate import translate
from regard.errors import RegardError, SystemFailureError

app = typer.Typer(add_completion=False, rich_markup_mode=None)
for _command in (translate, score, download, info):
    app.command()(_command)


@app.callback(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
def _top(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Translate on your own machine, fast, with nothing lost silently."""
    if version or context.invoked_subcommand is None:
        typer.echo(f"regard {regard.__version__}" if version else context.get_help())
        raise typer.Exit(0 if version else 2)


def run(arguments: list[str]) -> int:
    """Run a command, report what went wrong, and return the exit status."""
    command = typer.main.get_command(app)
    try:
        with command.make_context("regard", arguments) as context:
            command.invoke(context)
    except typer.Exit as done:
        return done.exit_code
    except typer.TyperException as error:
        say("error", f"{error.format_message().rstrip('.')}; see --help")
        return 2
    except RegardError as error:
        say("error", str(error))
        return 1 if isinstance(error, SystemFailureError) else 2
    except MemoryError:
        say("error", "out of memory; try a smaller --batch-size, fewer --beams or a smaller model")
        return 1
    except Exception as error:
        if isinstance(error, BrokenPipeError) or sys.flags.dev_mode:
            raise
        say("error", f"{type(error).__name__}: {error}\nThis is a bug; PYTHONDEVMODE=1 shows where it is.")
        return 1
    return 0
