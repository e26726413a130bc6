"""The run's log, in JSON Lines."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from regard.files import reporting


class Log:
    def __init__(self, path: Path, size: int) -> None:
        """Go on after `size` bytes: what lies beyond was logged after the checkpoint, and will come again."""
        self._path = path
        with reporting("write", path), path.open("ab") as file:
            file.truncate(min(size, file.tell()))

    def add(self, record: dict[str, Any]) -> None:
        with reporting("write", self._path), self._path.open("a") as file:
            file.write(f"{json.dumps(record)}\n")

    def sync(self) -> int:
        """Put the log on the disk, and return its size."""
        with reporting("write", self._path), self._path.open("ab") as file:
            os.fsync(file.fileno())
            return file.tell()

    def records(self) -> list[dict[str, Any]]:
        records = []
        with reporting("read", self._path), self._path.open("rb") as file:
            for line in file:
                # An edited log is no reason to end a run.
                with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
                    record = json.loads(line)
                    if all(abs(figure) < 1e300 for figure in _figures(record)):
                        records.append(record)
        return records


def _figures(record: dict[str, Any]) -> list[float]:
    """Those that are drawn or compared."""
    if record.get("event") == "valid":
        return [record["step"], record["seconds"], *record["scores"].values()]
    return [record["seconds"], record["loss"]] if record.get("event") == "train" else []
