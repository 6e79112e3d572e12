"""WAV files that have outgrown their 32-bit sizes, and the chunks of WAV and AIFF."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Literal

from mediaio._io.source import Source, failures
from mediaio_ext.io.bytestream import ByteSource, CallbackBytes

_WRAP = 1 << 32
# What recorders that can't go back write for a size lies just below 2 GiB or 4 GiB. SoX's is the lowest.
_LEAST_PLACEHOLDER, _MOST_SIGNED_PLACEHOLDER = 0x7F000000, 0x80000100
# Tags and cover art that follow a RIFF chunk are shorter than this.
_LONGEST_TRAILER = 16 << 20
_MOST_CHUNKS = 64
_RIFF_HEADER = 12


def is_placeholder(size: int) -> bool:
    """Whether a 32-bit size only says that the length was not known."""
    return _LEAST_PLACEHOLDER <= size <= _MOST_SIGNED_PLACEHOLDER or size >= 0xFFFF0000


def find_chunk(
    read: Callable[[int, int], bytes], name: bytes, order: Literal["little", "big"]
) -> tuple[int, int] | None:
    """Where the body of a RIFF or IFF chunk starts, and its stated size."""
    at = _RIFF_HEADER
    for _ in range(_MOST_CHUNKS):
        if len(header := read(at, 8)) < 8:
            break
        size = int.from_bytes(header[4:], order)
        if header[:4] == name:
            return at + 8, size
        at += 8 + size + size % 2
    return None


def outgrown_length(read: Callable[[int, int], bytes], size: int, *, piped: bool = False) -> int | None:
    """The bytes of samples in a WAV of `size` bytes, if they are more than its header can say."""
    if size < _LEAST_PLACEHOLDER or (head := read(0, 8))[:4] != b"RIFF":
        return None
    if (data := find_chunk(read, b"data", "little")) is None:
        return None
    (start, stated), riff_end = data, 8 + int.from_bytes(head[4:], "little")
    if piped and stated in (0, _WRAP - 1):  # FFmpeg reads these to the end
        return None
    wraps, trailer = divmod(size - start - stated, _WRAP)
    if wraps > 0 and trailer < _LONGEST_TRAILER and stated != _WRAP - 1 and (stated or riff_end > start):
        return stated + wraps * _WRAP
    if size - max(riff_end, start + stated) > _LONGEST_TRAILER or (is_placeholder(stated) and riff_end < size):
        return size - start
    return None


def as_rf64(source: Source) -> ByteSource | None:
    """Such a WAV with the header of an RF64 file, from which FFmpeg learns its length. None for any other."""
    content, size = source.content, source.size or 0
    if (length := outgrown_length(content.read, size)) is None:
        return None
    header = struct.pack("<4si4s4sIQQQI", b"RF64", -1, b"WAVE", b"ds64", 28, size + 28, length, 0, 0)
    added = len(header) - _RIFF_HEADER

    def read(offset: int, count: int) -> bytes:
        return header[offset : offset + count] if offset < len(header) else content.read(offset - added, count)

    return CallbackBytes(failures(source.name), read, size + added, True)
