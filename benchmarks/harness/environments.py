"""Virtual environments for the peers, so that none loads another's libraries."""

import json
import re
import sys
import sysconfig
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from harness.commands import BUILD, BenchmarkError, output_of, progress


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


class CurrentEnvironment(Environment):
    """Stands in for a peer's own, where this Python has the peer already. It installs nothing."""

    def program(self, name: str) -> Path:
        for requirement in self.requirements:
            try:
                metadata.version(re.split("[<=>]", requirement)[0])
            except metadata.PackageNotFoundError:
                raise BenchmarkError(f"{sys.executable} has no {requirement}; install it with pip") from None
        return Path(sys.executable) if name == "python" else Path(sysconfig.get_path("scripts"), name)

    def versions(self, *packages: str) -> str:
        return ", ".join(f"{package} {metadata.version(package)}" for package in packages)
