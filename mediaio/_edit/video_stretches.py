"""Divides a span of an indexed video into stretches that can be copied, and those between them, which are encoded."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from mediaio._edit.h264_slices import HeaderPatch
from mediaio._index.frame_index import Index, reorder_depth
from mediaio._index.video_track import VideoTrack
from mediaio._sets import is_among
from mediaio._types import Bools, Ints
from mediaio_ext.core.errors import StaleIndex
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.packet_table import RunPackets


class VideoStretch(NamedTuple):
    """Consecutive frames. If it has `packets`, those are copied, less the pictures that lead the first."""

    frames: range
    packets: range | None = None
    patches: Mapping[int, Sequence[HeaderPatch]] = {}
    """New slice headers, by packet, for H.264 that begins at an open GOP."""


@dataclass(frozen=True, kw_only=True)
class Splicing:
    """What all the stretches of a track have in common."""

    time_base: Fraction
    reorder: int
    """By how many packets decoding may be ahead of display."""
    in_band: bool = False
    """The parameter sets change, so each keyframe is to carry its own."""
    encoders: int = 2
    """How many stretches are encoded at once."""
    one_decoder: bool = False
    """Each is decoded GOP after GOP, with frame threads."""


def checked_entries(track: VideoTrack, start: float, stop: float) -> dict[int, int]:
    """The entry points that a span decodes from, each with the traits that its headers show.

    An MP4's tables say nothing of parameter sets that change, so this may replace the track's index.
    """
    if track.index.method == "tables" and len(track.index.layout.entry_packets) == 1:
        track.keyframes()  # Some muxers flag nothing but the first.
    while True:
        index, span, codec = track.index, track.timeline.trim(start, stop), track.stream.codec.name
        if not span:
            return {}
        first, last = index.layout.entry_of(np.array([span.start, span.stop - 1])).tolist()
        entries = index.layout.entry_packets[max(first, not index.layout.clean_start) : last + 1].tolist()
        if codec not in bits.SYNTAXES:
            return dict.fromkeys(entries, 0)
        try:
            return {packet: _traits(track, index, packet) for packet in entries}
        except StaleIndex:
            track.rescan(index, strict=False)


def _traits(track: VideoTrack, index: Index, packet: int) -> int:
    batch, codec = RunPackets(track.table(index), packet).read(packet + 1), track.stream.codec.name
    length_size = bits.read_framing(codec, index.sections[index.section_of(packet)].extradata)[0]
    return int(bits.describe(batch, codec, length_size)["traits"][0])


def divide(index: Index, span: range, entries: list[int], *, hides_pictures: bool) -> list[VideoStretch]:
    """Copies begin at some of `entries`. With `hides_pictures`, a packet that is no frame is one that an edit hides."""
    layout, stretches, done = index.layout, [], span.start
    unfit = np.zeros(len(layout.leading), bool)
    if hides_pictures:
        unfit[:], unfit[layout.second_fields] = layout.frame_of < 0, False
    unfit[index.corrupt[index.corrupt < len(unfit)]] = True
    limit = min(int(layout.packet_of[span.start : span.stop].max()) + 2, len(unfit))
    for entry in entries:
        if (first := int(layout.frame_of[entry])) >= done and (copy := _longest_copy(index, entry, limit, span, unfit)):
            stretches += [VideoStretch(range(done, first)), copy]
            done = copy.frames.stop
    stretches.append(VideoStretch(range(done, span.stop)))
    return [part for stretch in stretches if stretch.frames for part in _by_section(index, stretch)]


def _longest_copy(index: Index, entry: int, limit: int, span: range, unfit: Bools) -> VideoStretch | None:
    """It ends where the packets so far are consecutive frames of the span."""
    layout, kept = index.layout, kept_packets(index, range(entry, limit))
    kept = kept[: np.append(unfit[kept], True).argmax()]
    frames, first = layout.frame_of[kept], int(layout.frame_of[entry])
    latest = np.maximum.accumulate(frames)
    whole = (latest == first + (frames >= 0).cumsum() - 1) & (latest < span.stop)
    is_field = is_among(kept, layout.second_fields)
    ends = np.flatnonzero(whole & ((frames >= 0) | is_field) & ~is_among(kept + 1, layout.second_fields))
    if not len(ends):
        return None
    return VideoStretch(range(first, int(latest[ends[-1]]) + 1), range(entry, int(kept[ends[-1]]) + 1))


def kept_packets(index: Index, packets: range) -> Ints:
    """Those of a copy."""
    layout, numbers = index.layout, np.arange(packets.start, packets.stop)
    following = layout.entry_packets[layout.entry_packets.searchsorted(packets.start, "right") :][:1]
    leading = layout.leading[numbers] & (numbers < following.min(initial=packets.stop))
    leading[1:] |= leading[:-1] & is_among(numbers[1:], layout.second_fields)
    return np.asarray(numbers[~leading])


def _by_section(index: Index, stretch: VideoStretch) -> list[VideoStretch]:
    """An encoder takes one size and format."""
    if stretch.packets is not None or len(index.sections) == 1:
        return [stretch]
    frames = np.arange(stretch.frames.start, stretch.frames.stop)
    changes = frames[1:][np.diff(index.section_of(index.layout.packet_of[frames])) != 0].tolist()
    return [
        VideoStretch(range(*edges))
        for edges in zip([frames[0].item(), *changes], [*changes, stretch.frames.stop], strict=True)
    ]


def display_times(index: Index, stretch: VideoStretch, ticks: Ints) -> tuple[Ints, Ints]:
    """A copy's packets, and when each is shown, given those times of its frames.

    A packet that is no frame, such as a second field, follows the one before it by a tick.
    """
    assert stretch.packets is not None
    kept = kept_packets(index, stretch.packets)
    frames, places = index.layout.frame_of[kept], np.arange(len(kept))
    anchors = np.maximum.accumulate(np.where(frames >= 0, places, 0))
    return kept, ticks[frames[anchors] - stretch.frames.start] + places - anchors


def reorder_of(index: Index, stretch: VideoStretch) -> int:
    """In packets."""
    if stretch.packets is None:
        return 0
    times = display_times(index, stretch, np.arange(len(stretch.frames)) * len(stretch.packets))[1]
    return reorder_depth(times.argsort(kind="stable"), every_packet=True)
