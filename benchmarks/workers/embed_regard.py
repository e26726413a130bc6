"""Embedding with regard, at its default batch size."""

import regard
from workers.embed_timed import Timed
from workers.job import run_calls


class Worker(Timed):
    def __init__(self, model: str, threads: int, precision: str) -> None:
        self._embedder = regard.Embedder(model, threads=threads, precision=precision)

    def vectors(self, lines: list[str]):
        return self._embedder.embed(lines)


if __name__ == "__main__":
    run_calls(Worker)
