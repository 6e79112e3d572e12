"""The index of a Matroska or WebM file from its block headers, which spares a scan the reading of the pictures."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from mediaio._demux import matroska_elements
from mediaio._demux.container_opening import header_bytes
from mediaio._demux.matroska_elements import MatroskaEntry
from mediaio._demux.packet_columns import PacketColumns
from mediaio._demux.packet_inspector import Inspector, Rows, has
from mediaio._demux.stream_packets import PacketMap, StreamPackets
from mediaio._errors import SourceError
from mediaio._index.display_order import display_order, is_regular
from mediaio._index.frame_clock import Timing
from mediaio._index.frame_index import Index
from mediaio._index.packet_scan import Horizon, Scan
from mediaio._io.local_sources import open_path
from mediaio._io.source import SOURCE_OPTIONS, Source
from mediaio._runtime import machine, scheduler
from mediaio._types import Ints
from mediaio_ext.core.scheduler import RunQueue
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.matroska_track import BLOCK_ROW, MatroskaTrack, WalkingJob
from mediaio_ext.demux.packets import Packets
from mediaio_ext.io.bytestream import ByteSource

_CODECS = {"h264", "hevc", "vp8", "vp9", "av1", "mjpeg"}
_BATCH = 4096
_SMALLEST_PART = 16 << 20
_CHECKED_PACKETS = 4


def index_from_blocks(stream: StreamPackets, until: float = math.inf) -> Index | None:
    """None if the file needs a scan. With `until`, in seconds, the index may end soon after that time."""
    if (found := _find_track(stream)) is None:
        return None
    (new_track, usual_length), timing = found, Timing.of(stream.reader, stream.stream)
    source = stream.source
    parts = 1 if source.remote or until < math.inf else min((source.size or 0) // _SMALLEST_PART, machine.cores())
    walked = _walk_in_parts(new_track(), source, parts) if parts > 1 else None
    track, batches = walked or (track := new_track(), _batches(track, Horizon.after(timing, until)))
    rows = PacketColumns.gather(batches, BLOCK_ROW)
    if track.declined or not len(rows):
        return None
    rows.fields["dts"] = np.broadcast_to(np.int64(bits.NO_TIME), len(rows))
    inspector = Inspector(stream.codec, stream.name)
    if not _begins_alike(stream, inspector, rows) or (pictures := _pictures(stream.codec.name, rows)) is None:
        return None
    if (unstated := rows["duration"] == 0).any():
        rows["duration"][unstated] = usual_length or _guessed_length(stream, rows)
    packets = PacketMap(rows["position"], rows["size"], rows["pts"], None, contiguous=True)
    scan = Scan(stream, timing, rows, packets, inspector.sections, at_end=track.ended, truncated=track.truncated)
    return scan.index_of(pictures, "blocks")


def walkable_track(stream: StreamPackets) -> tuple[MatroskaEntry, list[int]] | None:
    """A stream's entry, and the numbers of all the file's tracks, if its packets are the file's own bytes."""
    source, reader, kind = stream.source, stream.reader, stream.header.media_type
    if reader.kind != "matroska" or source.size is None or not SOURCE_OPTIONS.issuperset(source.opening.options or ()):
        return None
    tracks = list(matroska_elements.tracks(*header_bytes(source, reader.container)))
    streams = [header.index for header in reader.headers if header.media_type == kind and not header.attached_picture]
    alike = (track for track in tracks if (track.is_video if kind == "video" else track.is_audio))
    own, numbers = dict(zip(streams, alike, strict=False)).get(stream.stream), [track.number for track in tracks]
    if own is None or not own.is_plain or max(numbers) >= 64 or len(set(numbers)) < len(numbers):
        return None
    return own, numbers


def _find_track(stream: StreamPackets) -> tuple[Callable[[], MatroskaTrack], int] | None:
    """What makes its track, and the ticks that its frames last by default."""
    if stream.codec.name not in _CODECS or (found := walkable_track(stream)) is None:
        return None
    (own, numbers), source = found, stream.source
    length = min(math.floor(own.frame_nanoseconds / stream.header.time_base / 10**9), 1 << 60)
    return partial(MatroskaTrack, source.content, source.remote, stream.codec, own.number, numbers), length


def _batches(track: MatroskaTrack, horizon: Horizon) -> Iterator[Rows]:
    while not (track.ended or horizon.is_passed):
        yield (rows := track.read(_BATCH if horizon.ticks == math.inf else _BATCH // 16))
        horizon.add(rows)


def _walk_in_parts(track: MatroskaTrack, source: Source, count: int) -> tuple[MatroskaTrack, Iterator[Rows]] | None:
    """Each block costs a system call, so several threads share them. Returns the part that ends the walk, and all rows.

    A part begins at bytes that only look like a cluster. So it is None unless each ends where the next begins.
    """
    parts, batches = [track], deque([track.read(1)])
    for number in range(1, 1 if track.ended else count):
        parts.append(parts[-1].split((source.size or 0) * number // count, _own_bytes(source)))
    RunQueue(scheduler.files()).add([job := WalkingJob(parts)], summon=True)
    try:
        job.drive()
    finally:
        job.cancel(wait=True)
    batches.append(track.read(0))
    shift = 0
    for part in parts[1:]:
        if not track.next_position:
            break
        rows = part.read(0)
        if track.drifted or not len(rows) or rows["position"][0] != track.next_position:
            return None
        # Order counts run on across an open GOP's keyframe, up to the next restart.
        shift, restarts = shift + track.next_order - int(rows["order"][0]), has(rows, bits.RESTART).nonzero()[0]
        rows["order"][: restarts[0] if len(restarts) else None] += np.int32(shift)
        track, shift = part, 0 if len(restarts) else shift
        batches.append(rows)
    return (track, (batches.popleft() for _ in range(len(batches)))) if track.ended else None


def _own_bytes(source: Source) -> ByteSource:
    """Threads that read through one descriptor contend for its count of references, which costs a third more."""
    with suppress(SourceError):
        if source.path is not None and (again := open_path(source.path, None)).stamp() == source.stamp():
            return again.content
    return source.content


def _begins_alike(stream: StreamPackets, inspector: Inspector, rows: PacketColumns) -> bool:
    """Whether libavformat's first packets are those blocks. They also give the inspector the stream's format."""
    stream.reader.rewind()
    stream.read_on(batch := Packets(min(len(rows), _CHECKED_PACKETS)), 1 << 20)
    theirs, ours = inspector.inspect(batch), rows[: len(batch)]
    return (
        [section.first_packet for section in inspector.sections] == [0]
        and all(np.array_equal(theirs[field], ours[field]) for field in ("pts", "size"))
        and np.array_equal(theirs["traits"] & ~np.uint32(bits.KEY), ours["traits"])
        and batch.data(0) == stream.source.content.read(int(ours["position"][0]), int(ours["size"][0]))
    )


def _pictures(codec: str, rows: PacketColumns) -> Ints | None:
    """Their packets in display order. The walk reads less of a slice than a decoder does, so the times must agree."""
    pictures = display_order(codec, rows, ~has(rows, bits.HIDDEN)) if is_regular(codec, rows) else None
    # Only a decoder knows whether it can show what leads the first keyframe.
    if pictures is None or not len(pictures) or pictures[0]:
        return None
    times, reordered = rows["pts"][pictures], (pictures[1:] < pictures[:-1]).any()
    if (times[1:] < times[:-1]).any() or (not reordered and has(rows, bits.BIDIRECTIONAL).any()):
        return None
    return pictures


def _guessed_length(stream: StreamPackets, rows: PacketColumns) -> int:
    """What libavformat makes up for a frame's length. It has done that in full only once it has probed."""
    batch = Packets(1)
    if stream.seek(int(rows["pts"][0])):
        stream.read_on(batch, 1)
    return int(bits.describe(batch, "", 0)["duration"].sum())
