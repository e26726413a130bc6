"""Generation with transformers."""

import torch
from transformers import AutoModelForCausalLM

from workers.job import run_calls


class Worker:
    def __init__(self, model: str, threads: int, precision: str) -> None:
        torch.set_num_threads(threads)
        self._network = AutoModelForCausalLM.from_pretrained(model, dtype=getattr(torch, precision))

    @torch.inference_mode()
    def generate(self, prompts: list[list[int]], count: int) -> list[list[int]]:
        ids = torch.tensor(prompts)
        limits = {"min_new_tokens": count, "max_new_tokens": count}
        texts = self._network.generate(ids, attention_mask=torch.ones_like(ids), do_sample=False, **limits)
        return texts[:, ids.shape[1] :].tolist()

    @torch.inference_mode()
    def loss(self, window: list[int], scored: int) -> float:
        ids = torch.tensor(window)
        logits = self._network(ids[None], logits_to_keep=scored + 1, use_cache=False).logits[0, :-1]
        return torch.nn.functional.cross_entropy(logits.float(), ids[-scored:]).item()


if __name__ == "__main__":
    run_calls(Worker)
