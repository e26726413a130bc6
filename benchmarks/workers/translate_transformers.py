"""Translation with transformers in float32."""

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from workers.batching import max_new_tokens, sorted_batches
from workers.job import run_calls


class Worker:
    def __init__(self, model: str, prefix: str, threads: int, beams: int, batch_size: int) -> None:
        torch.set_num_threads(threads)
        self._tokenizer = AutoTokenizer.from_pretrained(model)
        self._network = AutoModelForSeq2SeqLM.from_pretrained(model, dtype=torch.float32)
        self._search = (
            {"num_beams": beams, "early_stopping": True, "length_penalty": 1.0} if beams > 1 else {}
        )
        self._prefix, self._batch_size = prefix, batch_size

    def translate(self, lines: list[str]) -> list[str]:
        sources, texts = self._tokenizer([self._prefix + line for line in lines])["input_ids"], {}
        for batch in sorted_batches(sources, self._batch_size):
            texts.update(zip(batch, self._generate([sources[index] for index in batch]), strict=True))
        return [texts[index] for index in range(len(lines))]

    @torch.inference_mode()
    def _generate(self, sources: list[list[int]]) -> list[str]:
        padded = self._tokenizer.pad({"input_ids": sources}, return_tensors="pt")
        targets = self._network.generate(**padded, **self._search, max_new_tokens=max_new_tokens(sources))
        return self._tokenizer.batch_decode(targets, skip_special_tokens=True)


if __name__ == "__main__":
    run_calls(Worker)
