"""The chosen systems on one model: trials of their settings, the race, and their quality."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from subprocess import TimeoutExpired

from generation.systems import Change, Entry, Quality, Regard, Setup, Transformers
from generation.work import PROMPT, STREAM, Workload
from harness.commands import progress
from harness.machine import Gauge
from harness.remembering import Remembered
from harness.timing import patience_after

OUT_OF_REACH = 2  # a peer that takes so many times as long as another gets no further round

Times = dict[Workload, dict[Entry, float]]  # each entry's best seconds


@dataclass(frozen=True)
class Contest:
    setup: Setup
    trials: Times
    times: Times
    qualities: dict[Entry, Quality]  # the reference first, if there are any
    gauge: Gauge


def run_contest(
    setup: Setup, entries: Sequence[Entry], workloads: Sequence[Workload], rounds: int, quality: bool
) -> Contest:
    trials: Times = {workload: {} for workload in workloads}
    chosen = {entry: _best_settings(entry, trials) for entry in entries}
    precisions = [entry.precision for entry in entries if isinstance(entry, Regard)]
    limits = [name for each in workloads for name in (["memory"] if each == STREAM else precisions)]
    gauge = Gauge(setup.threads, limits)
    gauge.read()
    times: Times = {workload: {} for workload in workloads}
    for number in range(1, rounds + 1):
        # The systems take turns, so that a slow spell of the machine falls on all.
        turns = [(best[each], each) for best in chosen.values() for each in workloads]
        for entry, workload, seconds in _time([turn for turn in turns if _in_reach(turn[0], times[turn[1]])]):
            progress(f"  round {number}, {workload.name}, {entry.name}: {seconds:.3f} s")
            times[workload][entry] = min(seconds, times[workload].get(entry, seconds))
        gauge.read()
    # Scoring is reading long prompts, so it takes the settings that suit those.
    scorers = [best.get(PROMPT, entry) for entry, best in chosen.items()]
    return Contest(setup, trials, times, _qualities(setup, scorers) if quality else {}, gauge)


def fastest_peer(times: dict[Entry, float]) -> float | None:
    return min((seconds for entry, seconds in times.items() if not isinstance(entry, Regard)), default=None)


def _best_settings(first: Entry, trials: Times) -> dict[Workload, Entry]:
    """As remembered; or else as found by trials, and then remembered."""
    if not first.changes:
        return dict.fromkeys(trials, first)
    setup, versions = first.setup, first.versions
    kept = {each: Remembered(versions, setup.checkpoint.fingerprint, setup.threads, each) for each in trials}
    for each in trials:
        if setup.tune or kept[each].get() is None:
            best = _tune(first, each, trials[each])
            kept[each].put({name: getattr(best, name) for change in first.changes for name in change.fields})
    return {each: replace(first, **kept[each].get()) for each in trials}


def _tune(first: Entry, workload: Workload, times: dict[Entry, float]) -> Entry:
    """The best settings, found one change at a time. What was tried goes into `times`."""
    best, patience = first, None
    for fields, only in [Change({}), *first.changes]:
        if (entry := replace(best, **fields)) in times or only not in (None, workload):
            continue
        started = time.monotonic()
        try:
            [times[entry]] = entry.seconds([workload.trial()], patience)
        except TimeoutExpired:
            times[entry] = math.inf
        progress(f"  trial, {workload.name}, {entry.name} {entry.settings}: {times[entry]:.3f} s")
        best, patience = (
            min(best, entry, key=times.__getitem__),
            patience or patience_after(time.monotonic() - started),
        )
    return best


def _time(turns: Iterable[tuple[Entry, Workload]]) -> Iterator[tuple[Entry, Workload, float]]:
    """An entry's workloads run together, since loading a model can take longer than they do."""
    grouped = defaultdict(list)
    for entry, workload in turns:
        grouped[entry].append(workload)
    for entry, workloads in grouped.items():
        for workload, seconds in zip(workloads, entry.seconds(workloads), strict=True):
            yield entry, workload, seconds


def _in_reach(entry: Entry, times: dict[Entry, float]) -> bool:
    if isinstance(entry, Regard) or entry not in times:
        return True
    return times[entry] < OUT_OF_REACH * fastest_peer(times)


def _qualities(setup: Setup, entries: Sequence[Entry]) -> dict[Entry, Quality]:
    qualities = {}
    if any(isinstance(entry, Transformers) for entry in entries):
        entries = [*entries, Transformers(setup, "bfloat16")]
    for entry in dict.fromkeys([Transformers(setup, "float32"), *entries]):
        progress(f"  quality, {entry.name}")
        qualities[entry] = entry.quality()
    return qualities
