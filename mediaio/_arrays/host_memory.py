"""Aligned host arrays. Large ones reuse the memory of those that were just dropped.

The kernel zeroes every fresh page, which takes nearly as long as converting the frames that go there.
"""

from __future__ import annotations

import contextlib
import math
import mmap
import weakref
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mediaio._runtime.fork import PerProcess

_ALIGNMENT = 64
# malloc reuses smaller blocks by itself.
_SMALLEST = 8 << 20
MOST_KEPT = 128 << 20

_kept: deque[mmap.mmap] = deque()
_extra: PerProcess[dict[object, int]] = PerProcess(dict)


def keep_more(owner: object, size: int) -> None:
    """For a loop that drops so many bytes at each step, and at once asks for as many. It ends with 0."""
    if size:
        _extra.get()[owner] = size
    elif _extra.get().pop(owner, 0):
        _trim()


def _most_kept() -> int:
    return MOST_KEPT + sum(_extra.get().copy().values())


def _advise(memory: mmap.mmap, advice: str) -> None:
    with contextlib.suppress(AttributeError, OSError):
        memory.madvise(getattr(mmap, advice))


class _Loan:
    """The base of an array and of all its views and exports, so it dies only when nothing can reach the memory."""

    def __init__(self, memory: mmap.mmap, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self._memory = memory
        address = np.frombuffer(memory, np.uint8).ctypes.data
        self.__array_interface__ = {"version": 3, "shape": shape, "typestr": dtype.str, "data": (address, False)}
        weakref.finalize(self, _keep, memory).atexit = False


def _keep(memory: mmap.mmap) -> None:
    """This runs on any thread, at any moment. A deque needs no lock, if loops go over a copy."""
    _advise(memory, "MADV_FREE")  # the system may take the pages back if it runs short
    _kept.append(memory)
    _trim()


def _trim() -> None:
    with contextlib.suppress(IndexError):
        while sum(map(len, _kept.copy())) > _most_kept():
            _kept.popleft()


def _reuse(size: int) -> mmap.mmap | None:
    for memory in _kept.copy():
        if size <= len(memory) < 2 * size:
            with contextlib.suppress(ValueError, IndexError):
                _kept.remove(memory)
                return memory
    return None


def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    size = math.prod(shape) * dtype.itemsize
    if size < _SMALLEST or (size > MOST_KEPT and size > _most_kept()):
        block = np.empty(size + _ALIGNMENT, np.uint8)
        return np.ndarray(shape, dtype, block, -block.__array_interface__["data"][0] % _ALIGNMENT)
    memory = _reuse(size)
    if memory is None:
        try:
            memory = mmap.mmap(-1, size + -size % (2 << 20), mmap.MAP_PRIVATE)
        except OSError:
            raise MemoryError from None
        _advise(memory, "MADV_HUGEPAGE")
    return np.asarray(_Loan(memory, shape, dtype))
