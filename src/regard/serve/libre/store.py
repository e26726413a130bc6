"""Translated files, until they expire. The folder holds all that is known, so replicas may share it."""

import asyncio
import math
import os
import re
import secrets
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path, PurePosixPath

from regard.errors import RegardError, SystemFailureError
from regard.files import replace_atomically, reporting
from regard.serve.errors import busy, too_large
from regard.serve.logs import log_fault
from regard.serve.settings import Settings

_PUBLIC = re.compile(r"([0-9a-f]{32})\.[a-z]+")
_STORED = re.compile(r"[0-9a-f]{32}\.regard")  # nothing else in the folder is ever touched
_LEAST = 2**16  # bytes that a file counts for, which bounds their number too
_SWEEP_SECONDS = 60


class Store:
    """A stored file is a line with the name to save it under, and then its bytes."""

    def __init__(self, folder: Path, capacity: int, seconds: int) -> None:
        self._folder, self._capacity, self._seconds = folder, capacity, seconds
        self._promised = 0  # bytes, to files in work

    @asynccontextmanager
    async def room_for(self, size: int) -> AsyncIterator[None]:
        """Refuse a file before the work, and not after it. Its translation is taken to be as large."""
        if (size := max(size, _LEAST)) > self._capacity:
            raise too_large("the file", self._capacity)
        used, seconds_to_room = await asyncio.to_thread(self._sweep)
        if used + self._promised + size > self._capacity:
            raise busy("the server has no room for more files until some expire", seconds_to_room)
        self._promised += size
        try:
            yield
        finally:
            self._promised -= size

    def put(self, title: str, data: bytes) -> str:
        """Return the file's public name."""
        token = secrets.token_hex(16)
        try:
            self._folder.mkdir(mode=0o700, exist_ok=True)  # temporary folders get cleaned away
            with replace_atomically(self._path(token)) as stream:
                stream.write(f"{title}\n".encode())
                stream.write(data)
        except (RegardError, OSError) as error:
            raise SystemFailureError("the translation cannot be stored") from error
        return token + PurePosixPath(title).suffix.lower()

    def get(self, name: str) -> tuple[str, bytes] | None:
        if parts := _PUBLIC.fullmatch(name):
            with suppress(FileNotFoundError), self._path(parts[1]).open("rb") as stream:
                if os.fstat(stream.fileno()).st_mtime + self._seconds > time.time():
                    return stream.readline().decode()[:-1], stream.read()
        return None

    async def sweep_for_ever(self) -> None:
        while True:
            try:
                await asyncio.to_thread(self._sweep)
            except OSError as error:
                log_fault(error)
            await asyncio.sleep(min(self._seconds, _SWEEP_SECONDS))

    def _sweep(self) -> tuple[int, int]:
        """Delete what has expired. Return the bytes that stay, and the seconds until the next file goes."""
        used, soonest, now = 0, float(self._seconds), time.time()
        for path in self._folder.glob("*.regard"):
            with suppress(FileNotFoundError):  # another replica was first
                if not _STORED.fullmatch(path.name):
                    continue
                status = path.stat()
                if (left := status.st_mtime + self._seconds - now) <= 0:
                    path.unlink()
                else:
                    used, soonest = used + max(status.st_size, _LEAST), min(soonest, left)
        return used, math.ceil(soonest)

    def _path(self, token: str) -> Path:
        return self._folder / f"{token}.regard"


@contextmanager
def open_store(settings: Settings) -> Iterator[Store]:
    """A folder that was not named goes when the server does."""
    with ExitStack() as stack:
        with reporting("write", settings.files or "the temporary folder"):
            folder = Path(
                settings.files or stack.enter_context(tempfile.TemporaryDirectory(prefix="regard-"))
            )
            with suppress(FileExistsError):
                folder.mkdir(mode=0o700, parents=True)
            tempfile.TemporaryFile(dir=folder).close()
        yield Store(folder, settings.max_stored, settings.keep_files)
