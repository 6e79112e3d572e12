"""A source with a few of its bytes replaced, for libavformat to read."""

from __future__ import annotations

from collections.abc import Sequence

from mediaio._io.source import Source, failures
from mediaio_ext.io.bytestream import ByteSource, CallbackBytes

_PIPE_READ = 4096


def patched(source: Source, patches: Sequence[tuple[int, bytes]]) -> ByteSource:
    """Each patch is an offset, and the bytes to put there."""
    content = source.content

    def read(offset: int, count: int) -> bytes:
        # To fill libavformat's buffer from a pipe might mean to wait for more than it needs.
        data = bytearray(content.read(offset, count if source.seekable else min(count, _PIPE_READ)))
        for place, patch in patches:
            for at, byte in enumerate(patch, place - offset):
                if 0 <= at < len(data):
                    data[at] = byte
        return bytes(data)

    return CallbackBytes(failures(source.name), read, source.size, source.seekable)
