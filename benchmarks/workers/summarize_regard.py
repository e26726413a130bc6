"""Summaries with regard."""

import regard
from workers.job import run_calls


class Summaries:
    def __init__(self, model: str, threads: int, precision: str) -> None:
        self._summarizer = regard.Summarizer(model, threads=threads, precision=precision)

    def summarize(self, texts: list[str]) -> list[str]:
        return [summary.text for summary in self._summarizer.summarize_batch(texts)]


if __name__ == "__main__":
    run_calls(Summaries)
