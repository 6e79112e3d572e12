"""Open sources with their indexes, kept for later batches within limits on descriptors and memory."""

from __future__ import annotations

import contextlib
import os
import resource
import sys
from collections.abc import Hashable
from pathlib import PosixPath
from typing import Any

from mediaio._io.block_cache import MOST_CACHED
from mediaio._io.source import Source
from mediaio_ext.io.bytestream import MemoryBytes

KEEP_OPEN = 128
MOST_BYTES = 256 << 20


def descriptor_share() -> int:
    """An eighth of the files that the process may open. A loop keeps one share, and has up to two in progress."""
    descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return sys.maxsize if descriptors < 0 else descriptors // 8


def key_of(source: object) -> Hashable:
    """Equal for two mentions of one source. Whoever keeps the key must keep the source."""
    if type(source) is PosixPath:
        return str(source)
    by_value = isinstance(source, Hashable) and not isinstance(source, bytes | memoryview)
    return source if by_value else id(source)


def bytes_held(source: Source) -> int:
    """The most of its content that an open source keeps in memory."""
    if source.remote:
        return min(source.size or 0, MOST_CACHED)
    return source.size or 0 if isinstance(source.content, MemoryBytes) else 0


class PooledSource:
    """A source, and what a loader has opened in it. Only the planner counts its users; any thread may close it."""

    name = ""
    source: Source | None = None
    opened: Any = None
    """A video or an audio stream, with a `close` and the `size` in bytes of all that it holds."""
    error: BaseException | None = None
    """Why it could not be opened."""
    waiting: list[Any] | None = None
    """While one visit opens it, the others."""
    spoilt = False
    """Whether later visits had better open it again."""
    users = size = 0
    given: object = None
    key: Hashable = None

    def close(self) -> None:
        opened, source = self.opened, self.source
        self.opened = self.source = None
        if opened is not None:
            opened.close()
        if source is not None and not source.content.closed:
            source.close()


class SourcePool:
    """Beside those in use, it keeps the `most` that were used last, and fewer if they hold over MOST_BYTES."""

    def __init__(self, most: int) -> None:
        self._most = min(most, descriptor_share())
        self._known: dict[Hashable, PooledSource] = {}
        self._idle: dict[PooledSource, None] = {}  # the least recently used come first
        self._bytes = 0

    def take(self, given: object, key: Hashable) -> PooledSource:
        if key not in self._known or (pooled := self._known[key]).spoilt:
            pooled = self._known[key] = PooledSource()
            pooled.given, pooled.key = given, key
        elif not pooled.users:
            del self._idle[pooled]
            self._bytes -= pooled.size
        pooled.users += 1
        return pooled

    def give_back(self, pooled: PooledSource) -> None:
        pooled.users -= 1
        if pooled.users:
            return
        if pooled.spoilt:
            return self._drop(pooled)
        pooled.size, self._idle[pooled] = pooled.opened.size, None
        self._bytes += pooled.size
        while len(self._idle) > self._most or self._bytes > MOST_BYTES:
            self._drop_idle(next(iter(self._idle)))

    def drop_if_changed(self, key: Hashable) -> None:
        """Close an idle local file that has been replaced, rewritten or removed since it was opened."""
        if (pooled := self._known.get(key)) is None or (source := pooled.source) is None or source.path is None:
            return
        with contextlib.suppress(OSError):
            if source.stamp() == ((status := os.stat(source.path)).st_size, status.st_mtime_ns % (1 << 63)):
                return
        self._drop_idle(pooled)

    def _drop_idle(self, pooled: PooledSource) -> None:
        del self._idle[pooled]
        self._bytes -= pooled.size
        self._drop(pooled)

    def _drop(self, pooled: PooledSource) -> None:
        if self._known.get(pooled.key) is pooled:
            del self._known[pooled.key]
        pooled.close()

    def close(self) -> None:
        while self._known:
            self._known.popitem()[1].close()
        self._idle.clear()
