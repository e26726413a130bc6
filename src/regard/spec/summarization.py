"""How a model is asked for a summary."""

from dataclasses import dataclass

from regard.spec.generation import GenerationSettings
from regard.spec.task import Task

SUMMARIZATION = "summarization"
DEFAULT_SUMMARY_MODEL = "facebook/bart-large-cnn"
T5_PREFIX = "summarize: "

# For a model that does not say: T5's.
_BEAMS, _MAX_TOKENS, _WINDOW = 4, 199, 512


@dataclass(frozen=True, kw_only=True)
class SummaryTask:
    prefix: str  # goes before each text
    generation: GenerationSettings
    beams: int
    max_tokens: int  # of a summary, counting the end token
    window: int  # the most tokens that the model reads at once, counting the prefix

    @classmethod
    def of(cls, task: Task, generation: GenerationSettings, positions: int | None) -> "SummaryTask":
        most, window = task.max_tokens or _MAX_TOKENS, task.window or positions or _WINDOW
        return cls(
            prefix=task.prefix,
            generation=generation,
            beams=task.beams or _BEAMS,
            max_tokens=min(most, positions or most),
            window=min(window, positions or window),
        )
