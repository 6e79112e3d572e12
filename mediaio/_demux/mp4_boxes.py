"""The parts of an MP4 or MOV track's tables that libavformat reads and then keeps to itself."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mediaio._types import Ints

Read = Callable[[int, int], bytes]
Span = tuple[int, int]
_MOST_BOXES = 4096
_WINDOW = 16 << 10
# The boxes that lead to a count of samples, and how deep they may lie.
_PARENTS, _DEEPEST = {b"moov", b"trak", b"mdia", b"minf", b"stbl", b"moof", b"traf"}, 10


class UnusualLayout(Exception):
    """The tables are damaged, or of a kind that is safer to scan."""


@dataclass(frozen=True)
class TrackTables:
    samples: int
    first_position: int
    last_length: int
    composition_offsets: Ints | None  # display time less decode time, for each sample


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


def _children(read: Read, span: Span) -> dict[bytes, Span]:
    found: dict[bytes, Span] = {}
    for count, (kind, content) in enumerate(boxes(read, span)):
        if content[1] > span[1] or count > _MOST_BOXES:
            raise UnusualLayout
        found.setdefault(kind, content)
    return found


def _number(read: Read, span: Span, offset: int, size: int = 4) -> int:
    if offset < 0 or span[0] + offset + size > span[1]:
        raise UnusualLayout
    return int.from_bytes(read(span[0] + offset, size), "big")


def _windowed(read: Read) -> Read:
    """Walking the boxes takes dozens of reads of a few bytes, most of them close to the last."""
    start, window = 0, b""

    def read_near(at: int, size: int) -> bytes:
        nonlocal start, window
        if not start <= at <= start + len(window) - size:
            start, window = at, read(at, max(size, _WINDOW))
        return window[at - start : at - start + size]

    return read_near


def read_tables(read: Read, size: int, track_id: int, packets: int) -> TrackTables:
    """The tables of a track that plays one stretch of its samples. Offsets are given for the first `packets`."""
    read = _windowed(read)
    try:
        movie = next(content for kind, content in boxes(read, (0, size)) if kind == b"moov")
        parts = list(boxes(read, movie))
        if movie[1] > size or any(kind == b"mvex" for kind, _ in parts):
            raise UnusualLayout
        tracks = (_children(read, content) for kind, content in parts if kind == b"trak")
        track = next(track for track in tracks if _track_id(read, track[b"tkhd"]) == track_id)
        if b"edts" in track and _played_stretches(read, _children(read, track[b"edts"])[b"elst"]) > 1:
            raise UnusualLayout
        table = _children(read, _children(read, _children(read, track[b"mdia"])[b"minf"])[b"stbl"])
        if _number(read, table[b"stsd"], 4) != 1:
            raise UnusualLayout
        return TrackTables(
            samples=_number(read, table[b"stsz"], 8),
            first_position=_number(read, table[b"stco"], 8)
            if b"stco" in table
            else _number(read, table[b"co64"], 8, 8),
            last_length=_number(read, table[b"stts"], 8 * _number(read, table[b"stts"], 4) + 4),
            composition_offsets=_offsets(read, table[b"ctts"], packets) if b"ctts" in table else None,
        )
    except (KeyError, StopIteration):
        raise UnusualLayout from None


def phantom_samples(read: Read, size: int, *, fragments: bool) -> int:
    """How many more samples the tables list than they, or else the file, have bytes for.

    libavformat gives each its place in memory before it looks for any, so one wrong count can take gigabytes.
    """
    read, phantoms, room = _windowed(read), 0, size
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


def _track_id(read: Read, header: Span) -> int:
    return _number(read, header, 20 if _number(read, header, 0, 1) else 12)


def _played_stretches(read: Read, edits: Span) -> int:
    width = 8 if _number(read, edits, 0, 1) else 4
    count = _number(read, edits, 4)
    if count > 2:
        return count
    empty = (1 << 8 * width) - 1
    return sum(_number(read, edits, 8 + i * (2 * width + 4) + width, width) != empty for i in range(count))


def _offsets(read: Read, span: Span, packets: int) -> Ints:
    size = 8 * _number(read, span, 4)
    if span[0] + 8 + size > span[1] or len(data := read(span[0] + 8, size)) != size:
        raise UnusualLayout
    counts, offsets = np.frombuffer(data, ">i4").reshape(-1, 2).T.astype(np.int64, order="C")
    if not size or counts.min() < 0 or counts.sum() < packets:
        raise UnusualLayout
    if counts.sum() > packets:
        counts = np.diff(np.minimum(np.cumsum(counts), packets), prepend=0)
    return offsets.repeat(counts)
