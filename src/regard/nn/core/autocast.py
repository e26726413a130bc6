"""Attention under `torch.autocast` runs in the narrow type, as matrix products do."""

import torch
from torch import Tensor


def autocast_type(x: Tensor) -> torch.dtype | None:
    """The type that autocast asks for on x's device, if it is on."""
    device = "cpu" if x.is_cpu else x.device.type
    if device == "meta" or not torch.is_autocast_enabled(device):
        return None
    return torch.get_autocast_dtype(device)


def narrowed(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x.to(dtype) if x.is_floating_point() and x.dtype != torch.float64 else x
