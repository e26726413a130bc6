"""A worker's side of a measurement: a job comes on standard input and a report goes to standard output."""

import json
import resource
import sys
import time
from collections.abc import Callable


def run_calls(load: Callable[..., object]) -> None:
    """`load` takes the job's options and returns an object, whose methods the job calls and times."""
    job = json.load(sys.stdin)
    system, answers = load(**job["options"]), []
    for method, *arguments in job["calls"]:
        started = time.monotonic()
        output = getattr(system, method)(*arguments)
        ended = time.monotonic()
        answers.append((output, ended - started, peak_bytes(), ended))
    print(json.dumps(answers))


def peak_bytes() -> int:
    """The most resident memory so far, mapped files included."""
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # Linux carries the parent's ru_maxrss across exec, but starts VmHWM afresh.
    with open("/proc/self/status") as status:  # noqa: PTH123 (importing pathlib would add to start-up)
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM:"))
