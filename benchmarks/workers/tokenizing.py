"""A peer's tokenizer.json. Its own environment has `tokenizers` 1, and one shared with regard an older."""

from tokenizers import Tokenizer


def open_tokenizer(path: str):
    """It neither pads nor truncates."""
    tokenizer = Tokenizer.from_file(path)
    if hasattr(tokenizer, "compile"):
        tokenizer.padding = tokenizer.truncation = None
        return tokenizer.compile()
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer
