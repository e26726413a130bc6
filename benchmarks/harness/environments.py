"""Virtual environments for the peers, so that none loads another's libraries."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

from harness.commands import BUILD, output_of, progress


@dataclass(frozen=True)
class Environment:
    name: str
    requirements: tuple[str, ...]

    def program(self, name: str) -> Path:
        """One of the environment's programs. The first use installs it."""
        folder = BUILD / self.name
        receipt, wanted = folder / "installed.txt", "\n".join([sys.version, *self.requirements])
        if not receipt.exists() or receipt.read_text() != wanted:
            progress(f"Installing {', '.join(self.requirements)}")
            output_of(sys.executable, "-m", "venv", "--clear", folder)
            output_of(folder / "bin" / "python", "-I", "-m", "pip", "install", *self.requirements)
            receipt.write_text(wanted)
        return folder / "bin" / name

    def versions(self, *packages: str) -> str:
        """Such as "torch 2.13.0, transformers 5.27.1"."""
        listing = json.loads(output_of(self.program("python"), "-I", "-m", "pip", "list", "--format=json"))
        installed = {entry["name"].lower(): entry["version"] for entry in listing}
        return ", ".join(f"{package} {installed[package]}" for package in packages)
