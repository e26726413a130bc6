"""The folder in which each finished run's result is kept, so that a study goes on where it stopped."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.commands import BenchmarkError, progress
from regard.files import replace_atomically

SEEDS = range(3)


@dataclass(frozen=True)
class Work:
    folder: Path
    data: Path
    untimed: bool  # leave out what needs a quiet machine
    retime: bool  # do not trust the timings that are kept

    def result(self, name: str, recipe: object, make: Callable[[], Any], *, timed: bool = False) -> Any:
        """What `make` gives, as JSON. A kept result serves only while its recipe is the same."""
        path = self.folder / f"{name}.json"
        if path.exists() and not (timed and self.retime):
            kept = json.loads(path.read_bytes())
            if kept["recipe"] == repr(recipe):
                return kept["result"]
        self.folder.mkdir(parents=True, exist_ok=True)
        progress(f"{'Timing' if timed else 'Running'} {name}")
        began, result = time.process_time(), make()
        text = json.dumps(
            {"recipe": repr(recipe), "cpu_seconds": time.process_time() - began, "result": result}
        )
        with replace_atomically(path) as stream:
            stream.write(text.encode())
        return json.loads(text)["result"]

    def corpus(self, name: str) -> Path:
        if not (self.data / name).is_dir():
            raise BenchmarkError(f"{self.data} has no folder {name}; name another with --data")
        return self.data / name
