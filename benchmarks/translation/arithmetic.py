"""The speed that the model's matrix products alone would allow."""

import math
import re
from dataclasses import dataclass

from regard.spec import TransformerConfig

_RUNS_ON_THE_SOURCE = re.compile(r"^encoder\.|cross_attention\.(key|value)\.")


@dataclass(frozen=True)
class Cost:
    """Multiply-adds, one for each weight that a token meets."""

    per_source_token: int
    per_target_token: int  # for one beam

    def tokens_per_second(self, peak: float, source_tokens: int, target_tokens: int, beams: int) -> float:
        multiply_adds = self.per_source_token * source_tokens + self.per_target_token * beams * target_tokens
        return peak * target_tokens / (2 * multiply_adds)

    def formula(self) -> str:
        return (
            f"Allowed tokens/s = peak × T / (2 × ({self.per_source_token:,} × S + {self.per_target_token:,} "
            "× beams × T)), for S source and T target tokens. The first constant counts the weights of the "
            "encoder's matrices and of the cross-attention's keys and values; the second, the decoder's "
            "other matrices and the vocabulary projection. This leaves out attention itself, norms, softmax, "
            "quantising, search, tokenising, all memory traffic, and the steps that beams take past the "
            "winner's end; it charges every beam for the first step, which needs only one."
        )


def cost_of(config: TransformerConfig) -> Cost:
    matrices = {
        name: math.prod(shape)
        for name, shape in config.weight_shapes().items()
        if ".layers." in name and len(shape) == 2
    }
    source = sum(size for name, size in matrices.items() if _RUNS_ON_THE_SOURCE.search(name))
    return Cost(source, sum(matrices.values()) - source + config.vocab_size * config.width)
