"""Requests to the model hub, through its client library: quiet, quick to give up, and plain about why."""

import errno
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Self, TypeVar

from regard.errors import RegardError, SystemFailureError
from regard.spec.hub_cache import COMMIT, HubModel, cache_root
from regard.spec.reading import brief

DownloadProgress = Callable[[str, int, int], None]  # a file's name, the bytes done, the bytes in all
T = TypeVar("T")

HOW_TO_NAME = "(for `translate`, with -m)"  # other commands take the model as an argument

_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.ENOTDIR, errno.EEXIST)


def list_repository(model: HubModel) -> tuple[str, dict[str, int | None]]:
    """The commit that the revision names now, and the size of each of its files."""
    from huggingface_hub import constants, model_info

    seconds = constants.HF_HUB_ETAG_TIMEOUT
    ask = partial(model_info, model.repository, revision=model.revision, files_metadata=True, timeout=seconds)
    with requesting(model):
        info = _within(seconds, ask)
        if not info.sha or not COMMIT.fullmatch(info.sha):
            raise ValueError("the hub's answer names no commit")
        return info.sha, {file.rfilename: file.size for file in info.siblings or ()}


def fetch_file(
    model: HubModel, commit: str, name: str, size: int | None, progress: DownloadProgress | None
) -> None:
    """Put one file into the commit's snapshot, unless it is there and has the right size."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    path = model.snapshot(commit) / name
    with requesting(model):
        if path.exists() and size in (None, path.stat().st_size):
            return
        # The download would meet a failing hub with half a minute of silent retries.
        get_hf_file_metadata(hf_hub_url(model.repository, name, revision=commit))
        hf_hub_download(
            model.repository,
            name,
            revision=commit,
            cache_dir=cache_root(),
            force_download=path.exists(),
            tqdm_class=_progress_bar(name, size, progress),
        )


@contextmanager
def requesting(model: HubModel) -> Iterator[None]:
    """Silence the client, and turn whatever it raises into one of our errors."""
    import logging

    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:  # the client's versions share no base class for their errors
        raise _explain(model, error) from error
    finally:
        logger.setLevel(level)


def _explain(model: HubModel, error: Exception) -> RegardError:
    from huggingface_hub import errors

    # The client wraps some of the hub's answers in an error of its own.
    responses = (getattr(failure, "response", None) for failure in (error, error.__cause__))
    status = next((response.status_code for response in responses if response is not None), None)
    kind: type[RegardError] = SystemFailureError
    if isinstance(error, errors.RevisionNotFoundError):
        kind, cause = RegardError, f"it has no revision {model.revision}"
    elif isinstance(error, errors.GatedRepoError) or status == 403:
        kind, cause = RegardError, "it is no folder here, and the hub denies access to it"
        cause += " (set HF_TOKEN if you have been given access)"
    elif status in (401, 404):
        kind, cause = RegardError, "it is neither a public model on the hub nor a folder here"
    elif status is not None:
        cause = f"the hub answered with error {status}"
    elif isinstance(error, errors.OfflineModeIsEnabled):
        cause = "HF_HUB_OFFLINE is set"
    elif isinstance(error, OSError) and error.errno in _DISK_ERRORS:
        cause = f"the cache {cache_root()} cannot be written ({error.strerror}; HF_HUB_CACHE moves it)"
    else:
        cause = f"the connection to the hub failed ({brief(error, 100) or type(error).__name__})"
    # Without the hub's word, the name may as well be a mistyped folder.
    if kind is SystemFailureError and not os.path.isdir(str(model)):  # noqa: PTH112 (never raises)
        cause += ", and there is no such folder here"
    return kind(f"cannot download {model}: {cause}.\nName another model or a model's folder {HOW_TO_NAME}.")


def _within(seconds: float, call: Callable[[], T]) -> T:
    """A deadline for the whole call: a socket's timeout misses name lookup, and restarts for each address."""
    outcome: SimpleQueue[T | Exception] = SimpleQueue()

    def run() -> None:
        try:
            outcome.put(call())
        except Exception as error:
            outcome.put(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        result = outcome.get(timeout=seconds)
    except Empty:
        raise TimeoutError(f"no answer in {seconds} s") from None
    if isinstance(result, Exception):
        raise result
    return result


def _progress_bar(name: str, size: int | None, progress: DownloadProgress | None) -> Any:
    """A stand-in for tqdm that draws nothing and reports to `progress`."""

    class Bar:
        def __init__(self, total: int | None = None, initial: int = 0, **_: object) -> None:
            self.total, self.n = total, initial

        def update(self, count: int = 1) -> None:
            self.n += count
            if progress is not None:
                progress(name, self.n, size or self.total or 0)

        def __enter__(self) -> Self:
            self.update(0)
            return self

        def _ignore(self, *_: object, **__: object) -> None:
            pass

        # Having `update_transfer` keeps the client from opening a second bar for the same file.
        __exit__ = close = refresh = set_postfix_str = update_transfer = set_transfer_postfix_str = _ignore

    return Bar
