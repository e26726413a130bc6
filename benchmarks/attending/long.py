"""Causal attention with dropout, forward and backward, over ever more positions, each in a new process."""

import json
import os
import sys
import time

import torch

from harness.commands import BENCHMARKS, output_of, progress
from harness.markdown import table
from regard import nn
from workers.job import peak_bytes

_HEADS, _WIDTH = 8, 64


def long_table(threads: int) -> str:
    rows = []
    for positions in (8192, 16384, 32768):
        progress(f"  {positions:,} positions")
        variables = {**os.environ, "PYTHONPATH": str(BENCHMARKS)}
        answer = output_of(sys.executable, "-m", __name__, str(positions), str(threads), variables=variables)
        seconds, added = json.loads(answer)
        rows.append(
            {
                "Positions": f"{positions:,}",
                "Seconds": f"{seconds:.1f}",
                "q, k and v": f"{3 * _HEADS * positions * _WIDTH * 4 / 1e6:,.0f} MB",
                "Added at the peak": f"{added / 1e6:,.0f} MB",
            }
        )
    return table(rows, text_columns=0)


def _measure(positions: int) -> tuple[float, int]:
    operands = [torch.randn(1, _HEADS, positions, _WIDTH, requires_grad=True) for _ in range(3)]
    before, start = peak_bytes(), time.perf_counter()
    nn.attention(*operands, causal=True, dropout=0.1).sum().backward()
    return time.perf_counter() - start, peak_bytes() - before


if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[2]))
    print(json.dumps(_measure(int(sys.argv[1]))))
