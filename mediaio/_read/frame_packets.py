"""What the packets tell of each frame, without decoding."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mediaio._index.frame_index import Index
from mediaio._index.video_track import VideoTrack
from mediaio._io.ffmpeg_errors import translated
from mediaio_ext.core.errors import StaleIndex
from mediaio_ext.demux.bitstream import OrderParser
from mediaio_ext.demux.packet_table import RunPackets
from mediaio_ext.demux.picture_types import picture_types

_FIELDS = [("pts", "f8"), ("size", "i8"), ("keyframe", "?"), ("type", "U1")]
# FFmpeg's parsers for these tell the kind of picture.
_PARSED = {"h264", "hevc", "av1", "vp9", "mpeg1video", "mpeg2video", "mpeg4", "vc1", "rv30", "rv40"}
# Switching pictures (i, p), MPEG-4's global motion (S) and VC-1's intra-coded B-frames (b) count as their plain kind.
_PLAIN = bytes.maketrans(b"ipSb", b"IPPB")


def frame_packets(track: VideoTrack) -> NDArray[Any]:
    """A read-only row for each frame."""
    while True:
        keyframes, index = track.keyframes(), track.index
        try:
            with translated(track.name):
                stated = _stated_types(track, index)
            break
        except StaleIndex:
            track.rescan(index)
    codec, packets, seconds = track.stream.codec, index.layout.packet_of, index.layout.second_fields
    sizes = index.packets.sizes.copy()
    sizes[seconds - 1] += sizes[seconds]
    rows = np.zeros(len(index), _FIELDS)
    rows["pts"], rows["size"], rows["keyframe"][keyframes] = index.timestamps, sizes[packets], True
    types = stated[packets]
    overtakes = packets > np.minimum.accumulate(packets[::-1])[::-1]
    inferred = np.where(rows["keyframe"] | codec.intra_only, b"I", np.where(overtakes, b"B", b"P"))
    # A packed B-frame is decoded from a placeholder, whose header says P.
    rows["type"] = np.where((types == b"?") | (overtakes & (codec.name == "mpeg4")), inferred, types)
    rows.flags.writeable = False
    return rows


def _stated_types(track: VideoTrack, index: Index) -> NDArray[np.bytes_]:
    """For each packet, the letter that its headers give, or "?"."""
    codec, count, start = track.stream.codec, len(index.layout.leading), int(index.layout.entry_packets[0])
    letters = bytearray(b"?" * count)
    edges = [start, *(max(section.first_packet, start) for section in index.sections[1:]), count]
    for section, first, stop in zip(index.sections, edges, edges[1:], strict=False):
        if codec.name in _PARSED and first < min(stop, count):
            parser, run = OrderParser(codec.with_extradata(section.extradata)), RunPackets(track.table(index), first)
            while (at := run.next) < min(stop, count):
                found = picture_types(parser, run.read(stop))
                letters[at : at + len(found)] = found
    return np.frombuffer(letters.translate(_PLAIN), "S1")
