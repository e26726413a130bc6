"""Batches of pairs, packed end to end: there is no padding, so pairs need no sorting by length."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from regard.errors import RegardError
from regard.train.data.store import Ids, Sequences

# A batch holds up to this many source tokens for each target token that it may hold.
_SOURCE_ROOM = 2


@dataclass(frozen=True)
class Batch:
    source: Ids  # [sum of source_lengths]
    source_lengths: Ids  # [N]
    target: Ids  # [sum of target_lengths]: the labels, with the end token and without the start token
    target_lengths: Ids  # [N]

    def decoder_input(self, start_token: int) -> Ids:
        """Each target one place later, behind the start token."""
        shifted = np.roll(self.target, 1)
        shifted[_bounds(self.target_lengths)[:-1]] = start_token
        return shifted

    def split(self, parts: int) -> list["Batch"]:
        """Runs of pairs, about equal in tokens. Some are empty if the pairs are few."""
        source, target = _bounds(self.source_lengths), _bounds(self.target_lengths)
        return [
            Batch(
                self.source[source[first] : source[last]],
                self.source_lengths[first:last],
                self.target[target[first] : target[last]],
                self.target_lengths[first:last],
            )
            for first, last in pairwise(_even_cuts(self.source_lengths + self.target_lengths, parts))
        ]


class Share(NamedTuple):
    """One corpus among the pairs."""

    pairs: int
    weight: float  # how often an epoch holds each of them


class Pairs:
    """Tokenised pairs: those of each share in turn."""

    def __init__(self, source: Sequences, target: Sequences, shares: Sequence[Share] | None = None) -> None:
        self._source, self._target = source, target
        self.shares = tuple(shares or [Share(len(source), 1.0)])
        self.target_tokens = len(target.tokens)

    def __len__(self) -> int:
        return len(self._source)

    def batches(self, tokens: int, seed: int) -> "Batches":
        """Endless random batches of about `tokens` target tokens."""
        return Batches(self, tokens, seed)

    def in_order(self, tokens: int) -> Iterator[Batch]:
        """Every pair once."""
        costs = self.costs()
        for first, last in pairwise(_batch_cuts(costs, _batch_count(int(costs.sum()), len(costs), tokens))):
            yield self.gather(np.arange(first, last))

    def gather(self, indices: NDArray[np.integer]) -> Batch:
        return Batch(*self._source.gather(indices), *self._target.gather(indices))

    def target_lengths(self) -> NDArray[np.integer]:
        return self._target.lengths()

    def costs(self) -> NDArray[np.int32]:
        """The room that each pair takes in a batch."""
        return np.maximum(self._target.lengths(), -(-self._source.lengths() // _SOURCE_ROOM))


class Batches:
    """`batches[step]` depends only on the pairs, the size, the seed and the step, which counts from 0.

    Every epoch is shuffled anew and cut into the same number of batches, so any step is found directly.
    """

    def __init__(self, pairs: Pairs, tokens: int, seed: int) -> None:
        self._pairs, self._seed, self._costs = pairs, seed % 2**64, pairs.costs()
        self._corpora = list(pairwise(accumulate((share.pairs for share in pairs.shares), initial=0)))
        self._draws = [max(1, round(share.pairs * share.weight)) for share in pairs.shares]
        cost = sum(
            int(self._costs[first:last].sum()) * draws // (last - first)
            for (first, last), draws in zip(self._corpora, self._draws, strict=True)
        )
        self.steps_per_epoch = _batch_count(cost, sum(self._draws), tokens)
        self._planned: tuple[int, Ids, Ids] | None = None

    def __getitem__(self, step: int) -> Batch:
        if step < 0:
            raise RegardError(f"steps count from 0, so there is no step {step}")
        epoch, index = divmod(step, self.steps_per_epoch)
        if self._planned is None or self._planned[0] != epoch:
            self._planned = None  # frees the old order first
            order = self._order(epoch)
            self._planned = epoch, order, _batch_cuts(self._costs[order], self.steps_per_epoch)
        _, order, cuts = self._planned
        return self._pairs.gather(order[cuts[index] : cuts[index + 1]])

    def epoch(self, step: int) -> float:
        """The epochs that are done after so many steps."""
        return step / self.steps_per_epoch

    def _order(self, epoch: int) -> Ids:
        drawn = []
        for number, ((first, last), draws) in enumerate(zip(self._corpora, self._draws, strict=True)):
            # Epochs go round a fixed cycle, so a fractional weight still reaches every pair equally often.
            cycle = np.arange(first, last)
            if draws % len(cycle):
                self._random(0, number).shuffle(cycle)
            drawn.append(np.resize(np.roll(cycle, -(epoch * draws % len(cycle))), draws))
        order = np.concatenate(drawn)
        self._random(1, epoch).shuffle(order)
        return order

    def _random(self, *key: int) -> np.random.RandomState:
        # Unlike Generator's, its shuffle is the same in every version of NumPy.
        return np.random.RandomState(np.random.PCG64(np.random.SeedSequence(self._seed, spawn_key=key)))


def _batch_count(cost: int, pairs: int, tokens: int) -> int:
    if tokens < 1:
        raise RegardError(f"a batch must have room for at least 1 token, not {tokens}")
    return min(math.ceil(cost / tokens), pairs)


def _batch_cuts(costs: NDArray[np.integer], count: int) -> Ids:
    """Even cuts, moved where they must be so that no batch is empty."""
    least = np.arange(count + 1)
    spare = np.maximum.accumulate(_even_cuts(costs, count) - least)
    cuts: Ids = least + np.minimum(spare, len(costs) - count)
    return cuts


def _even_cuts(costs: NDArray[np.integer], parts: int) -> Ids:
    """The `parts + 1` bounds of runs with about equal sums."""
    middles = costs.cumsum(dtype=np.float64)
    marks = np.linspace(0, middles[-1] if len(costs) else 0, parts + 1)
    middles -= costs / np.float32(2)
    return np.searchsorted(middles, marks)


def _bounds(lengths: Ids) -> Ids:
    return np.concatenate([[0], lengths.cumsum()])
