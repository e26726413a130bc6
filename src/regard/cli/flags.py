"""Options that mean the same in several commands."""

from typing import Annotated

from typer import Option

Source = Annotated[str | None, Option("--from", metavar="LANG", help="The source language, such as en.")]
Target = Annotated[str | None, Option("--to", metavar="LANG", help="The target language, such as de.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
