"""The attention of Transformer-XL (Dai et al. 2019)."""

import torch
from torch import Tensor

from regard.errors import RegardError
from regard.nn.blocks import Linear
from regard.nn.checks import (
    checked_head_width,
    require_like,
    require_paired,
    require_share,
    require_size,
    require_states,
)
from regard.nn.core.arguments import checked_mask
from regard.nn.core.lengths import Lengths
from regard.nn.custom import AttentionFunction
from regard.nn.positions import SinusoidalPositions
from regard.nn.recording import AttentionLayer


class RelativeAttention(AttentionLayer):
    """Causal self-attention over a memory and a segment, which knows only how far back each key lies.

    Query i gives key j the score ((q_i + u)·k_j + (q_i + v)·r) / √D, where r = W_r · sinusoid(i - j).

    Args:
        width: E.
        heads: H.
        head_width: D; E / H by default.
        dropout: Falls on the weights.
        u, v: Parameters [H,D] of another layer, to share them. By default the layer has its own.
    """

    def __init__(
        self,
        width: int,
        heads: int,
        *,
        head_width: int | None = None,
        dropout: float = 0.0,
        u: torch.nn.Parameter | None = None,
        v: torch.nn.Parameter | None = None,
        attention: AttentionFunction | None = None,
    ) -> None:
        head_width = checked_head_width(width, heads, head_width)
        require_share("dropout", dropout)
        super().__init__(attention)
        self.width, self.heads, self.head_width, self.dropout = width, heads, head_width, dropout
        self.query = Linear(width, heads * head_width, bias=False)
        self.key_value = Linear(width, 2 * heads * head_width, bias=False)
        self.sinusoids = SinusoidalPositions(width, interleaved=False)
        self.position = Linear(width, heads * head_width, bias=False)  # W_r
        self.output = Linear(heads * head_width, width, bias=False)
        self.u: torch.nn.Parameter | None = _shared_or_new("u", u, (heads, head_width))
        self.v: torch.nn.Parameter | None = _shared_or_new("v", v, (heads, head_width))

    def forward(
        self,
        x: Tensor,
        memory: Tensor | None = None,
        *,
        allow: Tensor | None = None,
        bias: Tensor | None = None,
        window: int | None = None,
        key_lengths: Lengths | None = None,
        clamp_len: int | None = None,
        u: Tensor | None = None,
        v: Tensor | None = None,
    ) -> Tensor:
        """x [B,T,E] -> [B,T,E]. The masks are `nn.attention`'s, over the memory followed by x.

        Args:
            memory: [B,M,E], this layer's inputs just before x. The caller keeps, cuts and detaches them.
            window: A query sees only this many keys, its own included. The paper's `same_length` is
                `window=mem_len`.
            clamp_len: Greater distances count as this one.
            u, v: [H,D], in place of the layer's. A model that holds them sets those to None.
        """
        require_states("x", x, self.width)
        require_like("x", x, self.query.weight)
        u, v = self._given_or_own("u", u, self.u), self._given_or_own("v", v, self.v)
        if clamp_len is not None:
            require_size("clamp_len", clamp_len)
        context = x
        if memory is not None:
            require_states("memory", memory, self.width)
            require_like("memory", memory, self.query.weight)
            require_paired("memory", memory, "x", x)
            context = torch.cat([memory, x], dim=1)

        q = self._split(self.query(x))
        keys, values = map(self._split, self.key_value(context).chunk(2, dim=-1))
        by_distance = self._distance_scores(q + v[:, None], context.shape[1], clamp_len)
        if bias is not None:
            checked_mask(q, keys, None, bias, True, None, None, None, None)  # adding would hide its faults
            by_distance = by_distance + bias
        heads = self.attend(
            q + u[:, None],
            keys,
            values,
            allow=allow,
            bias=by_distance,
            causal=True,
            window=window,
            key_lengths=key_lengths,
            dropout=self.dropout if self.training else 0.0,
        )
        output: Tensor = self.output(heads.transpose(1, 2).flatten(2))
        return output

    def _distance_scores(self, q: Tensor, keys: int, clamp_len: int | None) -> Tensor:
        """q_i·r / √D for every key, [B,H,T,S]. Where the key is after the query it holds rubbish."""
        distances = torch.arange(keys, -1, -1, device=q.device)
        distances = distances if clamp_len is None else distances.clamp(max=min(clamp_len, keys))
        waves = self.sinusoids(self.query.weight.new_zeros(1, keys + 1, self.width), distances)[0]
        r = self.position(waves).unflatten(1, (self.heads, self.head_width)) / self.head_width**0.5
        return _shifted(torch.einsum("bhtd,shd->bhts", q, r))

    def _given_or_own(self, name: str, given: Tensor | None, own: Tensor | None) -> Tensor:
        x, shape = own if given is None else given, (self.heads, self.head_width)
        if not isinstance(x, Tensor) or x.shape != shape:
            raise RegardError(f"{name} must be a tensor of shape (heads, head width) = {shape}")
        require_like(name, x, self.query.weight)
        return x

    def _split(self, x: Tensor) -> Tensor:
        """[B,T,H·D] -> [B,H,T,D]."""
        return x.view(*x.shape[:2], self.heads, self.head_width).transpose(1, 2)

    def extra_repr(self) -> str:
        return f"heads={self.heads}, dropout={self.dropout}"


def _shifted(scores: Tensor) -> Tensor:
    """The relative shift, as a view: from columns for distances S down to 0, to columns for the S keys.

    Key j of query i is in column j + T - i, which in rows of S + 1 laid end to end is place T + i·S + j.
    """
    batch, heads, queries, distances = scores.shape
    return scores.flatten(2)[:, :, queries:].view(batch, heads, queries, distances - 1)


def _shared_or_new(name: str, given: torch.nn.Parameter | None, shape: tuple[int, int]) -> torch.nn.Parameter:
    if given is None:
        return torch.nn.Parameter(torch.zeros(shape))
    if not isinstance(given, torch.nn.Parameter) or given.shape != shape:
        raise RegardError(f"{name} must be a torch.nn.Parameter of shape (heads, head width) = {shape}")
    return given
