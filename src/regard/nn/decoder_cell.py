"""The step of a decoder with a single head."""

import torch
from torch import Tensor

from regard.errors import RegardError
from regard.nn.blocks import Linear
from regard.nn.checks import require_like, require_share, require_size, require_states
from regard.nn.core.lengths import Lengths
from regard.nn.custom import AttentionFunction
from regard.nn.recording import AttentionLayer


class AttentionDecoderCell(AttentionLayer):
    """FFN([c ; o]), where c = softmax(q·K / √E) V is the context vector and o the previous step's output.

    Args:
        width: E, the width of the query, the keys and the output.
        hidden: The width inside the feed-forward network; 2E by default.
        value_width: The width of the values; E by default.
        dropout: Falls inside the feed-forward network.
    """

    def __init__(
        self,
        width: int,
        hidden: int | None = None,
        *,
        value_width: int | None = None,
        dropout: float = 0.0,
        attention: AttentionFunction | None = None,
    ) -> None:
        require_size("width", width)
        hidden = 2 * width if hidden is None else hidden
        value_width = width if value_width is None else value_width
        require_size("hidden", hidden)
        require_size("value_width", value_width)
        require_share("dropout", dropout)
        super().__init__(attention)
        self.width, self.value_width = width, value_width
        self.feed_forward = torch.nn.Sequential(
            Linear(value_width + width, hidden),
            torch.nn.ReLU(),
            torch.nn.Dropout(dropout),
            Linear(hidden, width),
        )

    def forward(
        self,
        query: Tensor,
        keys: Tensor,
        values: Tensor,
        previous: Tensor | None = None,
        *,
        allow: Tensor | None = None,
        bias: Tensor | None = None,
        key_lengths: Lengths | None = None,
    ) -> Tensor:
        """query [B,E], keys [B,S,E], values [B,S,value_width] -> the output [B,E].

        `previous` is the last step's output, and counts as zeros at the first. The masks are
        `nn.attention`'s for one head and one query, so `allow` is [B,1,1,S].
        """
        require_states("keys", keys, self.width)
        require_states("values", values, self.value_width)
        if values.shape[:2] != keys.shape[:2]:
            raise RegardError(
                f"values {tuple(values.shape)} must have the batch and positions of keys {tuple(keys.shape)}"
            )
        _require_step("query", query, keys)
        if previous is None:
            previous = torch.zeros_like(query)
        _require_step("previous", previous, keys)
        weight = next(self.parameters(), query)
        for name, x in (("query", query), ("keys", keys), ("values", values), ("previous", previous)):
            require_like(name, x, weight)
        context = self.attend(
            query[:, None, None],
            keys[:, None],
            values[:, None],
            allow=allow,
            bias=bias,
            key_lengths=key_lengths,
        )
        output: Tensor = self.feed_forward(torch.cat([context.flatten(1), previous], dim=-1))
        return output


def _require_step(name: str, x: Tensor, keys: Tensor) -> None:
    shape = keys.shape[0], keys.shape[2]
    if not isinstance(x, Tensor) or x.shape != shape or not x.is_floating_point():
        found = f"{x.dtype} {tuple(x.shape)}" if isinstance(x, Tensor) else type(x).__name__
        raise RegardError(f"{name} must be a tensor of floats (batch, width) = {shape}, not {found}")
