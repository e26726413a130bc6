"""The two commands, run as a user runs them."""

import json
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.commands import output_of, progress


@dataclass(frozen=True)
class Run:
    seconds: float  # from launch to exit
    parameters: int
    tokens: int
    scores: dict[str, float]  # of its own validation


def train(model: Path, minutes: float, *options: str | Path) -> Run:
    progress(f"Training {model.name} for {minutes:.2f} minutes")
    # What an earlier run has tokenised would save this one the work.
    (model / "training" / "data" / "prepared.json").unlink(missing_ok=True)
    start = time.monotonic()
    _regard("train", "language", *options, "--minutes", str(minutes), "--out", model, "--overwrite")
    seconds = time.monotonic() - start
    log = [*map(json.loads, (model / "training" / "log.jsonl").read_text().splitlines())]
    tokens = max(event.get("tokens", 0) for event in log)
    return Run(seconds, log[0]["parameters"], tokens, [e["scores"] for e in log if e.get("best")][-1])


def perplexity(text: Path, model: Path, *options: str) -> dict[str, Any]:
    return json.loads(_regard("perplexity", text, "-m", model, "--precision", "float32", "--json", *options))


def _regard(*arguments: str | Path) -> str:
    return output_of(sys.executable, "-m", "regard", *arguments)
