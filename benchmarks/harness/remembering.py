"""The peers' best settings, kept so that only the first run searches for them."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

from harness.commands import BUILD
from harness.machine import cpu_name
from regard.files import replace_atomically
from regard.kernels import choose_variant


class Remembered:
    """One search's result. `key` holds all else that it depends on: versions, threads and the work."""

    def __init__(self, *key: object) -> None:
        self._key = [cpu_name(), choose_variant(), *map(str, key)]
        name = hashlib.sha256(json.dumps(self._key).encode()).hexdigest()[:16]
        self._path = BUILD / "settings" / f"{name}.json"

    def get(self) -> Any:
        return json.loads(self._path.read_bytes())["found"] if self._path.exists() else None

    def put(self, found: Any) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with replace_atomically(self._path) as stream:
            stream.write(json.dumps({"key": self._key, "found": found}, indent=1).encode())

    def or_search(self, search: Callable[[], Any], *, again: bool) -> Any:
        if again or self.get() is None:
            self.put(search())
        return self.get()
