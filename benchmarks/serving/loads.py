"""The ways in which clients come."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass

from serving.server import Client, Reply, Server

_PAUSE = 0.005  # in which the other side's workers stop spinning
_TICK = 0.01
_MEMORY_READINGS = 8


@dataclass(frozen=True)
class Flood:
    replies: list[Reply | None]  # None where the connection broke
    seconds: float  # of sending
    seconds_to_last: float  # until the last reply
    memory: list[int]  # at even times while sending


async def together(server: Server, lines: Sequence[str], clients: int) -> tuple[list[Reply], float]:
    """Each client sends the next line when it has its answer. Returns the replies and the whole time."""
    replies, waiting = {}, enumerate(lines)

    async def work() -> None:
        with closing(Client(server.port)) as client:
            for index, line in waiting:
                replies[index] = await client.translate(line)

    start = time.perf_counter()
    await asyncio.gather(*(work() for _ in range(clients)))
    return [replies[index] for index in range(len(lines))], time.perf_counter() - start


async def alone(
    server: Server, library: Callable[[str], object], lines: Sequence[str], rounds: int
) -> list[tuple[float, float]]:
    """Pairs of times for a line: the library's, and straight after it the server's."""
    with closing(Client(server.port)) as client:

        async def both(line: str) -> tuple[float, float]:
            await asyncio.sleep(_PAUSE)
            start = time.perf_counter()
            library(line)
            seconds = time.perf_counter() - start
            await asyncio.sleep(_PAUSE)
            return seconds, (await client.translate(line)).seconds

        await both(lines[0])
        return [await both(line) for _ in range(rounds) for line in lines]


async def beside(server: Server, document: str, lines: Sequence[str]) -> list[Reply]:
    """One client's replies, for as long as another's document is in work."""
    replies = []
    with closing(Client(server.port)) as long, closing(Client(server.port)) as short:
        working = asyncio.create_task(long.translate(document))
        for line in lines:
            reply = await short.translate(line)
            if working.done():
                break
            replies.append(reply)
        working.cancel()
    return replies


async def flood(server: Server, lines: Sequence[str], rate: float, seconds: float) -> Flood:
    """So many requests a second, whatever becomes of them. Request i has line i, and they go round."""
    idle: list[Client] = []

    async def ask(line: str) -> Reply | None:
        client = idle.pop() if idle else Client(server.port)
        try:
            reply = await client.translate(line)
        except (OSError, EOFError):
            client.close()
            return None
        idle.append(client)
        return reply

    asked, memory, start = [], [], time.perf_counter()
    while (passed := time.perf_counter() - start) < seconds:
        while len(asked) < rate * passed:
            asked.append(asyncio.create_task(ask(lines[len(asked) % len(lines)])))
        if passed > seconds * (len(memory) + 0.5) / _MEMORY_READINGS:
            memory.append(asyncio.create_task(asyncio.to_thread(server.resident_bytes)))
        await asyncio.sleep(_TICK)
    replies = await asyncio.gather(*asked)
    for client in idle:
        client.close()
    return Flood(replies, passed, time.perf_counter() - start, await asyncio.gather(*memory))
