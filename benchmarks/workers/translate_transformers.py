"""Translation with transformers in float32."""

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from workers.batching import max_new_tokens, sorted_batches
from workers.job import run_job


def load(model: str, prefix: str, threads: int, beams: int, batch_size: int):
    torch.set_num_threads(threads)
    tokenizer = AutoTokenizer.from_pretrained(model)
    network = AutoModelForSeq2SeqLM.from_pretrained(model, dtype=torch.float32)
    search = {"num_beams": beams, "early_stopping": True, "length_penalty": 1.0} if beams > 1 else {}

    @torch.inference_mode()
    def generate(sources: list[list[int]]) -> list[str]:
        padded = tokenizer.pad({"input_ids": sources}, return_tensors="pt")
        targets = network.generate(**padded, **search, max_new_tokens=max_new_tokens(sources))
        return tokenizer.batch_decode(targets, skip_special_tokens=True)

    def translate(lines: list[str]) -> list[str]:
        sources = tokenizer([prefix + line for line in lines])["input_ids"]
        texts = {}
        for batch in sorted_batches(sources, batch_size):
            texts.update(zip(batch, generate([sources[index] for index in batch]), strict=True))
        return [texts[index] for index in range(len(lines))]

    return translate


if __name__ == "__main__":
    run_job(load)
