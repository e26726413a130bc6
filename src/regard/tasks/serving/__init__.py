"""Many callers on the same models: one scheduler with continuous batching, and no web framework."""

from regard.tasks.serving.admission import Limits, OverloadedError, TooLargeError
from regard.tasks.serving.results import (
    Answer,
    Attended,
    Chunk,
    Figures,
    ServedModel,
    TranslatedFile,
    UnknownModelError,
)
from regard.tasks.serving.service import Service
from regard.tasks.serving.streams import Stream

__all__ = [
    "Answer",
    "Attended",
    "Chunk",
    "Figures",
    "Limits",
    "OverloadedError",
    "ServedModel",
    "Service",
    "Stream",
    "TooLargeError",
    "TranslatedFile",
    "UnknownModelError",
]
