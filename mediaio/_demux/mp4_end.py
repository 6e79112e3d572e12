"""How long the last frame of an MP4 with B-frames lasts, which its packets do not say.

Their lengths are steps between decode times, so the last frame's is another frame's, and libavformat may hand out none.
Only the length of the whole track tells. `Mp4Track` applies the same rule to the files whose tables it reads.
"""

from __future__ import annotations

import struct
from itertools import islice

from mediaio._demux import mp4_boxes
from mediaio._demux.container_opening import header_bytes
from mediaio._demux.mp4_boxes import Read, Span
from mediaio._demux.packet_reader import PacketReader


def last_frame_length(reader: PacketReader, stream: int, frames: int, span: float, dts: tuple[int, int]) -> float:
    """In ticks, or 0 if the file does not say. The reader must have come to the end of a whole file.

    `span` is from the first of its `frames` to the last, and `dts` are the first and the last packet's decode times.
    """
    if not reader.is_mp4 or reader.was_cut:
        return 0
    header = reader.container.streams()[stream]  # A fragmented file's duration grows as it is read.
    if frames < header.frame_count:  # An edit list hides some.
        return 0
    if frames == header.frame_count and (edited := _edited_length(reader, header.id % (1 << 32))) > span:
        return edited - span
    # That duration is where the decode times end. If they began far ahead of the frames, it is too much.
    duration = header.duration or 0
    length = duration - (max(dts[0], 0) if frames > header.frame_count else 0)
    return length - span if length - span > 0 and dts[1] - dts[0] <= span else 0


def _edited_length(reader: PacketReader, track_id: int) -> int:
    """The ticks that both a track's media header and its one edit say it lasts; 0 if it has no such edit."""
    read, size = header_bytes(reader.source, reader.container)
    for movie in islice(mp4_boxes.boxes_at(read, (0, size), b"moov"), 1):
        for track in mp4_boxes.boxes_at(read, movie, b"trak"):
            if _after_dates(read, track, b"tkhd")[0] == track_id:
                movie_scale, _ = _after_dates(read, movie, b"mvhd")
                scale, duration = _after_dates(read, track, b"mdia", b"mdhd")
                edits = _edit_lengths(read, track)
                if len(edits) == 1 and movie_scale:
                    return min(duration, (edits[0] * scale + movie_scale // 2) // movie_scale)
    return 0


def _content(read: Read, parent: Span, size: int, *path: bytes) -> bytes:
    found = (read(start, max(min(end - start, size), 0)) for start, end in mp4_boxes.boxes_at(read, parent, *path))
    return next(found, b"").ljust(size, b"\0")


def _after_dates(read: Read, parent: Span, *path: bytes) -> tuple[int, int]:
    """The two fields that follow a header's dates: a time scale and a duration, or first a track's id."""
    box = _content(read, parent, 32, *path)
    return struct.unpack_from(">IQ", box, 20) if box[0] == 1 else struct.unpack_from(">II", box, 12)


def _edit_lengths(read: Read, track: Span) -> list[int]:
    """Those of the first three edits, but for empty ones, in the movie's time scale."""
    box = _content(read, track, 68, b"edts", b"elst")
    entry = struct.Struct(">Qq4x" if box[0] == 1 else ">Ii4x")
    edits = (entry.unpack_from(box, 8 + i * entry.size) for i in range(min(int.from_bytes(box[4:8]), 3)))
    return [length for length, start in edits if start >= 0]
