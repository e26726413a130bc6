"""Summaries with transformers, by the checkpoint's own settings."""

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from workers.batching import sorted_batches
from workers.job import run_calls


class Summaries:
    def __init__(self, model: str, threads: int, precision: str) -> None:
        torch.set_num_threads(threads)
        self._tokenizer = AutoTokenizer.from_pretrained(model)
        self._network = AutoModelForSeq2SeqLM.from_pretrained(model, dtype=getattr(torch, precision))
        tasks = getattr(self._network.config, "task_specific_params", None) or {}
        self._search = dict(tasks.get("summarization", {}))
        self._prefix = self._search.pop("prefix", "")

    @torch.inference_mode()
    def summarize(self, texts: list[str], batch_size: int = 1) -> list[str]:
        sources, found = self._tokenizer([self._prefix + text.strip() for text in texts])["input_ids"], {}
        for batch in sorted_batches(sources, batch_size):
            padded = self._tokenizer.pad({"input_ids": [sources[i] for i in batch]}, return_tensors="pt")
            targets = self._network.generate(**padded, **self._search)
            found.update(
                zip(batch, self._tokenizer.batch_decode(targets, skip_special_tokens=True), strict=True)
            )
        return [" ".join(found[index].split()) for index in range(len(texts))]


if __name__ == "__main__":
    run_calls(Summaries)
