"""Options that mean the same in several commands."""

import click

source = click.option("--from", "source", metavar="LANG", help="The source language, such as en.")
target = click.option("--to", "target", metavar="LANG", help="The target language, such as de.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
