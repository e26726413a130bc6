"""Where sentence-transformers keeps what follows a model's encoder."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from regard.errors import RegardError
from regard.spec import layout
from regard.spec.reading import brief, read_any_json
from regard.spec.settings import Settings

_LIBRARY = "sentence_transformers."
_FOLDER = re.compile(r"(\w[\w.-]*)?", re.ASCII)
DENSE_WEIGHTS = (layout.SAFETENSORS, "pytorch_model.bin")


class Module(NamedTuple):
    kind: str  # its class, in full if it is not the library's own
    folder: str


def read_modules(folder: Path) -> list[Module]:
    """In the order in which they run. Most models that were not trained for embedding list none."""
    path = folder / layout.MODULES
    if not (path.exists() or path.is_symlink()):
        return []
    if not isinstance(entries := read_any_json(path), list):
        raise RegardError(f"{path}: expected a list of modules")
    modules = []
    for entry in entries:
        described = Settings(path, entry if isinstance(entry, dict) else {})
        kind, place = described.text("type", ""), described.text("path", "")
        if not kind:
            raise described.invalid("type", "the class of each module")
        if not _FOLDER.fullmatch(place):
            raise RegardError(f"{path}: the path {brief(repr(place))} is not a folder of this model")
        modules.append(Module(kind.rpartition(".")[2] if kind.startswith(_LIBRARY) else kind, place))
    return modules


def module_files(folder: Path, present: Collection[str]) -> list[str]:
    """What the modules need, by paths from `folder`. Where there is a choice, it falls on those `present`."""
    names = []
    for kind, place in read_modules(folder):
        config = f"{place}/{layout.CONFIG}"
        if place and (kind in ("Pooling", "Dense") or (kind == "Normalize" and config in present)):
            names.append(config)
        if place and kind == "Dense":
            choices = [f"{place}/{name}" for name in DENSE_WEIGHTS]
            names.append(next((name for name in choices if name in present), choices[0]))
    return names
