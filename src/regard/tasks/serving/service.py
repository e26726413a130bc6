"""The calls that a server makes."""

from collections.abc import Mapping, Sequence
from typing import Any

from regard.spec import DownloadProgress
from regard.tasks.embedding.options import EmbeddingOptions
from regard.tasks.embedding.representation import Embedded
from regard.tasks.generation.language_model import Prompt
from regard.tasks.loading import RunOptions
from regard.tasks.options import DEFAULT_BEAMS
from regard.tasks.results import Generation, Summary
from regard.tasks.serving.admission import Limits
from regard.tasks.serving.results import Answer, Figures, ServedModel, TranslatedFile
from regard.tasks.serving.streams import Stream


class Service:
    """Models that many callers share, from one event loop.

    Each call is one request. It raises OverloadedError or TooLargeError at once, UnknownModelError for a name
    that is not among `models`, and RegardError for bad input; anything else is a fault of ours. Cancelling
    the caller frees the request's rows at the next step. A `model` of None is the first that can do the work.
    """

    models: tuple[ServedModel, ...]  # in the order given
    pairs: tuple[tuple[str, str], ...]  # of all translators, sorted; "*" is a side left open
    notices: list[str]  # for whoever starts the service

    def __init__(
        self,
        models: Sequence[str],
        running: RunOptions,
        limits: Limits,
        *,
        beams: int = DEFAULT_BEAMS,
        progress: DownloadProgress | None = None,
    ) -> None:
        """Load all the models now; it needs no event loop. `beams` is for translation."""
        raise NotImplementedError

    async def translate(
        self,
        texts: Sequence[str],
        source: str,
        target: str,
        *,
        html: bool = False,
        alternatives: int = 0,
        attention: bool = False,
    ) -> list[Answer]:
        """With the first model that has the pair. HTML gets no alternatives, and refuses `attention`."""
        raise NotImplementedError

    async def translate_file(self, name: str, data: bytes, source: str, target: str) -> TranslatedFile:
        """`name` chooses the format and begins messages. No file is opened."""
        raise NotImplementedError

    async def summarize(
        self, model: str | None, texts: Sequence[str], *, max_words: int | None = None, beams: int | None = None
    ) -> list[Summary]:
        raise NotImplementedError

    async def generate(
        self, model: str | None, prompts: Sequence[Prompt], options: Mapping[str, Any], *, copies: int = 1
    ) -> list[Generation]:
        """`copies` continuations of each prompt in turn; copy i has the seed plus i.

        A prompt is a text, token ids or chat messages. `options` are GenerationOptions, but for `beams`,
        `length_penalty` and `slide`. The caller bounds `max_tokens`.
        """
        raise NotImplementedError

    async def stream(
        self, model: str | None, prompts: Sequence[Prompt], options: Mapping[str, Any], *, copies: int = 1
    ) -> Stream:
        """`generate` in chunks. Awaiting it raises whatever is wrong with the request, before any chunk."""
        raise NotImplementedError

    async def embed(
        self,
        model: str | None,
        inputs: Sequence[str] | Sequence[Sequence[int]],
        options: EmbeddingOptions | None = None,
    ) -> Embedded:
        """A row for each text, or for each list of the model's token ids."""
        raise NotImplementedError

    def figures(self) -> Figures:
        raise NotImplementedError

    async def close(self) -> None:
        """Refuse new requests, finish the accepted ones, and end the threads."""
        raise NotImplementedError
