"""A server of our own on loopback, and clients light enough to share its cores."""

import asyncio
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.commands import BenchmarkError, output_of

REGARD = (sys.executable, "-m", "regard")
_START_SECONDS = 300  # a model may have to be downloaded


@dataclass(frozen=True)
class Reply:
    status: int
    text: str | None  # the translation
    retry_after: int | None
    seconds: float


class Client:
    """One connection, which it keeps."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def translate(self, text: str) -> Reply:
        body = json.dumps({"q": text, "source": "en", "target": "de"}).encode()
        start = time.perf_counter()
        reader, writer = self._streams = self._streams or await asyncio.open_connection(
            "127.0.0.1", self._port
        )
        writer.write(
            b"POST /translate HTTP/1.1\r\nHost: 127.0.0.1:%d\r\nContent-Type: application/json\r\n"
            b"Content-Length: %d\r\n\r\n%b" % (self._port, len(body), body)
        )
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().lower().split("\r\n")
        headers = dict(line.split(": ", 1) for line in lines if line)
        answer = json.loads(await reader.readexactly(int(headers["content-length"])))
        if headers.get("connection") == "close":
            self.close()
        retry_after = int(headers["retry-after"]) if "retry-after" in headers else None
        return Reply(
            int(first.split()[1]), answer.get("translatedText"), retry_after, time.perf_counter() - start
        )

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()
        self._streams = None


@dataclass(frozen=True)
class Server:
    port: int
    pid: int

    def resident_bytes(self) -> int:
        return 1024 * int(output_of("ps", "-o", "rss=", "-p", str(self.pid)))


@contextmanager
def serving(flags: Sequence[str]) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder, (path := Path(folder, "log")).open("wb") as log:
        process = subprocess.Popen([*REGARD, "serve", "--port", "0", *flags], stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not (address := re.search(r"http://127\.0\.0\.1:(\d+)\s", path.read_text("utf-8"))):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise BenchmarkError(f"the server did not start:\n{path.read_text('utf-8').strip()}")
                time.sleep(0.05)
            yield Server(int(address[1]), process.pid)
        finally:
            process.terminate()
            process.wait()
