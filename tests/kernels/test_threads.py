import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from regard.kernels import MAX_THREADS, Program, ThreadPool, variants


class Copy:
    """A program of two loops, the second reading what the first wrote, with a task for each row."""

    def __init__(self, rows=16):
        self.x, middle, self.out = np.zeros((3, rows, 8192), np.float32)
        self.slots = np.arange(rows, dtype=np.int32)[::-1].copy()
        self.program = Program(variants()[0])
        self.program.store(self.x, self.slots, middle)
        self.program.store(middle, self.slots, self.out)

    def check(self, pool, times):
        for time in range(times):
            self.x[:, -1] = time + np.arange(len(self.x))
            self.program.run(pool, len(self.x))
            assert_array_equal(self.out[:, -1], self.x[:, -1])


@pytest.mark.parametrize("threads", [1, 2, 3, 4 * os.cpu_count() + 1])
@pytest.mark.parametrize("tasks", [1, 2, 17])
def test_every_task_is_done_before_the_next_loop_starts(threads, tasks):
    pool = ThreadPool(threads)
    assert pool.threads == threads
    Copy(tasks).check(pool, times=30)


@pytest.mark.parametrize("threads", [0, MAX_THREADS + 1])
def test_an_impossible_number_of_threads_is_refused(threads):
    with pytest.raises(ValueError, match=f"from 1 to {MAX_THREADS}"):
        ThreadPool(threads)


def test_python_threads_can_share_a_pool():
    pool = ThreadPool(3)
    with ThreadPoolExecutor(4) as callers:
        for result in [callers.submit(Copy().check, pool, times=30) for _ in range(4)]:
            result.result()


@pytest.mark.parametrize("faulty", [0, -1, slice(None)], ids=["first", "last", "all"])
def test_an_exception_in_a_task_leaves_the_pool_usable(faulty):
    pool, broken = ThreadPool(3), Copy()
    broken.slots[faulty] = -1
    for _ in range(10):
        with pytest.raises(IndexError):
            broken.program.run(pool, 16)
        Copy().check(pool, times=1)


PRELUDE = """
import os, signal, threading
import numpy as np
from regard.kernels import Program, ThreadPool, variants

pool = ThreadPool(3)

def copies():
    x, out = np.ones((16, 8192), np.float32), np.zeros((16, 8192), np.float32)
    program = Program(variants()[0])
    for _ in range(20):
        program.store(x, np.arange(16, dtype=np.int32), out)
    while True:
        out[:, -1] = 0
        program.run(pool, 16)
        yield out[:, -1].all()

def keep_the_pool_busy():
    started = threading.Event()
    def work():
        for _ in copies():
            started.set()
    threading.Thread(target=work, daemon=True).start()
    started.wait()

def fork():
    '''Returns in the child, which cannot hang for ever. The parent goes on only if the child succeeds.'''
    if os.fork() == 0:
        signal.alarm(60)
        return True
    assert os.wait()[1] == 0
"""


def assert_exits_cleanly(script):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_pool_works_on_both_sides_of_a_fork_and_of_the_next():
    assert_exits_cleanly("""
        assert next(copies())
        if fork():
            assert next(copies())
            fork()
        assert next(copies())
    """)


def test_a_forked_child_can_drop_the_pool_unused():
    assert_exits_cleanly("""
        assert next(copies())
        fork()
        del pool
    """)


def test_a_pool_survives_a_fork_in_the_middle_of_a_run():
    assert_exits_cleanly("""
        keep_the_pool_busy()
        for _ in range(5):
            if fork():
                os._exit(0 if next(copies()) else 1)
    """)


def test_python_can_exit_while_daemon_threads_are_in_a_run():
    assert_exits_cleanly("""
        keep_the_pool_busy()
        keep_the_pool_busy()
    """)
