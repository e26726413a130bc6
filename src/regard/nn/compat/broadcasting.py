"""From torch's operands, whose leading dimensions are any in number and broadcast, to [B,H,T,D]."""

import math
from collections.abc import Sequence

from torch import Tensor

from regard.nn.compat.errors import DropInError


def four_dimensional(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, grouped: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor | None, Sequence[int]]:
    """The operands as `attention` takes them, and the leading dimensions of torch's result."""
    q, k, v = query.shape, key.shape, value.shape
    if _fit_already(q, k, v, grouped):
        if mask is not None:
            _check_mask(mask, (q[0], q[1], q[2], k[2]))
        return query, key, value, None if mask is None else with_rank(mask, 4), (q[0], q[1])

    least = 3 if grouped else 2
    if len(q) < least or len(k) < least or len(v) < least:
        why = " with enable_gqa" if grouped else ""
        raise DropInError(f"{_shapes(q, k, v)} must each have at least {least} dimensions{why}")
    if k[-1] != q[-1]:
        raise DropInError(f"key {tuple(k)} must be as wide as query {tuple(q)}")
    if v[-2] != k[-2]:
        raise DropInError(f"value {tuple(v)} must have as many positions as key {tuple(k)}")
    if grouped and any(n != q[-3] and (n == 0 or q[-3] % n) for n in (k[-3], v[-3])):
        raise DropInError(f"key's {k[-3]} heads and value's {v[-3]} must each divide query's {q[-3]}")

    of_query = tuple(q)[:-2]
    of_key = (*k[:-3], q[-3]) if grouped else tuple(k)[:-2]
    of_value = (*v[:-3], q[-3]) if grouped else tuple(v)[:-2]
    if (scores := _joint(of_query, of_key)) is None or (leading := _joint(scores, of_value)) is None:
        hint = "" if grouped else "; for fewer key and value heads, pass enable_gqa=True"
        raise DropInError(f"the leading dimensions of {_shapes(q, k, v)} do not broadcast{hint}")
    if mask is not None:
        _check_mask(mask, (*scores, q[-2], k[-2]))

    *batch, heads = (1,) * (2 - len(leading)) + leading
    query, key, value = (with_rank(x, len(batch) + 3) for x in (query, key, value))
    groups = key.shape[-3] if key.shape[-3] == value.shape[-3] else heads
    query, key, value = _with_heads(query, heads), _with_heads(key, groups), _with_heads(value, groups)
    if mask is not None:
        mask = with_rank(mask, len(batch) + 3)
        mask = mask.flatten(0, -4) if math.prod(mask.shape[:-3]) == 1 else _one_batch(mask, batch)
    return _one_batch(query, batch), _one_batch(key, batch), _one_batch(value, batch), mask, leading


def with_rank(x: Tensor, rank: int) -> Tensor:
    return x if x.dim() >= rank else x[(None,) * (rank - x.dim())]


def _fit_already(q: Sequence[int], k: Sequence[int], v: Sequence[int], grouped: bool) -> bool:
    if not len(q) == len(k) == len(v) == 4:
        return False
    heads_fit = q[1] == k[1] or (grouped and k[1] != 0 and q[1] % k[1] == 0)
    return heads_fit and q[0] == k[0] == v[0] and k[1] == v[1] and k[2] == v[2] and q[3] == k[3]


def _check_mask(mask: Tensor, scores: tuple[int, ...]) -> None:
    sizes = zip(reversed(mask.shape), reversed(scores), strict=False)
    if mask.dim() > len(scores) or any(n != 1 and n != size for n, size in sizes):
        raise DropInError(f"attn_mask {tuple(mask.shape)} does not broadcast to the scores {scores}")


def _joint(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...] | None:
    """The shape to which both broadcast, if any. `torch.broadcast_shapes` costs as much as a small call."""
    if a == b:
        return a
    pairs = list(zip((1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b, strict=True))
    if any(m != n and m != 1 and n != 1 for m, n in pairs):
        return None
    return tuple(n if m == 1 else m for m, n in pairs)


def _with_heads(x: Tensor, heads: int) -> Tensor:
    if x.shape[-3] == 1 or x.shape[-3] == heads:
        return x.expand(*x.shape[:-3], heads, -1, -1)
    return x.repeat_interleave(heads // x.shape[-3], dim=-3)


def _one_batch(x: Tensor, batch: Sequence[int]) -> Tensor:
    return x.expand(*batch, -1, -1, -1).flatten(0, -4)


def _shapes(q: Sequence[int], k: Sequence[int], v: Sequence[int]) -> str:
    return f"query {tuple(q)}, key {tuple(k)} and value {tuple(v)}"
