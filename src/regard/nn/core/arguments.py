"""The checks on attention's arguments. Each error names the argument at fault."""

import math
from numbers import Integral, Real

import numpy as np
import torch
from torch import Tensor

from regard.errors import RegardError
from regard.nn.core.autocast import autocast_type, narrowed
from regard.nn.core.lengths import Lengths, padded_lengths
from regard.nn.core.masks import Mask
from regard.nn.core.packing import packed_bounds

_FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)


def checked_operands(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """In the type that autocast asks for."""
    batch, heads, _, width = _shape("q", q)
    key_batch, groups, keys, key_width = _shape("k", k)
    value_batch, value_groups, values, _ = _shape("v", v)
    if key_batch != batch or key_width != width:
        raise RegardError(f"k {tuple(k.shape)} must have the batch and head width of q {tuple(q.shape)}")
    if groups != heads and (groups == 0 or heads % groups):
        raise RegardError(f"k has {groups} heads, which must divide q's {heads}; dimension 1 holds the heads")
    if value_batch != batch or value_groups != groups or values != keys:
        raise RegardError(
            f"v {tuple(v.shape)} must have the batch, heads and positions of k {tuple(k.shape)}"
        )

    if narrow := autocast_type(q):
        q, k, v = narrowed(q, narrow), narrowed(k, narrow), narrowed(v, narrow)
    if (dtype := q.dtype) not in _FLOATS:
        raise RegardError(f"q must be float32, bfloat16, float16 or float64, not {dtype}")
    for name, x in (("k", k), ("v", v)):
        _require_device(name, x, q)
        if x.dtype != dtype:
            raise RegardError(f"{name} must have q's type, {dtype}, not {x.dtype}")
    return q, k, v


def _shape(name: str, x: Tensor) -> torch.Size:
    _require_tensor(name, x)
    if len(shape := x.shape) != 4:
        raise RegardError(
            f"{name} must have 4 dimensions (batch, heads, positions, head width), not {tuple(shape)}"
        )
    return shape


def checked_scale(scale: float | None, q: Tensor) -> float:
    if scale is None:
        return 1 / math.sqrt(max(q.shape[3], 1))
    require_scale(scale)
    return float(scale)


def require_scale(scale: float) -> None:
    if not _is_number(scale) or not -math.inf < scale < math.inf:
        raise RegardError(f"scale must be a finite number, not {scale!r}; to learn one, multiply q by it")


def checked_dropout(dropout: float) -> float:
    if not _is_number(dropout) or not 0 <= dropout <= 1:
        raise RegardError(f"dropout must be a number from 0 to 1, not {dropout!r}")
    return float(dropout)


def checked_causal(causal: bool) -> bool:
    if not isinstance(causal, (bool, np.bool_)):
        raise RegardError(f"causal must be True or False, not {type(causal).__name__}; a mask goes in allow")
    return bool(causal)


def checked_mask(
    q: Tensor,
    k: Tensor,
    allow: Tensor | None,
    bias: Tensor | None,
    causal: bool,
    window: int | None,
    key_lengths: Lengths | None,
    packed: Lengths | None,
    packed_keys: Lengths | None,
) -> Mask:
    if not isinstance(causal, bool):
        causal = checked_causal(causal)
    allow = None if allow is None else _allow(allow, q, k)
    bias = None if bias is None else _bias(bias, q, k)
    end = None if key_lengths is None else _key_lengths(key_lengths, k).unsqueeze(1)
    mask = Mask(allow, bias, None, end, causal, None if window is None else _window(window))
    if packed is None:
        if packed_keys is not None:
            raise RegardError("packed_keys needs packed, the lengths of the queries' sequences")
        return mask
    first, end = packed_bounds(packed, packed_keys, q, k, mask.causal, mask.window)
    return Mask(allow, bias, first, end if mask.end is None else end.minimum(mask.end))


def _allow(allow: Tensor, q: Tensor, k: Tensor) -> Tensor:
    _require_tensor("allow", allow)
    if allow.dtype != torch.bool:
        raise RegardError(
            f"allow must be boolean, with True for 'may attend', not {allow.dtype}; "
            "numbers to add to the scores go in bias"
        )
    if allow.dim() != 4:
        raise RegardError(
            f"allow must have 4 dimensions (batch, heads, queries, keys), not {tuple(allow.shape)}; "
            "write allow[:, None, None] for a padding mask, or allow[None, None] for queries by keys"
        )
    return _fitting_scores("allow", allow, q, k)


def _bias(bias: Tensor, q: Tensor, k: Tensor) -> Tensor:
    _require_tensor("bias", bias)
    if bias.dtype not in _FLOATS:
        raise RegardError(f"bias must hold floats, not {bias.dtype}; a boolean mask goes in allow")
    return _fitting_scores("bias", bias, q, k)


def _fitting_scores(name: str, x: Tensor, q: Tensor, k: Tensor) -> Tensor:
    _require_device(name, x, q)
    batch, heads, queries, _ = q.shape
    scores = (batch, heads, queries, k.shape[2])
    full = x[(None,) * (4 - x.dim())] if x.dim() < 4 else x
    fits = full.dim() == 4
    for size, needed in zip(full.shape, scores, strict=False):
        fits = fits and (size == 1 or size == needed)
    if not fits:
        raise RegardError(
            f"{name} {tuple(x.shape)} does not broadcast to (batch, heads, queries, keys) = {scores}"
        )
    return full


def _window(window: int) -> int:
    if isinstance(window, bool) or not isinstance(window, (int, torch.SymInt, Integral)) or window < 1:
        raise RegardError(f"window must be a whole number of at least 1, not {window!r}")
    return min(window, 2**31) if isinstance(window, (int, torch.SymInt)) else _window(int(window))


def _key_lengths(given: Lengths, k: Tensor) -> Tensor:
    batch, _, keys, _ = k.shape
    return padded_lengths("key_lengths", given, batch, keys, wait=False).to(k.device)


def _is_number(x: object) -> bool:
    return type(x) is float or (not isinstance(x, bool) and isinstance(x, (int, torch.SymFloat, Real)))


def _require_tensor(name: str, x: object) -> None:
    if not isinstance(x, Tensor):
        raise RegardError(f"{name} must be a torch.Tensor, not {type(x).__name__}")
    if x.is_nested or x.layout != torch.strided:
        raise RegardError(f"{name} must be a dense tensor; for unequal lengths, use key_lengths or packed")


def _require_device(name: str, x: Tensor, q: Tensor) -> None:
    if not (x.is_cpu and q.is_cpu) and x.device != q.device:
        raise RegardError(f"{name} is on {x.device}, but q is on {q.device}")
