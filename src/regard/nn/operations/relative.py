"""Attention whose scores have a term that depends on the query and on its distance from the key.

The term is a bias [B,H,T,S] with a gradient. Here it is made for a few rows at a time, in both passes, and
only for the distances within the window. It is neither copied nor kept.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from regard import kernels
from regard.nn.core import native, reference
from regard.nn.core.definitions import gradients_of, needs_definition
from regard.nn.core.dropout import new_seed
from regard.nn.core.masks import Mask
from regard.nn.core.threads import shared_threads
from regard.nn.operations.dispatch import training_kernels
from regard.nn.operations.linear import may_narrow

# Fewer would suit the second-level cache, but measure slower: each part has its calls and its packing.
_SCORES_AT_ONCE = 2**21


def distance_scores(q: Tensor, r: Tensor, keys: int) -> Tensor:
    """q_i·r[i - j] as [B,H,T,S], for q [B,T,H,D] and r [H,R,D], whose distances run from R - 1 down to 0.

    Where the key is after the query, or further back than r reaches, it holds rubbish.
    """
    r = torch.nn.functional.pad(r, (0, 0, keys + 1 - r.shape[1], 0))
    return _shifted(torch.einsum("bthd,hsd->bhts", q, r))


def relative_attention(
    for_keys: Tensor, for_distances: Tensor, key_values: Tensor, r: Tensor, mask: Mask, dropout: float
) -> Tensor:
    """Attention [B,T,H,D] with `distance_scores` as its bias, for float32 on the CPU.

    The two kinds of query are [B,T,H,D], and key_values is [B,S,2,H,D]. The mask is causal, has no bias, and
    hides every key that r does not reach.
    """
    tensors = (x.contiguous() for x in (for_keys, for_distances, key_values, r))
    options = _Options(mask, for_keys.shape[3] ** -0.5, dropout, new_seed(dropout, r), may_narrow())
    result: Tensor = _Relative.apply(*tensors, options)  # type: ignore[no-untyped-call]
    return result


def _shifted(scores: Tensor) -> Tensor:
    """The relative shift, as a view: from columns for distances S down to 0, to columns for the S keys.

    Key j of query i is in column j + T - i, which in rows of S + 1 laid end to end is place T + i·S + j.
    """
    batch, heads, queries, distances = scores.shape
    return scores.flatten(2)[:, :, queries:].view(batch, heads, queries, distances - 1)


class _Options(NamedTuple):
    mask: Mask
    scale: float
    dropout: float
    seed: Tensor | None
    narrow: bool


class _Relative(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        *tensors, ctx.options = inputs
        batch, queries, heads, _ = tensors[0].shape
        out, softmax = torch.empty_like(tensors[0]), tensors[0].new_empty(batch, heads, queries, 2)
        for rows, kernel, _ in _parts(*inputs):
            kernel.forward(shared_threads(), to_dlpack(out[rows].transpose(1, 2)), to_dlpack(softmax[rows]))
        ctx.save_for_backward(*tensors, out, softmax)
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (*tensors, out, softmax), (gradient,), options = ctx.saved_tensors, gradients, ctx.options
        if needs_definition(gradient):
            return *gradients_of(partial(_definition, options), tensors, gradient), None
        _, for_distances, _, r = tensors
        of_q, of_for_distances, of_key_values = map(torch.empty_like, tensors[:3])
        of_r, multiply = torch.zeros_like(r), partial(training_kernels().multiply, narrow=options.narrow)
        for rows, kernel, scores in _parts(*tensors, options):  # type: ignore[call-arg]
            of_scores = torch.zeros_like(scores)
            per_head = (x[rows].transpose(1, 2) for x in (gradient, of_q, *of_key_values.unbind(2)))
            arrays = out[rows].transpose(1, 2), softmax[rows], *per_head, _as_bias(of_scores)
            kernel.backward(shared_threads(), *map(to_dlpack, arrays))
            reached = _reached(of_scores, r)
            multiply(*map(to_dlpack, (reached, r, _by_head(of_for_distances[rows]))))
            multiply(*map(to_dlpack, (reached.mT, _by_head(for_distances[rows]), of_r, of_r)))
        return of_q, of_for_distances, of_key_values, of_r, None


def _definition(options: _Options, q: Tensor, for_distances: Tensor, key_values: Tensor, r: Tensor) -> Tensor:
    mask = options.mask._replace(bias=distance_scores(for_distances, r, key_values.shape[1]))
    q, k, v = (x.transpose(1, 2) for x in (q, *key_values.unbind(2)))
    return reference.attend(q, k, v, mask, options.scale, options.dropout, options.seed).transpose(1, 2)


def _parts(
    q: Tensor, for_distances: Tensor, key_values: Tensor, r: Tensor, options: _Options
) -> Iterator[tuple[slice, kernels.Attention, Tensor]]:
    """A few rows, their attention, and the scores [H,rows,T,S+1] that it reads until the next part comes."""
    (batch, queries, heads, _), keys = q.shape, key_values.shape[1]
    mask, scale, dropout, seed, narrow = options
    size = min(batch, max(_SCORES_AT_ONCE // (heads * queries * keys), -(-torch.get_num_threads() // heads)))
    room = q.new_zeros(heads, size, queries, keys + 1)
    for first in range(0, batch, size):
        rows, scores = slice(first, first + size), room[:, : batch - first]
        a, b, out = map(to_dlpack, (_by_head(for_distances[rows]), r.mT, _reached(scores, r)))
        training_kernels().multiply(a, b, out, narrow=narrow)
        operands = (x[rows].transpose(1, 2) for x in (q, *key_values.unbind(2)))
        allow, end = (x if x is None or len(x) == 1 else x[rows] for x in (mask.allow, mask.end))
        own_seed = None if seed is None else (seed + first * heads) % 2**32  # the draws of the whole batch
        masks = allow, _as_bias(scores), None, end, own_seed, True, mask.window
        yield rows, native.kernel_of(*operands, *masks, scale, dropout), scores


def _by_head(x: Tensor) -> Tensor:
    """[B,T,H,D] as a view [H,B·T,D]."""
    return x.flatten(0, 1).transpose(0, 1)


def _reached(scores: Tensor, r: Tensor) -> Tensor:
    """The columns for r's distances, as a view [H,B·T,R]."""
    return scores.flatten(1, 2)[:, :, -r.shape[1] :]


def _as_bias(scores: Tensor) -> Tensor:
    return _shifted(scores.transpose(0, 1))
