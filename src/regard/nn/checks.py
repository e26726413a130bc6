"""The checks that layers share. Each error names the argument at fault."""

from numbers import Integral, Real

import torch
from torch import Tensor

from regard.errors import RegardError
from regard.nn.core.autocast import autocast_type
from regard.nn.core.lengths import outside, whole_numbers

_CAST = (torch.float32, torch.bfloat16, torch.float16)


def require_size(name: str, value: int, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, (int, torch.SymInt, Integral)) or value < least:
        raise RegardError(f"{name} must be a whole number of at least {least}, not {value!r}")


def require_share(name: str, value: float) -> None:
    if isinstance(value, bool) or not isinstance(value, (float, int, Real)) or not 0 <= value <= 1:
        raise RegardError(f"{name} must be a number from 0 to 1, not {value!r}")


def checked_head_width(width: int, heads: int, head_width: int | None) -> int:
    """D, which is E / H unless it is given."""
    require_size("width", width)
    require_size("heads", heads)
    if head_width is not None:
        require_size("head_width", head_width)
        return head_width
    if width % heads:
        raise RegardError(f"heads ({heads}) must divide width ({width}), unless head_width is given")
    return width // heads


def require_states(name: str, x: Tensor, width: int) -> None:
    """x is a dense tensor of floats [B,T,width]."""
    if not isinstance(x, Tensor):
        raise RegardError(f"{name} must be a torch.Tensor, not {type(x).__name__}")
    if x.is_nested or x.layout != torch.strided:
        raise RegardError(f"{name} must be a dense tensor: pad it, and mask the padding")
    if x.dim() != 3 or x.shape[2] != width:
        raise RegardError(f"{name} must be (batch, positions, {width}), not {tuple(x.shape)}")
    if not x.is_floating_point():
        raise RegardError(f"{name} must hold floats, not {x.dtype}")


def require_paired(name: str, x: Tensor, other_name: str, other: Tensor) -> None:
    if x.shape[0] != other.shape[0]:
        raise RegardError(f"{name} has {x.shape[0]} rows, but {other_name} has {other.shape[0]}")


def require_device(name: str, x: Tensor, weight: Tensor) -> None:
    if x.device != weight.device:
        raise RegardError(f"{name} is on {x.device}, but the layer is on {weight.device}")


def require_like(name: str, x: Tensor, weight: Tensor) -> None:
    """x can meet the layer's weight: it has its device, and its type or one that autocast will change."""
    require_device(name, x, weight)
    if x.dtype != weight.dtype and not (x.dtype in _CAST and weight.dtype in _CAST and autocast_type(x)):
        raise RegardError(f"{name} must have the layer's type, {weight.dtype}, not {x.dtype}")


def checked_tokens(name: str, tokens: Tensor, vocab_size: int, embedding: Tensor) -> Tensor:
    """Ids [B,T] that a model can look up."""
    if not isinstance(tokens, Tensor) or tokens.dim() != 2:
        found = tuple(tokens.shape) if isinstance(tokens, Tensor) else type(tokens).__name__
        raise RegardError(f"{name} must be a tensor of ids (batch, positions), not {found}")
    if tokens.device != embedding.device:
        raise RegardError(f"{name} is on {tokens.device}, but the model is on {embedding.device}")
    tokens = whole_numbers(name, tokens)
    if (token := outside(tokens, 0, vocab_size - 1)) is not None:
        raise RegardError(f"{name} holds the id {token}, but ids run from 0 to {vocab_size - 1}")
    return tokens
