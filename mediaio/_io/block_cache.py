"""A bounded cache with read-ahead, for sources where each request is costly."""

from __future__ import annotations

import threading
import time
from collections import OrderedDict
from collections.abc import Callable

from mediaio._runtime.fork import PerProcess

BLOCK_SIZE = 1 << 16
_CAPACITY = 256  # blocks
_LARGEST_FETCH = 64  # blocks
_RUNS = 32


class BlockCache:
    """Serves `read(offset, size)` from `fetch(offset, size)`, which returns all that it is asked for.

    A fetch that continues an earlier one reads ahead by half of what that run of fetches has covered. So a jump costs
    one block, a long read needs few requests, and at most a third of the bytes fetched go unused.
    """

    def __init__(self, fetch: Callable[[int, int], bytes], size: int, first_block: bytes = b"") -> None:
        self._fetch = fetch
        self._size = size
        self._blocks: OrderedDict[int, bytes] = OrderedDict({0: first_block} if first_block else {})
        self._runs: OrderedDict[int, int] = OrderedDict()  # the block after a run -> its length in blocks
        self._affordable = _LARGEST_FETCH
        self._lock = PerProcess(threading.Lock)

    def read(self, offset: int, size: int) -> memoryview:
        first, skip = divmod(offset, BLOCK_SIZE)
        with self._lock.get():
            if first in self._blocks:
                self._blocks.move_to_end(first)
                return memoryview(self._blocks[first])[skip : skip + size]
            run = self._runs.pop(first, 0)
            wanted = min(max(-(-(skip + size) // BLOCK_SIZE), run // 2), self._affordable)
            count = next((i for i in range(1, wanted) if first + i in self._blocks), wanted)
        start, began = first * BLOCK_SIZE, time.monotonic()
        data = self._fetch(start, min(count * BLOCK_SIZE, self._size - start))
        # A fetch is waited for as a whole, so on a slow link keep it to about a second.
        self._affordable = max(1, min(_LARGEST_FETCH, int(count / max(time.monotonic() - began, 1e-3))))
        with self._lock.get():
            for at in range(0, len(data), BLOCK_SIZE):
                self._blocks[first + at // BLOCK_SIZE] = data[at : at + BLOCK_SIZE]
            self._runs[first + count] = run + count
            while len(self._blocks) > _CAPACITY:
                self._blocks.popitem(last=False)
            while len(self._runs) > _RUNS:
                self._runs.popitem(last=False)
        return memoryview(data)[skip : skip + size]
