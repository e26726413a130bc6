"""What embed, neighbors and compare have in common."""

from functools import partial

from regard.cli import flags

embedding_model = partial(
    flags.model,
    "sentence-transformers/all-MiniLM-L6-v2",
    "A hub name, a folder, a file of word vectors, or onehot, bow or tfidf",
)


def literal(text: str) -> str:
    """A user's text on one line, with a terminal's control codes spelt out."""
    return "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in text)
