"""Jobs side by side on one model's threads."""

import itertools
import threading
import time

import pytest

from regard.kernels import Lanes


@pytest.mark.parametrize(
    ("threads", "most", "count"), [(2, 0, 1), (2, 9, 2), (6, 4, 4), (7, 2, 2), (17, 16, 16), (64, 16, 16)]
)
def test_lanes_leave_no_thread_over(threads, most, count):
    lanes, together = Lanes(threads), threading.Barrier(count, timeout=60)
    assert lanes.count(most) == count

    def work():
        together.wait()
        share = lanes.pool.threads
        together.wait()
        yield share

    shares = list(lanes.run(work, count))
    assert sum(shares) == threads
    assert max(shares) - min(shares) <= 1


def test_busy_lanes_share_the_threads_and_the_last_gets_them_all():
    lanes, together, caller = Lanes(4), threading.Barrier(2, timeout=60), threading.current_thread()
    others = []

    def work():
        if threading.current_thread() is not caller:
            others.append(threading.current_thread())
        together.wait()
        share = lanes.pool.threads
        together.wait()
        yield share
        if threading.current_thread() is caller:
            others[0].join()
            yield lanes.pool.threads

    assert sorted(lanes.run(work, 2)) == [2, 2, 4]


def test_an_error_in_any_lane_reaches_the_caller():
    caller = threading.current_thread()

    def work():
        if threading.current_thread() is not caller:
            raise ValueError("in the other lane")
        while True:
            yield None

    with pytest.raises(ValueError, match="in the other lane"):
        list(Lanes(2).run(work, 2))


def test_a_caller_that_stops_reading_stops_every_lane():
    before = threading.active_count()
    results = Lanes(3).run(itertools.count, 3)
    next(results)
    results.close()
    assert threading.active_count() == before


def test_an_interruption_stops_a_lane_at_its_next_program():
    lanes, caller, working = Lanes(2), threading.current_thread(), threading.Event()
    deadline, ended = time.monotonic() + 30, []

    def work():
        if threading.current_thread() is caller:
            working.wait()
            raise KeyboardInterrupt
        while lanes.pool and time.monotonic() < deadline:  # many programs, and no result between them
            working.set()
        ended.append(True)
        yield None

    with pytest.raises(KeyboardInterrupt):
        list(lanes.run(work, 2))
    assert not ended


def test_map_keeps_the_order_and_a_lane_is_not_divided_again():
    lanes = Lanes(4)
    assert lanes.map(lambda item: (item, lanes.count(4)), range(50)) == [(item, 1) for item in range(50)]
    assert lanes.map(lambda item: lanes.count(4), range(3)) == [4, 4, 4]
