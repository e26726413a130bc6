"""Giving freed memory back to the system.

glibc keeps it for the thread that took it. Caches are outgrown and batches end in many threads, so a busy
server would hold the most that each had ever needed.
"""

import asyncio
import ctypes
import sys

_TRIM_SECONDS = 2


async def trim_for_ever() -> None:
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
    while trim:
        await asyncio.sleep(_TRIM_SECONDS)
        await asyncio.to_thread(trim, ctypes.c_size_t(0))
