"""Keys and values that attention layers have made, kept for their later calls."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from regard.errors import RegardError
from regard.nn.core.lengths import outside, whole_numbers
from regard.nn.lengths import alike, longest_of, positions_of


@dataclass(frozen=True)
class Past:
    """What self-attention has seen. Each row fills the start of its place in a buffer with room to spare."""

    keys: Tensor  # [B,G,capacity,D]
    values: Tensor
    lengths: list[int]
    in_graph: bool = False  # backward may need the buffers as they are

    def extended(self, k: Tensor, v: Tensor, added: list[int]) -> "Past":
        """With k and v [B,G,T,D] after each row's end. Of those T, only a row's `added` count."""
        longest = longest_of(self.lengths)
        needed, capacity = longest + k.shape[2], self.keys.shape[2]
        buffers = [self.keys, self.values]
        if needed > capacity:
            buffers = [_resized(buffer, max(needed, 2 * capacity)).to(k.dtype) for buffer in buffers]
        elif self.in_graph or k.dtype != self.keys.dtype or _frozen(self.keys):
            buffers = [buffer.to(k.dtype, copy=True) for buffer in buffers]
        if alike(self.lengths):
            for buffer, new in zip(buffers, (k, v), strict=True):
                buffer[:, :, longest:needed] = new
        else:
            places = positions_of(k.shape[2], k.device, None, self.lengths)[:, None, :, None]
            for buffer, new in zip(buffers, (k, v), strict=True):
                buffer.scatter_(2, places.expand_as(new), new)
        lengths = [old + new for old, new in zip(self.lengths, added, strict=True)]
        return Past(buffers[0], buffers[1], lengths, torch.is_grad_enabled())

    def rows(self, rows: list[int]) -> "Past":
        lengths = [self.lengths[row] for row in rows]
        room = 2 * longest_of(lengths) + 1  # or the longest row that ever was would set every copy's cost
        return Past(_picked(self.keys[:, :, :room], rows), _picked(self.values[:, :, :room], rows), lengths)

    @staticmethod
    def blank(rows: int, like: Tensor) -> "Past":
        nothing = like.new_zeros(rows, like.shape[1], 0, like.shape[3])
        return Past(nothing, nothing.clone(), [0] * rows)


@dataclass(frozen=True)
class Memory:
    """What cross-attention reads."""

    keys: Tensor  # [B,G,S,D]
    values: Tensor
    lengths: list[int]
    origins: list[int]  # rows with the same origin are copies
    given: Tensor | None = None  # the memory and its lengths, before any row moved
    given_lengths: list[int] | None = None

    def rows(self, rows: list[int]) -> "Memory":
        origins = [self.origins[row] for row in rows]
        if origins == self.origins:  # beams only changed places within their sentences
            return self
        keys, values, lengths = _picked(self.keys, rows), _picked(self.values, rows), self.lengths
        return replace(
            self, keys=keys, values=values, lengths=[lengths[row] for row in rows], origins=origins
        )


class _Layers(dict[int, object]):
    """Keeps layers alive, so that no new one can get the id of one that a cache has served."""

    def __deepcopy__(self, _: object) -> "_Layers":
        return _Layers(self)


class KVCache:
    """The keys and values of a batch that is decoded a few tokens at a time. It belongs to the caller.

    One cache serves all the layers of a model, each called once a step. Rows may be at different positions.
    Under `torch.no_grad()` a step copies only what is new; otherwise gradients flow through earlier steps.
    """

    def __init__(self) -> None:
        # By the id of their layer, so that a copy of the cache copies no model.
        self._pasts: dict[int, Past] = {}
        self._memories: dict[int, Memory] = {}
        self._layers = _Layers()

    @property
    def lengths(self) -> list[int]:
        """How many positions each row has had. Empty until a layer has used the cache."""
        if self._pasts:
            return list(next(iter(self._pasts.values())).lengths)
        return [0] * len(next(iter(self._memories.values())).lengths) if self._memories else []

    def keep(self, rows: Tensor | Sequence[int]) -> None:
        """Make row i continue old row rows[i]. Naming a row twice forks it; leaving it out ends it."""
        count, numbers = len(self.lengths), whole_numbers("rows", rows)
        if numbers.dim() != 1 or outside(numbers, 0, count - 1) is not None:
            raise RegardError(f"rows must be a list of numbers below {count}, the cache's number of rows")
        if (kept := numbers.tolist()) != list(range(count)):
            self._pasts = {layer: past.rows(kept) for layer, past in self._pasts.items()}
            self._memories = {layer: memory.rows(kept) for layer, memory in self._memories.items()}

    def _cut(self, lengths: list[int]) -> None:
        """Forget all but the first lengths[i] positions of row i."""
        self._pasts = {layer: replace(past, lengths=lengths) for layer, past in self._pasts.items()}

    def _add_blank(self, rows: int) -> None:
        """Add rows that have had no position, to a cache of self-attention alone."""
        self._pasts = {
            layer: Past(*_stacked(past, Past.blank(rows, past.keys))) for layer, past in self._pasts.items()
        }

    def join(self, other: "KVCache") -> None:
        """Add the rows of another cache of the same model, after the present rows."""
        if not isinstance(other, KVCache):
            raise RegardError(f"other must be a KVCache, not {type(other).__name__}")
        ours, theirs = len(self.lengths), len(other.lengths)
        if not theirs:
            return
        pasts, memories = self._pasts, self._memories
        if not ours:
            pasts, memories = {}, {layer: memory.rows([]) for layer, memory in other._memories.items()}
        if memories.keys() != other._memories.keys() or (
            pasts and other._pasts and pasts.keys() != other._pasts.keys()
        ):
            raise RegardError("other must be a cache that the same layers have used")
        self._layers.update(other._layers)
        # Rows that have only their memory so far have an empty past.
        firsts = pasts or {layer: Past.blank(ours, past.keys) for layer, past in other._pasts.items()}
        seconds = other._pasts or {layer: Past.blank(theirs, past.keys) for layer, past in pasts.items()}
        self._pasts = {layer: Past(*_stacked(past, seconds[layer])) for layer, past in firsts.items()}
        self._memories = {
            layer: Memory(*_stacked(memory, other._memories[layer]), list(range(ours + theirs)))
            for layer, memory in memories.items()
        }


def _stacked(first: Past | Memory, second: Past | Memory) -> tuple[Tensor, Tensor, list[int]]:
    lengths = first.lengths + second.lengths
    keys = torch.cat([_resized(part.keys, max(lengths)) for part in (first, second)])
    values = torch.cat([_resized(part.values, max(lengths)) for part in (first, second)])
    return keys, values, lengths


def _resized(x: Tensor, positions: int) -> Tensor:
    """Spare places hold zeros, since a weight of zero would not hide a NaN."""
    return torch.nn.functional.pad(x, (0, 0, 0, positions - x.shape[2]))


def _frozen(x: Tensor) -> bool:
    """What was made in inference mode cannot be written to outside it."""
    return not torch.compiler.is_compiling() and x.is_inference() and not torch.is_inference_mode_enabled()


def _picked(x: Tensor, rows: list[int]) -> Tensor:
    return x.index_select(0, torch.tensor(rows, dtype=torch.long, device=x.device))
