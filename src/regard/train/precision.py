"""Computing in bfloat16, while the weights and their sums stay float32."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in it, and so gains by it."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    features = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))


@contextmanager
def narrowed(module: torch.nn.Module, device: torch.device) -> Iterator[None]:
    """Inside the block the module multiplies in bfloat16. Its weights do not change there."""
    with torch.autocast(device.type, torch.bfloat16):
        yield
