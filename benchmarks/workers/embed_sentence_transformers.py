"""Embedding with sentence-transformers, which sorts the lines by length itself."""

import copy

import torch
from sentence_transformers import SentenceTransformer

from workers.embed_timed import Timed
from workers.job import run_calls


class Worker(Timed):
    def __init__(self, model: str, threads: int) -> None:
        torch.set_num_threads(threads)
        full = SentenceTransformer(model, device="cpu")
        self._models = {"float32": full, "bfloat16": copy.deepcopy(full).to(torch.bfloat16)}

    def vectors(self, lines: list[str], precision: str, batch_size: int):
        return self._models[precision].encode(lines, batch_size=batch_size)


if __name__ == "__main__":
    run_calls(Worker)
