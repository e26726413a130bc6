"""Keeping the memory that one step frees for the next."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from malloc.h


def keep_freed_memory() -> None:
    """glibc hands large blocks back at once, and their page faults then take a fifth of a small model's step.

    This lasts as long as the process, so it is for the command to call, and not for a library.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 2**25)  # the most that it allows
        mallopt(_TRIM_THRESHOLD, 2**30)
