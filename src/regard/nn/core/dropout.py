"""Dropout whose every draw is a hash of the seed and the weight's place, so that no mask need be stored.

native/kernels/draws.h computes the same draws.
"""

import torch
from torch import Tensor

_WORD = 2**32 - 1
# Both are below 2^31, so their products with a word fit in int64.
_FIRST, _SECOND = 0x21F0AAAD, 0x735A2D97


def new_seed(dropout: float, q: Tensor) -> Tensor | None:
    """Two words from torch's generator, which is left alone when there is no dropout."""
    return torch.randint(2**32, (2,), device=q.device) if dropout else None


def drop(weights: Tensor, dropout: float, seed: Tensor) -> Tensor:
    """Zero a share of weights [B,H,T,S], and scale up the others to keep the expected value."""
    batch, heads, queries, keys = weights.shape
    head = torch.arange(batch * heads, device=weights.device).view(batch, heads, 1, 1)
    query = _mix(_mix(seed[0] + head) + torch.arange(queries, device=weights.device)[:, None])
    key = _mix(_mix(seed[1] + head) + torch.arange(keys, device=weights.device))
    # Both words are random already, so fewer rounds serve to combine them.
    draw = (query ^ key) * _FIRST & _WORD
    draw = (draw ^ draw >> 16) * _SECOND & _WORD
    dropped = draw >> 8 < int(dropout * 2**24)
    return weights.masked_fill(dropped, 0) * (1 / (1 - dropout) if dropout < 1 else 0)


def _mix(x: Tensor) -> Tensor:
    """A bijection of 32-bit words in which every bit affects every other."""
    x = x & _WORD
    x = (x ^ x >> 16) * _FIRST & _WORD
    x = (x ^ x >> 15) * _SECOND & _WORD
    return x ^ x >> 15
