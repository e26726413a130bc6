"""TMX translation memories, without their markup."""

from collections.abc import Iterator
from pathlib import Path

from regard.errors import RegardError
from regard.formats.tmx import Variant, read_units
from regard.train.data.readers.opening import Pair, open_unzipped
from regard.train.data.readers.sides import Sides


def read_tmx(path: Path, sides: Sides) -> Iterator[Pair]:
    """A unit that lacks a side gives an empty text for it."""
    has_pair, seen = False, set[str]()
    with open_unzipped(path) as stream:
        for line, variants in read_units(stream, str(path)):
            languages = [variant.language for variant in variants]
            found = sides.find(languages, f"{path}:{line}")
            if not has_pair:
                has_pair = None not in found
                seen.update(languages)
            source, target = ("" if index is None else _text(variants[index]) for index in found)
            yield Pair(line, source, target)
    if not has_pair:
        missing = sides.missing(sorted(seen), "languages")
        raise RegardError(f"{path}: no unit has both sides: {missing}; check --from and --to")


def _text(variant: Variant) -> str:
    bits: list[str] = []
    after_placeholder = False
    for item in variant.items:
        if not isinstance(item, str):
            after_placeholder |= item.tag == "ph"
            continue
        # A placeholder between two words is mostly a line break or a tab.
        if after_placeholder and bits and not bits[-1][-1].isspace() and item[0].isalnum():
            bits.append(" ")
        bits.append(item)
        after_placeholder = False
    return "".join(bits)
