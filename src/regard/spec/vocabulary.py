"""vocab.json, the table of ids that BART and Marian keep beside their tokenizers."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from regard.spec.reading import damaged, read_json


def read_vocabulary(path: Path, needs: Iterable[str] = ()) -> dict[str, int]:
    ids = read_json(path)
    if not all(type(number) is int and 0 <= number < 2**31 for number in ids.values()):
        raise damaged(path, "expected a token id for each piece")
    for token in needs:
        if token not in ids:
            raise damaged(path, f"the token {token} is missing")
    return ids


def language_tokens(ids: Mapping[str, int]) -> list[str]:
    """Marian's `>>xx<<` tokens, which choose the target language. The most frequent comes first."""
    return sorted((piece for piece in ids if piece[:2] == ">>" and piece[-2:] == "<<"), key=ids.__getitem__)
