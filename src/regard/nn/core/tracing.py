"""What torch is doing with a call, beyond running it. Its only private names that regard uses are here."""

import torch
from torch.autograd import forward_ad


def transforming() -> bool:
    """Whether `vmap`, another transform of `torch.func` or forward-mode differentiation is at work."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def eager() -> bool:
    """Whether operations simply run: nothing traces, transforms or intercepts them."""
    return not (
        torch.compiler.is_compiling()
        or torch._C._get_tracing_state()
        or torch._C._len_torch_dispatch_stack()
        or transforming()
    )
