"""Calling a researcher's own attention function, and finding out what weights it used."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from regard.errors import RegardError
from regard.nn.core.arguments import checked_mask
from regard.nn.core.reference import per_query_head

# Called as function(q, k, v, **options), with the shapes and the options of `nn.attention`.
AttentionFunction = Callable[..., Tensor]

_MASKS = ("allow", "bias", "causal", "window", "key_lengths", "packed", "packed_keys")


def call(function: AttentionFunction, q: Tensor, k: Tensor, v: Tensor, options: dict[str, Any]) -> Tensor:
    """Pass the options that have an effect, in a form that the function takes. None is ever left out."""
    options = {name: value for name, value in options.items() if not _is_idle(name, value)}
    names, blind = _parameters(function), None
    if names is not None:
        k, v = per_query_head(k, q), per_query_head(v, q)
        if "scale" in options and "scale" not in names:
            q = q * (options.pop("scale") * math.sqrt(q.shape[3]))
        if "bias" in names and any(name in options and name not in names for name in _MASKS):
            bias = _as_bias(q, k, {name: options.pop(name, None) for name in _MASKS})
            # The function need not know that the softmax of nothing is NaN.
            blind = bias.isneginf().all(-1, keepdim=True)
            options["bias"] = bias.masked_fill(blind, 0)
        if refused := [name for name in options if name not in names]:
            remedy = "`bias`, in which all masks then arrive" if refused[0] in _MASKS else f"`{refused[0]}`"
            raise RegardError(
                f"the attention function must apply {refused[0]}: "
                f"give it **options, or the parameter {remedy}"
            )
    result = function(q, k, v, **options)
    if not isinstance(result, Tensor) or result.shape != (*q.shape[:3], v.shape[3]):
        found = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
        raise RegardError(
            f"the attention function must return a tensor {(*q.shape[:3], v.shape[3])}, not {found}"
        )
    return result if blind is None else result.masked_fill(blind, 0)


def weights(function: AttentionFunction, q: Tensor, k: Tensor, v: Tensor, options: dict[str, Any]) -> Tensor:
    """The W [B,H,T,S] for which the function gives W v, which is what it gives for the identity matrix."""

    def applied_to(values: Tensor) -> Tensor:
        # Every call makes the same random draws as the layer's own, which comes next.
        with torch.random.fork_rng([] if q.is_cpu else [q.device], device_type=q.device.type):
            return call(function, q, k, values, options)

    refusal = RegardError("the attention function has no weights to record: it is no weighted sum of v")
    expected = applied_to(v).float()
    identity = torch.eye(k.shape[2], dtype=v.dtype, device=v.device)
    try:
        found = applied_to(identity.repeat(*k.shape[:2], 1, 1))
    except RuntimeError as error:
        raise refusal from error
    rounding = max(1e-3, 8 * torch.finfo(found.dtype).eps)
    if (found.float() @ per_query_head(v, q).float() - expected).norm() > rounding * expected.norm():
        raise refusal
    return found


def _is_idle(name: str, value: object) -> bool:
    return value is None or value is False or (name == "dropout" and value == 0)


def _parameters(function: AttentionFunction) -> list[str] | None:
    """The names of the function's parameters, or None if it takes any."""
    try:
        signature = inspect.signature(function.forward if isinstance(function, torch.nn.Module) else function)
    except ValueError:  # one of torch's built-in functions, whose masks have other names than ours
        return []
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
        return None
    return list(signature.parameters)


def _as_bias(q: Tensor, k: Tensor, masks: dict[str, Any]) -> Tensor:
    """The M [B,H,T,S] of softmax(QKᵀ/√d + M), whose batch and heads may be 1."""
    masks["causal"] = masks["causal"] or False
    return checked_mask(q, k, **masks).apply(q.new_zeros(1, 1, q.shape[2], k.shape[2]))
