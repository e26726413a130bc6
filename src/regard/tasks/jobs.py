"""Deciding, before any work is done, where each file's translation into each language goes."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from regard.errors import RegardError
from regard.files import open_input
from regard.spec import normalize_language
from regard.tasks.documents import choose_format, refuse_overwriting


@dataclass(frozen=True)
class Job:
    path: str | None  # None is standard input
    output: str | None  # None is standard output
    format: str


def plan_jobs(
    paths: list[str | None], targets: str | None, output: str | None, format: str | None, by_line: bool
) -> dict[str | None, list[Job]]:
    """The jobs for each of the comma-separated `targets`, whose code replaces `{lang}` in `output`."""
    languages = [] if targets is None else [language.strip() for language in targets.split(",")]
    for language in languages:
        normalize_language(language)
    if len(languages) > 1 and (None in paths or "{lang}" not in (output or "")):
        raise RegardError("several languages need a FILE to read, and {lang} in the name given with -o")

    formats = [choose_format(path, format, by_line) for path in paths]
    plan: dict[str | None, list[Job]] = {}
    for target in list[str | None](languages) or [None]:
        outputs = _outputs(paths, output.replace("{lang}", target) if output and target else output)
        plan[target] = [Job(*job) for job in zip(paths, outputs, formats, strict=True)]

    if len(paths) * len(plan) > 1:
        _check([job for jobs in plan.values() for job in jobs])
    return plan


def _check(jobs: list[Job]) -> None:
    """Refuse now what would otherwise stop a later job, after earlier ones had been written."""
    for job in jobs:
        assert job.path is not None
        assert job.output is not None
        if Path(job.path).is_fifo():
            raise RegardError(f"{job.path}: a pipe can be translated only on its own, into one language")
        with open_input(job.path) as source:
            refuse_overwriting(source, job.output)
        if not Path(job.output).parent.is_dir():
            raise RegardError(f"{Path(job.output).parent}: no such folder; make it first")


def _outputs(paths: list[str | None], output: str | None) -> list[str | None]:
    if len(paths) == 1 and not (output and output.endswith(os.sep)):
        return [output]
    files = [Path(path) for path in paths if path is not None]
    if len(files) < len(paths):
        raise RegardError("standard input has no name, so it cannot be translated into a folder")
    if output is None:
        raise RegardError("several files need a folder for their translations; name one with -o")
    if not Path(output).is_dir():
        raise RegardError(f"{output}: no such folder; make it first")
    name, count = Counter(file.name for file in files).most_common(1)[0]
    if count > 1:
        raise RegardError(f"{count} files are named {name}, so one translation would replace another")
    return [str(Path(output, file.name)) for file in files]
