"""Timing systems, each in a fresh process. workers/job.py is the other end."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from harness.commands import BENCHMARKS, output_of, progress

_STARTS_PER_ROUND = 3


@dataclass(frozen=True, kw_only=True, eq=False)
class System:
    name: str
    python: Path
    worker: str  # a module of workers/
    options: Mapping[str, Any]  # the arguments of its `load`
    variables: Mapping[str, str] = field(default_factory=dict)  # added to the environment
    max_rounds: int | None = None


@dataclass(frozen=True, kw_only=True)
class Measurement:
    outputs: list[Any]
    seconds: float  # for all the inputs, after warming up
    peak_bytes: int
    start_seconds: float  # from launching the process to its first output


class Answer(NamedTuple):
    output: Any
    seconds: float


def measure(system: System, inputs: Sequence[Any], timeout: float | None = None) -> Measurement:
    launched = time.monotonic()  # one clock for all processes
    report = _ask(system, {"inputs": inputs}, timeout)
    return Measurement(start_seconds=report.pop("first_output_at") - launched, **report)


def call(system: System, *calls: Sequence[Any]) -> list[Answer]:
    """Make calls in one process, each given as a method of the worker's and its arguments."""
    return [Answer(*answer) for answer in _ask(system, {"calls": calls})]


def _ask(system: System, work: Mapping[str, Any], timeout: float | None = None) -> Any:
    job = json.dumps({"options": system.options, **work})
    variables = {**os.environ, **system.variables, "PYTHONPATH": str(BENCHMARKS)}
    answer = output_of(
        system.python, "-m", f"workers.{system.worker}", stdin=job, variables=variables, timeout=timeout
    )
    return json.loads(answer.splitlines()[-1])


def compare(systems: Sequence[System], inputs: Sequence[Any], rounds: int) -> dict[System, Measurement]:
    """Each system's best figures. They take turns, so that a slow spell of the machine falls on all."""
    runs: dict[System, list[Measurement]] = {system: [] for system in systems}
    starts: dict[System, list[float]] = {system: [] for system in systems}
    for number in range(1, rounds + 1):
        for system in systems:
            if number > (system.max_rounds or rounds):
                continue
            # These come first: they also fill the system's caches, which the full run then does not pay for.
            starts[system] += [measure(system, inputs[:1]).start_seconds for _ in range(_STARTS_PER_ROUND)]
            runs[system].append(run := measure(system, inputs))
            progress(f"  round {number}, {system.name}: {run.seconds:.1f} s")
    return {
        system: Measurement(
            outputs=runs[system][0].outputs,
            seconds=min(run.seconds for run in runs[system]),
            peak_bytes=min(run.peak_bytes for run in runs[system]),
            start_seconds=min(starts[system]),
        )
        for system in systems
    }
