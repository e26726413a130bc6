"""This machine's name and limits. limits.cpp measures the limits."""

import json
import os
import platform
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from harness.commands import BUILD, output_of
from harness.markdown import table


@dataclass(frozen=True)
class Limit:
    rate: float  # per second: operations, of which a multiply-add is two, or bytes
    method: str


def cpu_name() -> str:
    if platform.system() == "Darwin":
        return output_of("sysctl", "-n", "machdep.cpu.brand_string").strip()
    facts = dict(re.findall(r"^(.+?)\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    # Virtual machines often blur the name, and Arm has none, so the numbers tell the generation.
    numbers = [key for key in ("cpu family", "model", "CPU implementer", "CPU part") if key in facts]
    details = ", ".join(f"{key} {facts[key]}" for key in numbers)
    return facts.get("model name", platform.machine()) + (f" ({details})" if details else "")


def measure_limits(threads: int, *, arithmetic: bool = True) -> dict[str, Limit]:
    """The peaks of "memory" and, with `arithmetic`, of "float32", "bfloat16" and "int8"."""
    BUILD.mkdir(parents=True, exist_ok=True)
    program = BUILD / "limits"
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    native = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
    source = Path(__file__).with_name("limits.cpp")
    output_of(*compiler, "-std=c++17", "-O3", native, "-pthread", source, "-o", program)
    only = [] if arithmetic else ["memory"]
    records = map(json.loads, output_of(program, str(threads), *only).splitlines())
    return {record.pop("name"): Limit(**record) for record in records}


def highest_limits(*readings: dict[str, Limit]) -> dict[str, Limit]:
    return {name: max((each[name] for each in readings), key=lambda x: x.rate) for name in readings[0]}


def limits_table(limits: dict[str, Limit]) -> str:
    rows = [
        {
            "Limit": name,
            "Measured with": limit.method,
            "Peak": f"{limit.rate / 1e9:,.0f} {'GB/s' if name == 'memory' else 'GOP/s'}",
        }
        for name, limit in limits.items()
    ]
    return table(rows, text_columns=2)
