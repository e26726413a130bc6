"""Generation with CTranslate2 in int8."""

import json
import math
from pathlib import Path

import ctranslate2

from workers.job import run_calls


class Worker:
    def __init__(self, model: str, inter_threads: int, intra_threads: int) -> None:
        self._vocabulary = json.loads(Path(model, "vocabulary.json").read_bytes())
        self._replicas = inter_threads
        self._generator = ctranslate2.Generator(
            model, compute_type="int8", inter_threads=inter_threads, intra_threads=intra_threads
        )

    def generate(self, prompts: list[list[int]], count: int) -> list[list[int]]:
        results = self._generator.generate_batch(
            [self._spell(prompt) for prompt in prompts],
            max_batch_size=math.ceil(len(prompts) / self._replicas),
            include_prompt_in_result=False,  # or it would step through the prompt token by token
            min_length=count,
            max_length=count,
        )
        return [result.sequences_ids[0] for result in results]

    def loss(self, window: list[int], scored: int) -> float:
        [result] = self._generator.score_batch([self._spell(window)], max_input_length=0)
        return -sum(result.log_probs[-scored:]) / scored

    def _spell(self, ids: list[int]) -> list[str]:
        return [self._vocabulary[index] for index in ids]


if __name__ == "__main__":
    run_calls(Worker)
