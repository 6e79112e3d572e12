"""A bounded cache with read-ahead, for sources where each request is costly."""

from __future__ import annotations

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any

from mediaio._io.fetch_ahead import BLOCK_SIZE, FetchAhead, Fetches
from mediaio._io.source import Expectation, Source, failures
from mediaio._io.waiting import Waiter
from mediaio._runtime.fork import PerProcess
from mediaio_ext.io.bytestream import CallbackBytes

_CAPACITY = 256  # blocks
MOST_CACHED = _CAPACITY * BLOCK_SIZE
_LARGEST_FETCH = 64  # blocks
_SHORT_END = 4  # blocks
_RUNS = 32


class BlockCache:
    """Serves `read(offset, size)` from `fetch(offset, size)`, which returns all that it is asked for.

    A fetch that continues an earlier one reads ahead by half of what that run of fetches has covered. So a jump costs
    one block, a long read needs few requests, and at most a third of the bytes fetched go unused.

    With a `waiter`, `fetch` is called on other threads; and if it is `parallel`, on several at once.
    """

    def __init__(
        self,
        fetch: Callable[[int, int], bytes],
        size: int,
        first_block: bytes = b"",
        *,
        waiter: Waiter | None = None,
        parallel: bool = False,
    ) -> None:
        self._fetch, self._waiter, self._parallel = fetch, waiter, parallel
        self.size, self.block_count = size, -(-size // BLOCK_SIZE)
        self.affordable = _LARGEST_FETCH
        """A fetch is waited for as a whole, so on a slow link it is kept to the blocks of about a second."""
        self._blocks: OrderedDict[int, bytes] = OrderedDict({0: first_block} if first_block else {})
        self._runs: OrderedDict[int, int] = OrderedDict()  # the block after a run -> its length in blocks
        self._lock = PerProcess(threading.Lock)
        self._ahead = PerProcess(Fetches)

    def __contains__(self, block: int) -> bool:
        return block in self._blocks

    def read(self, offset: int, size: int) -> memoryview:
        first, skip = divmod(offset, BLOCK_SIZE)
        if first not in self._blocks:
            self._ahead.get().deliver(first)
        with self._lock.get():
            if first in self._blocks:
                self._blocks.move_to_end(first)
                return memoryview(self._blocks[first])[skip : skip + size]
            run, left, coming = self._runs.pop(first, 0), self.block_count - first, self._ahead.get().coming
            # A container's tables or cues are often at its end, and are read in several steps.
            wanted = left if left <= _SHORT_END else max(-(-(skip + size) // BLOCK_SIZE), run // 2)
            wanted = min(wanted, self.affordable)
            count = next((i for i in range(1, wanted) if first + i in self._blocks or first + i in coming), wanted)
        data = self._patiently(lambda: self.fetch_blocks(first, count))
        self.store(first, data, run)
        return memoryview(data)[skip : skip + size]

    def read_once(self, offset: int, size: int) -> bytes:
        """Exactly these bytes, which are not kept."""
        return self._patiently(lambda: self._fetch(offset, size))

    def _patiently(self, fetch: Callable[[], bytes]) -> bytes:
        return fetch() if self._waiter is None else self._waiter.call(fetch)

    def fetch_blocks(self, first: int, count: int) -> bytes:
        start, began = first * BLOCK_SIZE, time.monotonic()
        data = self._fetch(start, min(count * BLOCK_SIZE, self.size - start))
        self.affordable = max(1, min(_LARGEST_FETCH, int(count / max(time.monotonic() - began, 1e-3))))
        return data

    def store(self, first: int, data: bytes, run: int = 0) -> None:
        """Keep some blocks, which follow `run` that were read in order."""
        count = -(-len(data) // BLOCK_SIZE)
        with self._lock.get():
            for i in range(count):
                self._blocks[first + i] = data[i * BLOCK_SIZE : (i + 1) * BLOCK_SIZE]
            self._runs[first + count] = run + count
            while len(self._blocks) > _CAPACITY:
                self._blocks.popitem(last=False)
            while len(self._runs) > _RUNS:
                self._runs.popitem(last=False)

    def expect(self, ranges: Iterable[tuple[int, int]], gradual: bool) -> Expectation:
        if self._waiter is None or not self._parallel:
            return Expectation()
        return FetchAhead(self, self._ahead.get(), self._waiter, ranges, gradual)

    def part(self, start: int, size: int, first_block: bytes) -> BlockCache:
        """A cache for some of the bytes, which fetches no others."""
        fetch = self._fetch
        return BlockCache(
            lambda at, count: fetch(start + at, count), size, first_block, waiter=self._waiter, parallel=self._parallel
        )

    def close(self) -> None:
        self._ahead.get().close()


class CachedSource(Source):
    """A remote source with random access. `details` are `Source`'s other arguments."""

    def __init__(self, name: str, cache: BlockCache, timeout: float | None, **details: Any) -> None:
        content = CallbackBytes(failures(name, timeout), cache.read, cache.size, True)
        super().__init__(name, content, remote=True, **details)
        self.cache = cache

    def expect(self, ranges: Iterable[tuple[int, int]], *, gradual: bool = False) -> Expectation:
        return self.cache.expect(ranges, gradual)

    def read_once(self, offset: int, size: int) -> bytes:
        return self.cache.read_once(offset, size)

    def close(self) -> None:
        super().close()
        self.cache.close()
        self.cache = self.cache.part(0, 0, b"")  # A closed reader may be kept for long, and its blocks need not be.
