"""What embed, neighbors and compare have in common."""

import click

from regard.cli.console import Bars, say

MODEL_HELP = "A hub name, a folder, a file of word vectors, or onehot, bow or tfidf."

embedding_model = click.option(
    "-m", "--model", metavar="MODEL", help=f"{MODEL_HELP}  [default: all-MiniLM-L6-v2]"
)


class Warnings:
    """Says each at once, and remembers that there was one."""

    def __init__(self, bars: Bars) -> None:
        self._bars, self._said = bars, False

    def __call__(self, warning: str) -> None:
        self._bars.hide()
        say("warning", warning)
        self._said = True

    def finish(self, strict: bool) -> None:
        if strict and self._said:
            click.get_current_context().exit(1)


def literal(text: str) -> str:
    """A user's text on one line, with a terminal's control codes spelt out."""
    return "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in text)
