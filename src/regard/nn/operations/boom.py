"""What follows the matrix of SHA-RNN's Boom block."""

from torch import Tensor

from regard.nn.operations.dropout import add_dropped


def boom(y: Tensor, width: int, share: float) -> Tensor:
    """dropout(y · σ(1.702 y)), summed over the consecutive slices of `width` in the last dimension."""
    return add_dropped(y * (1.702 * y).sigmoid(), share).unflatten(-1, (-1, width)).sum(-2)
