"""This machine's name and limits. limits.cpp measures the limits."""

import json
import os
import platform
import re
import shlex
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from harness.commands import BUILD, output_of
from harness.isa import compiler_flags, held_to_avx2, restriction
from regard import __version__
from regard.kernels import choose_variant


def cpu_name() -> str:
    if platform.system() == "Darwin":
        return output_of("sysctl", "-n", "machdep.cpu.brand_string").strip()
    facts = dict(re.findall(r"^(.+?)\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    # Virtual machines often blur the name, and Arm has none, so the numbers tell the generation.
    numbers = [key for key in ("cpu family", "model", "CPU implementer", "CPU part") if key in facts]
    details = ", ".join(f"{key} {facts[key]}" for key in numbers)
    return facts.get("model name", platform.machine()) + (f" ({details})" if details else "")


def facts(threads: int, versions: Sequence[str], **others: str) -> str:
    """What a report starts with, as a list."""
    ours = f"regard {__version__} ({choose_variant()} kernels)"
    lines = {"CPU": f"{cpu_name()}; threads: {threads}", "Versions": "; ".join([ours, *versions]), **others}
    if held_to_avx2():
        lines["Held to AVX2"] = restriction()
    return "\n".join(f"- {name}: {fact}" for name, fact in lines.items())


class Gauge:
    """Readings of some limits: "memory", in bytes a second, or a precision, in operations a second.

    A multiply-add is two operations. Read it between the rounds of a race: the highest reading counts,
    because one taken in a slow spell would flatter every share of it.
    """

    def __init__(self, threads: int, names: Sequence[str]) -> None:
        self.names, self._threads = list(dict.fromkeys(names)), threads
        self._rates: dict[str, list[float]] = {name: [] for name in names}
        self._methods: dict[str, str] = {}

    def read(self) -> None:
        output = output_of(_program(), str(self._threads), *self.names) if self.names else ""
        for record in map(json.loads, output.splitlines()):
            self._rates[record["name"]].append(record["rate"])
            self._methods[record["name"]] = record["method"]

    def peak(self, name: str) -> float:
        return max(self._rates[name])

    def __str__(self) -> str:
        return "; ".join(
            f"{name} {max(rates) / 1e9:,.0f} {'GB/s' if name == 'memory' else 'GOP/s'} "
            f"({self._methods[name]}; the lowest of {len(rates)} readings was {min(rates) / 1e9:,.0f})"
            for name, rates in self._rates.items()
        )


@cache
def _program() -> Path:
    BUILD.mkdir(parents=True, exist_ok=True)
    program, source = BUILD / f"limits-{choose_variant()}", Path(__file__).with_name("limits.cpp")
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    native = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
    output_of(*compiler, "-std=c++17", "-O3", native, *compiler_flags(), "-pthread", source, "-o", program)
    return program
