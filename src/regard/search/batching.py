"""Keeping a search's batch full."""

import threading
from collections.abc import Iterator, Sequence

from regard.search.beams import BeamSearch, Hypothesis, Request

Found = tuple[int, list[Hypothesis]]  # with the request's index

# A sentence takes one place in the batch for each this many source tokens, which bounds the cache.
_TOKENS_PER_PLACE = 48


def places(request: Request) -> float:
    return max(1.0, len(request.source) / _TOKENS_PER_PLACE)


class Waiting:
    """Requests that several batches may draw on. The longest go first, so none is left to run alone."""

    def __init__(self, requests: Sequence[Request]) -> None:
        self._requests, self._lock = requests, threading.Lock()
        self._order = sorted(range(len(requests)), key=lambda index: len(requests[index].source))

    def fill(self, beam_search: BeamSearch, batch_size: float) -> Iterator[Found | None]:
        """Each request as it finishes, and None after each step. Waiting ones take the freed places."""
        free = batch_size
        while True:
            # The encoder is faster on several sentences at once, so wait for an eighth of the batch.
            if not beam_search or free >= batch_size / 8:
                if joining := self._take(free, at_least_one=not beam_search):
                    free -= sum(map(places, joining.values()))
                    beam_search.add(joining)
                elif not beam_search:
                    return
            for index, hypotheses in beam_search.step().items():
                free += places(self._requests[index])
                yield index, hypotheses
            yield None

    def _take(self, free: float, *, at_least_one: bool) -> dict[int, Request]:
        taken: dict[int, Request] = {}
        with self._lock:
            while self._order:
                request = self._requests[self._order[-1]]
                if (free := free - places(request)) < 0 and (taken or not at_least_one):
                    break
                taken[self._order.pop()] = request
        return taken


def search(beam_search: BeamSearch, requests: Sequence[Request], batch_size: int) -> Iterator[Found]:
    """All the requests through one batch."""
    return filter(None, Waiting(requests).fill(beam_search, batch_size))
