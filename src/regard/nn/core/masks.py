"""Which keys a query sees."""

from typing import NamedTuple

import torch
from torch import Tensor


class Mask(NamedTuple):
    """The M of softmax(QKᵀ/√d + M), in parts that take no more memory than the caller's arguments.

    A query sees the keys that every part lets it see. A dimension of size 1 is shared.
    """

    allow: Tensor | None = None  # [B,H,T,S]; True means "may attend"
    bias: Tensor | None = None  # [B,H,T,S]; -inf hides a key
    first: Tensor | None = None  # [B,T]: the first key that the query sees
    end: Tensor | None = None  # [B,T]: one past the last
    causal: bool = False
    window: int | None = None

    def visible(self, queries: int, keys: int, device: torch.device) -> Tensor:
        """All parts but the bias as one boolean [B,H,T,S], whose dimensions may be 1."""
        key = torch.arange(keys, device=device)
        # The last query stands at the last key.
        position = torch.arange(keys - queries, keys, device=device)[:, None]
        seen = torch.ones((1, 1, 1, 1), dtype=torch.bool, device=device) if self.allow is None else self.allow
        if self.causal:
            seen = seen & (key <= position)
        if self.window is not None:
            seen = seen & (key > position - self.window) & (key < position + self.window)
        if self.first is not None:
            seen = seen & (key >= self.first[:, None, :, None])
        if self.end is not None:
            seen = seen & (key < self.end[:, None, :, None])
        return seen

    def apply(self, scores: Tensor) -> Tensor:
        """scores [B,H,T,S] + M. A hidden score becomes -inf whatever it was, NaN too."""
        seen = self.visible(scores.shape[2], scores.shape[3], scores.device)
        if self.bias is not None:
            scores, seen = scores + self.bias.to(scores.dtype), seen & ~self.bias.isneginf()
        return scores.where(seen, -torch.inf)

    def packed(self, query_lengths: Tensor, key_lengths: Tensor, queries: int) -> "Mask":
        """This mask for sequences that lie end to end, with lengths [B,N]. Each is as if it were alone."""
        query_ends, key_ends = query_lengths.cumsum(-1), key_lengths.cumsum(-1)
        query = torch.arange(queries, device=query_ends.device).repeat(len(query_ends), 1)
        sequence = torch.searchsorted(query_ends, query, right=True)

        def own(values: Tensor) -> Tensor:
            # The queries after the last sequence are padding, and get no keys.
            return torch.nn.functional.pad(values, (0, 1)).gather(1, sequence)

        first, end = own(key_ends - key_lengths), own(key_ends)
        position = query + own(key_ends - query_ends)
        if self.causal:
            end = end.minimum(position + 1)
        if self.window is not None:
            first, end = first.maximum(position - self.window + 1), end.minimum(position + self.window)
        return Mask(self.allow, self.bias, first, end if self.end is None else end.minimum(self.end))
