"""A whole training step of `torch.nn.Transformer`, before and after the drop-in."""

import copy
from collections.abc import Callable

import torch

from harness.commands import progress
from harness.markdown import table
from harness.race import race
from regard import nn

# Width, heads, layers in each stack, sentences, tokens in each.
_SIZES = [(512, 8, 6, 32, 32), (512, 8, 6, 2, 512), (128, 4, 4, 128, 32), (128, 4, 4, 4, 1024)]


def training_table(rounds: int) -> str:
    rows = []
    for width, heads, layers, batch, length in _SIZES:
        name = f"{layers}+{layers} layers of {width}, {batch} × {length:,} tokens"
        progress(f"  {name}")
        theirs = torch.nn.Transformer(width, heads, layers, layers, 4 * width, dropout=0.1, batch_first=True)
        ours = copy.deepcopy(theirs)
        nn.compat.swap_attention(ours)
        batches = torch.randn(3, batch, length, width)
        with_ours, with_theirs = race(_step(ours, *batches), _step(theirs, *batches), rounds=rounds)
        rows.append(
            {
                "Model and batch": name,
                "torch, s": f"{with_theirs:.2f}",
                "With the drop-in, s": f"{with_ours:.2f}",
                "Gain": f"{with_theirs / with_ours:.2f}×",
            }
        )
    return table(rows)


def _step(model: torch.nn.Transformer, *batches: torch.Tensor) -> Callable[[], None]:
    source, target, wanted = batches
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4, fused=True)
    causal = model.generate_square_subsequent_mask(target.shape[1])

    def step() -> None:
        optimizer.zero_grad()
        result = model(source, target, tgt_mask=causal, tgt_is_causal=True)
        torch.nn.functional.mse_loss(result, wanted).backward()
        optimizer.step()

    return step
