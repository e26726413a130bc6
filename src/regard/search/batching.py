"""Keeping a search's batch full."""

from collections.abc import Iterator, Sequence

from regard.search.beams import BeamSearch, Hypothesis, Request

# A sentence takes one place in the batch for each this many source tokens, which bounds the cache.
_TOKENS_PER_PLACE = 48


def search(
    beam_search: BeamSearch, requests: Sequence[Request], batch_size: int
) -> Iterator[tuple[int, list[Hypothesis]]]:
    """Yield each request's index and hypotheses as it finishes. Waiting sentences fill the freed places.

    The longest go first, so that the batch does not end on one long sentence alone.
    """
    places = [max(1.0, len(request.source) / _TOKENS_PER_PLACE) for request in requests]
    waiting = sorted(range(len(requests)), key=lambda index: len(requests[index].source))
    free = float(batch_size)
    while waiting or beam_search:
        # The encoder is faster on several sentences at once, so wait for an eighth of the batch.
        if free >= batch_size / 8 or not beam_search:
            joining: dict[int, Request] = {}
            while waiting and (places[waiting[-1]] <= free or not (joining or beam_search)):
                index = waiting.pop()
                joining[index] = requests[index]
                free -= places[index]
            if joining:
                beam_search.add(joining)
        for index, hypotheses in beam_search.step().items():
            free += places[index]
            yield index, hypotheses
