"""Network protocols that FFmpeg speaks itself, such as tcp, udp, rtmp, srt and ftp."""

from __future__ import annotations

import errno
import os
import threading
from collections.abc import Callable, Mapping
from typing import Any

from mediaio._errors import SourceError
from mediaio._io.block_cache import BlockCache, CachedSource
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.ffmpeg_options import ffmpeg_options
from mediaio._io.forward_only import Sequential
from mediaio._io.redaction import name_of
from mediaio._io.source import Source, failure, failures
from mediaio._runtime.fork import PerProcess
from mediaio_ext.io.bytestream import ByteSource, CallbackBytes, CallbackGuard
from mediaio_ext.io.protocol import Connection, input_protocols

# These are not places but ways to open something else, which would get round the checks made on it.
WRAPPERS = {
    "android_content", "async", "cache", "concat", "concatf", "crypto", "data", "fd", "ffrtmpcrypt", "ffrtmphttp",
    "hls", "httpproxy", "pipe", "subfile",
}  # fmt: skip


def speaks(scheme: str) -> bool:
    """Whether URLs of this scheme are left to FFmpeg."""
    return scheme not in WRAPPERS and scheme in input_protocols()


def open_protocol(url: str, timeout: float | None, options: Mapping[str, Any]) -> Source:
    """Connect, or listen, as the URL says."""
    name = name_of(url)
    settings = ffmpeg_options(options)
    switch = ByteSource(failures(name, timeout))  # Closing it ends the connection's waits.

    def connect() -> Connection:
        with translated(name, SourceError):
            return Connection(CallbackGuard(switch, timeout), os.fsencode(url), {"tls_verify": "1", **settings})

    client = _Client(name, connect)
    first = client.connections.get()
    used = settings.keys() - first.unused_options
    details: dict[str, Any] = {"url": url, "portable": lambda: url, "release": switch.close, "used_options": used}
    if first.size is not None:
        return CachedSource(name, BlockCache(client.read_at, first.size), timeout, **details)
    content = CallbackBytes(failures(name, timeout), Sequential(name, client.read).read, None, False)
    return Source(name, content, remote=True, **details)


class _Client:
    def __init__(self, name: str, connect: Callable[[], Connection]) -> None:
        self._name = name
        self.connections = PerProcess(connect)
        self._lock = PerProcess(threading.Lock)

    def read(self, size: int) -> bytes:
        with translated(self._name, SourceError):
            return self.connections.get().read(size)

    def read_at(self, offset: int, size: int) -> bytes:
        data = bytearray()
        with self._lock.get(), translated(self._name, SourceError):
            connection = self.connections.get()
            connection.seek(offset)
            while len(data) < size:
                if not (part := connection.read(size - len(data))):
                    raise failure(self._name, errno.ECONNRESET)
                data += part
        return bytes(data)
