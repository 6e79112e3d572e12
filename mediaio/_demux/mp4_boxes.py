"""Walks the boxes of an MP4 or MOV file, for what libavformat does not look for or does not tell."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from itertools import islice

Read = Callable[[int, int], bytes]
Span = tuple[int, int]
_WINDOW = 16 << 10
# The boxes that lead to a count of samples, and how deep they may lie.
_PARENTS, _DEEPEST = {b"moov", b"trak", b"mdia", b"minf", b"stbl", b"moof", b"traf"}, 10
# A search gives up on a box that has more children than this.
_MOST_CHILDREN = 256


def boxes(read: Read, span: Span) -> Iterator[tuple[bytes, Span]]:
    """The type and content of each box in a span. The last one may claim to end beyond it."""
    at, end = span
    while at + 8 <= end and len(head := read(at, 16)) >= 8:
        size, kind = struct.unpack_from(">I4s", head)
        start = at + 8
        if size == 1 and len(head) == 16:
            size, start = struct.unpack_from(">Q", head, 8)[0], at + 16
        size = size or end - at
        if size < start - at:
            return
        yield kind, (start, at + size)
        at += size


def boxes_at(read: Read, span: Span, *path: bytes) -> Iterator[Span]:
    """The content of each box at a path of types within a span."""
    for kind, (start, end) in islice(boxes(read, span), _MOST_CHILDREN):
        if kind == path[0]:
            content = start, min(end, span[1])
            yield from boxes_at(read, content, *path[1:]) if path[1:] else [content]


def sample_entries(read: Read, size: int) -> Iterator[tuple[int, bytes, Span]]:
    """Each sample entry of each track: the track's id, and the entry's type and content."""
    for movie in islice(boxes_at(read, (0, size), b"moov"), 1):
        for track in boxes_at(read, movie, b"trak"):
            header = next((read(start, 24) for start, _ in boxes_at(read, track, b"tkhd")), b"")
            track_id = int.from_bytes(header[20:24] if header[:1] == b"\1" else header[12:16])
            for start, end in islice(boxes_at(read, track, b"mdia", b"minf", b"stbl", b"stsd"), 1):
                for kind, content in islice(boxes(read, (start + 8, end)), _MOST_CHILDREN):
                    yield track_id, kind, (content[0], min(content[1], end))


def is_fragmented(read: Read, size: int) -> bool:
    return any(boxes_at(read, (0, size), b"moov", b"mvex"))


def windowed(read: Read) -> Read:
    """Walking the boxes takes dozens of reads of a few bytes, most of them close to the last."""
    start, window = 0, b""

    def read_near(at: int, size: int) -> bytes:
        nonlocal start, window
        if not start <= at <= start + len(window) - size:
            start, window = at, read(at, max(size, _WINDOW))
        return window[at - start : at - start + size]

    return read_near


def phantom_samples(read: Read, size: int, *, fragments: bool) -> int:
    """How many more samples the tables list than they, or else the file, have bytes for.

    libavformat gives each its place in memory before it looks for any, so one wrong count can take gigabytes.
    """
    read, phantoms, room = windowed(read), 0, size
    for kind, content in boxes(read, (0, size)):
        for count, table_bytes in _sample_counts(read, kind, (content[0], min(content[1], size)), 0):
            phantoms += max(count - (room if table_bytes is None else table_bytes), 0)
            room = max(room - count, 0) if table_bytes is None else room
        if kind == b"moov" and not fragments:
            break
    return phantoms


def _sample_counts(read: Read, kind: bytes, span: Span, depth: int) -> Iterator[tuple[int, int | None]]:
    """Each count of samples in a box, with the length of its table; None if samples take no room there."""
    if kind == b"trun":
        flags, count = struct.unpack(">II", read(span[0], 8).ljust(8, b"\0"))
        yield count, span[1] - span[0] if flags & 0xF00 else None
    elif kind in _PARENTS and depth < _DEEPEST:
        is_pcm = False
        for child, (start, end) in boxes(read, span):
            if child == b"stts":  # one entry, and a tick for each sample: those are indexed by the chunk
                is_pcm = (entry := read(start + 4, 12))[:4] == entry[8:] == b"\0\0\0\1"
            elif child == b"stsz":
                same_size, count = struct.unpack(">II", read(start + 4, 8).ljust(8, b"\0"))
                yield 0 if is_pcm and same_size else count, None if same_size else min(end, span[1]) - start
            elif child in _PARENTS or child == b"trun":
                yield from _sample_counts(read, child, (start, min(end, span[1])), depth + 1)
