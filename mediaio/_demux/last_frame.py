"""How long a video's last picture stays on screen, where its own packet does not say."""

from __future__ import annotations

import math
import re
from collections.abc import Callable

import numpy as np

from mediaio._demux.container_opening import header_bytes
from mediaio._demux.packet_columns import PacketColumns
from mediaio._demux.packet_reader import PacketReader
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.packets import sample_table

_AVI_CHUNK_HEADER = 8
_CLOCK_TIME = re.compile(r"(\d{1,6}):(\d\d):(\d\d(?:\.\d+)?)")
_ROUNDING_TICKS = 2


def time_on_screen(
    reader: PacketReader, stream: int, row: np.void | PacketColumns, latest: Callable[[], float]
) -> float:
    """The ticks that the last picture stays, or NaN. It appears at `latest()`; `row` is the stream's last packet."""
    if not math.isnan(end := _end_of_empty_packets(reader, stream, row)):
        return end - latest()
    if math.isnan(end := tagged_end(reader, stream)):
        return math.nan
    return length if (length := end - latest()) > row["duration"] + _ROUNDING_TICKS else math.nan


def tagged_end(reader: PacketReader, stream: int) -> float:
    """The tick at which a Matroska track's DURATION tag ends it, or NaN. Most blocks state no length of their own."""
    header = reader.headers[stream]
    if reader.kind != "matroska" or not (found := _CLOCK_TIME.fullmatch(header.metadata.get("DURATION", ""))):
        return math.nan
    end = round((3600 * int(found[1]) + 60 * int(found[2]) + float(found[3])) / header.time_base)
    # A tool that trims a file may copy its tags as they were.
    return end if end <= (reader.duration or 0) / header.time_base + _ROUNDING_TICKS else math.nan


def _end_of_empty_packets(reader: PacketReader, stream: int, row: np.void | PacketColumns) -> float:
    """An empty packet means that the picture stays. Demuxers that drop them still count them in the stream's length."""
    header = reader.headers[stream]
    if not row["size"] and row["pts"] != bits.NO_TIME and not row["traits"] & bits.DISCARD:
        return int(row["pts"] + row["duration"])
    if header.duration and (_lists_one_last(reader, stream) or (reader.kind, header.codec) == ("ogg", "theora")):
        return (header.start_time or 0) + header.duration
    if reader.kind == "avi" and row["dts"] != bits.NO_TIME and header.frame_count > row["dts"] + 1:
        size = (reader.source.size if reader.source.seekable else reader.container.position) or 0
        stated = 8 + int.from_bytes(header_bytes(reader.source, reader.container)[0](4, 4), "little")
        # The count is believed only of a whole file that has room for so many chunks.
        needed = row["position"] + row["size"] + _AVI_CHUNK_HEADER * (header.frame_count - row["dts"] - 1)
        return header.frame_count if max(stated, needed) <= size else math.nan
    return math.nan


def _lists_one_last(reader: PacketReader, stream: int) -> bool:
    """Whether an MP4's last sample is empty, and is not hidden by its edit list."""
    if not reader.is_mp4:
        return False
    _, sizes, _, _, hidden = sample_table(reader.container, stream)
    return len(sizes) > 0 and not (sizes[-1] or hidden[-1])
