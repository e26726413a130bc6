"""Batches for the peers, which take one length limit a call where regard takes one a sentence."""

from collections.abc import Sequence, Sized


def sorted_batches(sources: Sequence[Sized], size: int, unit: str = "sentences") -> list[list[int]]:
    """Indices of `sources`, the longest first, in batches of `size` "sentences" or padded "tokens"."""
    waiting = sorted(range(len(sources)), key=lambda index: -len(sources[index]))
    batches = []
    while waiting:
        count = size if unit == "sentences" else max(1, size // len(sources[waiting[0]]))
        batches.append(waiting[:count])
        del waiting[:count]
    return batches


def max_new_tokens(sources: Sequence[Sized]) -> int:
    """regard's limit for the longest of `sources`."""
    return 3 * max(map(len, sources)) + 16
