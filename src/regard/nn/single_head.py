"""The attention of SHA-RNN (Merity 2019)."""

import torch
from torch import Tensor

from regard.errors import RegardError
from regard.nn.blocks import Norm, SmallLinear
from regard.nn.checks import require_like, require_paired, require_share, require_size, require_states
from regard.nn.core.arguments import checked_causal
from regard.nn.core.lengths import Lengths
from regard.nn.custom import AttentionFunction
from regard.nn.operations import add_dropped
from regard.nn.recording import AttentionLayer


class SingleHeadAttention(AttentionLayer):
    """One head as wide as the model, in which only the query meets a matrix.

    For a memory M it is softmax(q·k / √E) v, with q = σ(a) * LN(W x + b), k = σ(c) * M and v = g * M.
    `dropout` falls on q, v and the weights.
    """

    def __init__(
        self, width: int, *, dropout: float = 0.0, attention: AttentionFunction | None = None
    ) -> None:
        require_size("width", width)
        require_share("dropout", dropout)
        super().__init__(attention)
        self.width, self.dropout = width, dropout
        self.query = SmallLinear(width, width)
        self.query_norm = Norm(width, eps=1e-12)
        self.query_gate = torch.nn.Parameter(torch.zeros(width))  # a
        self.key_gate = torch.nn.Parameter(torch.zeros(width))  # c
        self.value_gate = torch.nn.Parameter(torch.zeros(width))  # z
        self.value_gate_map = SmallLinear(width, 2 * width)

    def gates(self) -> tuple[Tensor, Tensor]:
        """σ(a) * σ(c) and g, each [E]. No input changes them, so they are all that inference needs."""
        e, f = self.value_gate_map(self.value_gate.sigmoid()).chunk(2)
        return self.query_gate.sigmoid() * self.key_gate.sigmoid(), e.tanh() * f.sigmoid()

    def forward(
        self,
        x: Tensor,
        memory: Tensor,
        *,
        allow: Tensor | None = None,
        bias: Tensor | None = None,
        causal: bool = True,
        window: int | None = None,
        key_lengths: Lengths | None = None,
    ) -> Tensor:
        """x [B,T,E] attends memory [B,S,E] -> [B,T,E]. The masks are `nn.attention`'s.

        Under `causal`, the last T positions of the memory are x's own. The caller appends them, and keeps
        what it wants of the result for the next segment.
        """
        for name, states in (("x", x), ("memory", memory)):
            require_states(name, states, self.width)
            require_like(name, states, self.key_gate)
        require_paired("memory", memory, "x", x)
        if checked_causal(causal) and memory.shape[1] < x.shape[1]:
            raise RegardError(
                f"memory has {memory.shape[1]} positions, but must end with the {x.shape[1]} of x when causal"
            )
        share = self.dropout if self.training else 0.0
        # q·(σ(c) * M) = (σ(c) * q)·M, and g comes out of the weighted sum, so the memory is read as it is.
        score_gate, value_gate = self.gates()
        q = add_dropped(score_gate * self.query_norm(self.query(x)), share)
        k, v = memory, add_dropped(memory, share)
        context = self.attend(
            q[:, None],
            k[:, None],
            v[:, None],
            allow=allow,
            bias=bias,
            causal=causal,
            window=window,
            key_lengths=key_lengths,
            dropout=share,
        )
        return value_gate.to(context.dtype) * context.squeeze(1)

    def extra_repr(self) -> str:
        return f"width={self.width}, dropout={self.dropout}"
