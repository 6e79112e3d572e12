"""The cheapest index: an MP4's sample tables, trusted only as far as the packets that get read agree with them."""

from __future__ import annotations

import functools
import math
from fractions import Fraction

import numpy as np

from mediaio._demux.mp4_packets import Mp4Packets
from mediaio._demux.packet_inspector import Section, has
from mediaio._demux.picture_format import PictureFormat, read_format
from mediaio._demux.stream_packets import PacketMap, StreamPackets
from mediaio._index.frame_clock import USUAL_RATE, FrameClock, Timing, frame_times
from mediaio._index.frame_index import Index, Layout
from mediaio._types import Ints
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.mp4_track import Mp4Track
from mediaio_ext.demux.packets import Packets

# In these, a sample is one frame unless its headers say otherwise.
_CODECS = {"h264", "hevc", "av1", "vp9", "mpeg4", "mpeg2video"}
_CHECKED_PACKETS = 4


def index_from_tables(stream: StreamPackets, *, fragments: bool = True) -> Index | None:
    """None if the file needs a scan; or, without `fragments`, if its tables are spread all over it."""
    if isinstance(stream, Mp4Packets):
        track, timing = stream.track, _timing(*stream.track.clock)
    elif (found := _find_track(stream, fragments)) is not None:
        track, timing = found, Timing.of(stream.reader, stream.stream)
    else:
        return None
    if (picture := _picture_format(track, stream.name)) is None:
        return None
    positions, sizes, times, lengths, fields = track.arrays()
    if track.fragmented and not _align(stream, positions, times):
        return None
    layout, sections = Layout(*fields), (Section(0, picture, *track.section),)
    timestamps, end = frame_times(FrameClock(timing, math.inf), layout, times, lengths)
    packets = PacketMap(positions, sizes, times, None, contiguous=True)
    return Index("tables", packets, layout, sections, timestamps, end, track.reorder, track.truncated)


@functools.lru_cache(16)
def _timing(time_scale: int, origin: float | None, step: float) -> Timing:
    return Timing(Fraction(1, time_scale), origin, step or float(time_scale / USUAL_RATE))


def _find_track(stream: StreamPackets, fragments: bool) -> Mp4Track | None:
    """The tables of a stream that libavformat has opened, if they say what it would."""
    codec, source, header = stream.codec, stream.source, stream.header
    # FFmpeg lists FFV1 as having only keyframes, which it need not.
    one_to_one = codec.name in _CODECS or (codec.intra_only and codec.name != "ffv1")
    if not (stream.reader.is_mp4 and one_to_one) or any("editlist" in key for key in source.opening.options or ()):
        return None
    if stream.reader.is_fragmented and not fragments:
        return None
    track = Mp4Track(source.content, source.remote, codec, header.id % (1 << 32))
    # A HEIF file's pictures are streams too, and numbered apart from its tracks.
    return track if track.examine() and (track.fragmented or track.samples == header.frame_count) else None


def _align(stream: StreamPackets, positions: Ints, times: Ints) -> bool:
    """Move fragments' times to libavformat's clock, on which the other streams start. False if its packets differ."""
    stream.reader.rewind()
    stream.read_on(batch := Packets(min(len(times), _CHECKED_PACKETS)), 1 << 20)
    rows = bits.describe(batch, "", 0)
    if not len(rows) or (has(rows, bits.DISCARD) | (rows["pts"] == bits.NO_TIME)).any():
        return False
    times += rows["pts"][0] - times[0]
    return np.array_equal(rows["position"], positions[: len(rows)]) and np.array_equal(rows["pts"], times[: len(rows)])


def _picture_format(track: Mp4Track, name: str) -> PictureFormat | None:
    if (fields := track.format) is not None:
        return PictureFormat(*fields)
    entry, preamble = track.first_packet, track.section[1]
    if preamble:
        entry.prepend(0, preamble)
    found = read_format(track.codec, entry, name, oriented=track.oriented)
    return None if found is None or (found.reorder and not track.has_offsets) else found
