"""The vocabulary projection and its loss."""

import torch
from torch import Tensor


def vocabulary_loss(
    states: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, smoothing: float = 0.0
) -> tuple[Tensor, Tensor]:
    """Cross-entropy of the logits states [N,E] @ weight.T + bias against targets [N], summed over the N.

    Returns it with label smoothing, for the gradient, and without, detached.
    """
    scores = torch.nn.functional.linear(states, weight, bias).float().log_softmax(-1)
    plain = -scores.gather(1, targets[:, None]).sum()
    return (1 - smoothing) * plain - smoothing * scores.mean(-1).sum(), plain.detach()
