"""Memory in which a kernel cannot overstep an array unnoticed."""

import ctypes
import mmap

import numpy as np

GAP = 3  # values between rows: odd, so that rows start at every alignment
POISON = 0xFF  # NaN as a float, -1 as an index

_libc = ctypes.CDLL(None)


class Fenced:
    """A copy of an array that ends just before an unreadable page, with poison before each row."""

    def __init__(self, original):
        if original.dtype == np.int8:  # a cache, whose heads lie together
            self.__init__(original.reshape(len(original), -1).view(np.uint8))
            self.array = self.array.view(np.int8).reshape(original.shape)
            return
        *rows, columns = original.shape
        shape = (*rows, GAP + columns)
        memory = _before_guard_page(int(np.prod(shape)) * original.itemsize)
        memory[:] = POISON
        self._gaps, self.array = np.split(memory.view(original.dtype).reshape(shape), [GAP], axis=-1)
        self.array[:] = original

    def intact(self):
        return set(self._gaps.tobytes()) == {POISON}


def _before_guard_page(size):
    usable = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, usable + mmap.PAGESIZE, mmap.MAP_PRIVATE), np.uint8)
    assert (
        _libc.mprotect(ctypes.c_void_p(memory.ctypes.data + usable), ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    )
    return memory[usable - size : usable]
