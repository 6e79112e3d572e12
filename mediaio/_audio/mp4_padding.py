"""Where an MP4 says that its sound ends, which is how it declares padding."""

from __future__ import annotations

import contextlib

import numpy as np

from mediaio._demux.mp4_boxes import Read, Span, boxes
from mediaio._demux.packet_reader import PacketReader
from mediaio._errors import NotSeekableError
from mediaio._io.forward_only import HEAD_SIZE
from mediaio_ext.demux.stream_header import StreamHeader

_LONGEST_TABLE = 64 << 20


def stated_end(reader: PacketReader, header: StreamHeader) -> int | None:
    """In ticks, by libavformat's duration: the least of the edit list's, the packets' and the media header's."""
    states = reader.is_mp4 and header.frame_count and header.codec != "alac" and header.duration
    return (header.start_time or 0) + (header.duration or 0) if states else None


def packets_end(reader: PacketReader, header: StreamHeader) -> int | None:
    """In ticks, by the packets' own durations. None for a track with an edit list, which has the last word.

    Some recorders' media headers count the samples, while their packets' times also count gaps. That is no padding.
    """
    read = reader.source.content.read
    with contextlib.suppress(NotSeekableError):
        movie = _child(read, (0, reader.source.size or HEAD_SIZE), b"moov")
        tracks = [span for kind, span in boxes(read, movie) if kind == b"trak"]
        track = next((span for span in tracks if _track_id(read, span) == header.id % (1 << 32)), (0, 0))
        start, stop = _child(read, track, b"mdia", b"minf", b"stbl", b"stts")
        if _child(read, track, b"edts", b"elst") == (0, 0) and 8 < stop - start < _LONGEST_TABLE:
            table = read(start + 4, stop - start - 4)
            count = min(int.from_bytes(table[:4]), (len(table) - 4) // 8)
            runs = np.frombuffer(table[4:], ">u4", 2 * max(count, 0)).astype(np.float64)
            return (header.start_time or 0) + int(runs[::2] @ runs[1::2])
    return None


def _child(read: Read, span: Span, *path: bytes) -> Span:
    for name in path:
        span = next((content for kind, content in boxes(read, span) if kind == name), (0, 0))
    return span


def _track_id(read: Read, track: Span) -> int:
    fields = read(_child(read, track, b"tkhd")[0], 24)
    return int.from_bytes(fields[20:24] if fields[:1] == b"\1" else fields[12:16])
