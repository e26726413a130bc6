"""How much work is accepted at once."""

from dataclasses import dataclass

from regard.errors import RegardError
from regard.tasks.options import require_whole


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Of all the requests that are accepted and not yet answered."""

    requests: int = 256
    size: int = 32 * 2**20  # characters of texts, bytes of files and token ids

    def __post_init__(self) -> None:
        require_whole("the queue's length", self.requests, 1)
        require_whole("the queue's size", self.size, 1, 2**63)


class OverloadedError(RegardError):
    """The queue is full, or the service is closing. No work was done."""

    def __init__(self, message: str, retry_after: int = 1) -> None:
        super().__init__(message)
        self.retry_after = retry_after  # whole seconds, from 1


class TooLargeError(RegardError):
    """The request would not fit even an empty queue."""
