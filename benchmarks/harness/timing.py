"""Timing systems, each in a fresh process. workers/job.py is the other end."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from harness.commands import BENCHMARKS, output_of, progress
from harness.isa import timed_environment


@dataclass(frozen=True, kw_only=True, eq=False)
class System:
    name: str
    python: Path
    worker: str  # a module of workers/
    options: Mapping[str, Any]  # the arguments of its class
    variables: Mapping[str, str] = field(default_factory=dict)  # added to the environment
    max_rounds: int | None = None


class Answer(NamedTuple):
    output: Any
    seconds: float
    peak_bytes: int  # of the process so far
    since_launch: float  # seconds from launching the process to this answer


class Work(NamedTuple):
    """For a worker's method that turns a list of inputs into a list of outputs."""

    method: str
    warm_up: Sequence[Any]
    parts: Sequence[Sequence[Any]]  # a timed call for each


def call(system: System, *calls: Sequence[Any], timeout: float | None = None) -> list[Answer]:
    """Make calls in one process, each given as a method of the worker's and its arguments."""
    job = json.dumps({"options": system.options, "calls": calls})
    variables = {**timed_environment(), **system.variables, "PYTHONPATH": str(BENCHMARKS)}
    launched = time.monotonic()  # one clock for all processes
    output = output_of(
        system.python, "-m", f"workers.{system.worker}", stdin=job, variables=variables, timeout=timeout
    )
    return [Answer(*figures, ended - launched) for *figures, ended in json.loads(output.splitlines()[-1])]


def measure(system: System, work: Work, timeout: float | None = None) -> Answer:
    """All the parts together, without the warm-up."""
    _, *answers = call(
        system, *((work.method, part) for part in (work.warm_up, *work.parts)), timeout=timeout
    )
    outputs = [output for answer in answers for output in answer.output or ()]
    return answers[-1]._replace(output=outputs, seconds=sum(answer.seconds for answer in answers))


def compare(
    systems: Sequence[System], work: Work, rounds: int, between: Callable[[], None] = lambda: None
) -> dict[System, Answer]:
    """Each system's best figures. They take turns, so that a slow spell of the machine falls on all."""
    runs: dict[System, list[Answer]] = {system: [] for system in systems}
    for system in systems:
        call(system)  # the first load may pack weights, which is no part of the peak memory
    between()
    for number in range(1, rounds + 1):
        for system in systems:
            if number <= (system.max_rounds or rounds):
                runs[system].append(run := measure(system, work))
                progress(f"  round {number}, {system.name}: {run.seconds:.2f} s")
        between()
    return {system: best_of(each) for system, each in runs.items()}


def patience_after(seconds: float) -> float:
    """When to give up a trial, if another's process took so long. MKL can be ten times as slow on AMD."""
    return 2 + 1.5 * seconds


def best_of(runs: Sequence[Answer]) -> Answer:
    return min(runs, key=lambda run: run.seconds)._replace(peak_bytes=min(run.peak_bytes for run in runs))
