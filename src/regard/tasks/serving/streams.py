"""Continuations on their way from the lanes to an event loop."""

from typing import Self

from regard.tasks.serving.results import Chunk


class Stream:
    """An async iterator of chunks. Closing it, dropping it or cancelling its reader ends the work."""

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Chunk:
        raise NotImplementedError

    def close(self) -> None:
        """It may be called at any time, and more than once."""
