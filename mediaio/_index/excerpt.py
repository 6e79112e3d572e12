"""The index of one request to a video that is not scanned: the stretches that it needs, end to end."""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mediaio._demux.held_packets import HeldPackets
from mediaio._demux.stream_packets import PacketMap, StreamPackets
from mediaio._index.clock_restarts import cues_rise
from mediaio._index.frame_clock import MOST_UNSETTLED
from mediaio._index.frame_index import Index, Layout
from mediaio._index.stretches import Stretch, StretchReader, WantedTimes
from mediaio._index.timeline import Timeline, bounds
from mediaio._index.video_track import VideoTrack
from mediaio._io.ffmpeg_errors import translated

# Beyond this, packets are fetched a second time for the decoder.
_HELD_BYTES = 64 << 20
_Part = tuple[Stretch, range]


class Excerpt:
    """Its frames are numbered among themselves. Around each time that it has been given, it is the whole video."""

    def __init__(self, reader: StretchReader) -> None:
        self._reader, self._room = reader, _HELD_BYTES
        self._stretches = [reader.head, *filter(None, [reader.tail])]
        self._track: VideoTrack | None = None

    def include(self, times: ArrayLike, *, around: float = 0, length: float = 0, frames: int = 0) -> None:
        """From so many seconds `around` each time until `length` after that, and so many `frames` more."""
        points = np.sort(np.asarray(times, np.float64), axis=None)
        if len(points := points[~np.isnan(points)]):
            edges = np.flatnonzero(points[1:] > points[:-1] + length + 2 * around + self._reader.gop)
            lows, highs = points[np.append(0, edges + 1)] - around, points[np.append(edges, -1)] + length + around
            self._read(
                [WantedTimes(low, high, 0, frames) for low, high in zip(lows.tolist(), highs.tolist(), strict=True)]
            )

    def include_span(self, start: float | None, stop: float | None) -> None:
        low, high = bounds(start, stop)
        self._read([WantedTimes(low, max(low, high))])

    def include_ends(self, start: float | None, stop: float | None, last_frames: int = 0) -> None:
        """Where a span begins and ends."""
        low, high = bounds(start, stop)
        self._read(sorted([WantedTimes(low, low), WantedTimes(high, high, last_frames)]))

    def _read(self, spans: list[WantedTimes]) -> None:
        reader, stream = self._reader, self._reader.stream
        spans = [span for span in reversed(spans) if not self._has(span)]
        with stream.lock.get(), translated(stream.name), closing(reader.expect(spans[::-1])):
            while spans:
                if self._has(span := spans.pop()):
                    continue
                # Reading on costs less than seeking back to the same keyframe.
                while spans and (spans[-1].low < span.high + reader.gop or not reader.seeks):
                    span = WantedTimes(span.low, *map(max, span[1:], spans.pop()[1:]))  # type: ignore[arg-type]
                self._stretches.append(stretch := reader.read(span, self._room))
                self._room, self._track = self._room - stretch.held_bytes, None

    def _has(self, span: WantedTimes) -> bool:
        return any(each.covers(span) for each in reversed(self._stretches))

    @property
    def track(self) -> VideoTrack:
        if self._track is None:
            parts = _without_overlaps(self._stretches)
            offsets = np.cumsum([0, *(len(stretch.index.layout.leading) for stretch, _ in parts[:-1])]).tolist()
            held = [
                (at + first, batch)
                for (part, _), at in zip(parts, offsets, strict=True)
                for first, batch in part.batches
            ]
            self._track = VideoTrack(HeldPackets(self._reader.stream, held), _joined(parts, offsets))
        return self._track

    @property
    def timeline(self) -> Timeline:
        return self.track.timeline


def index_of_span(stream: StreamPackets, start: float, stop: float, before: int) -> Index | None:
    """For an edit: the index of the video's first frames and of a span, with so many frames `before` its keyframe.

    None if the container's cues don't vouch for its times, or the two would meet.
    """
    with translated(stream.name):
        head = (reader := StretchReader(stream)).head
        first = head.index.packets
        if not (cues_rise(stream, int(first.times[0]), int(first.positions[0])) and reader.seeks):
            return None
        times = (near := reader.read(WantedTimes(start, start), 0)).index.timestamps
        frame = np.array(max(int(times.searchsorted(start, "right")) - 1, 0))
        keyframe = float(times[near.index.layout.entry_frames[near.index.layout.entry_of(frame)]])
        stretch = reader.read(WantedTimes(keyframe, stop, before, MOST_UNSETTLED), 0)
    if stretch.index.timestamps[0] <= head.times[-1]:
        return None
    return _joined([(head, head.frames), (stretch, stretch.frames)], [0, len(head.index.layout.leading)])


def _without_overlaps(stretches: list[Stretch]) -> list[_Part]:
    parts: list[_Part] = []
    last = -math.inf
    for stretch in sorted(stretches, key=lambda each: (each.times[0], -len(each.frames), not each.batches)):
        if frames := stretch.frames[int(stretch.times.searchsorted(last + 1e-7)) :]:
            parts.append((stretch, frames))
            last = float(stretch.times[-1])
    return parts


def _end_to_end(arrays: Iterable[Any], offsets: Iterable[int]) -> Any:
    return np.concatenate([array + offset for array, offset in zip(arrays, offsets, strict=True)])


def _joined(parts: list[_Part], offsets: list[int]) -> Index:
    """Each stretch has sections of its own, and no run goes from one section into another."""
    indexes, layouts = (
        [stretch.index for stretch, _ in parts],
        [_cut(part.index.layout, frames) for part, frames in parts],
    )
    first_frames = np.cumsum([0, *(len(frames) for _, frames in parts[:-1])]).tolist()
    layout = Layout(
        _end_to_end((each.packet_of for each in layouts), offsets),
        _end_to_end((each.entry_packets for each in layouts), offsets),
        _end_to_end((each.entry_frames for each in layouts), first_frames),
        np.concatenate([each.leading for each in layouts]),
        _end_to_end((each.second_fields for each in layouts), offsets),
        layouts[0].clean_start,
    )
    positions, sizes, times, checksums = (
        np.concatenate([getattr(index.packets, name)[: len(index.layout.leading)] for index in indexes])
        for name in ("positions", "sizes", "times", "checksums")
    )
    sections = tuple(
        replace(section, first_packet=section.first_packet + at)
        for index, at in zip(indexes, offsets, strict=True)
        for section in index.sections
    )
    last, stop = indexes[-1], parts[-1][1].stop
    return Index(
        "decode" if any(index.method == "decode" for index in indexes) else "headers",
        PacketMap(positions, sizes, times, checksums, contiguous=False),
        layout,
        sections,
        np.concatenate([part.index.timestamps[frames.start : frames.stop] for part, frames in parts]),
        float(last.timestamps[stop]) if stop < len(last) else last.end,
        max(index.reorder for index in indexes),
        last.truncated,
        _end_to_end((index.corrupt for index in indexes), offsets),
    )


def _cut(layout: Layout, frames: range) -> Layout:
    """That of only some frames, numbered from 0."""
    first, last = layout.entry_of(np.array([frames[0], frames[-1]]))
    return replace(
        layout,
        packet_of=layout.packet_of[frames.start : frames.stop],
        entry_packets=layout.entry_packets[first : last + 1],
        entry_frames=np.maximum(layout.entry_frames[first : last + 1] - frames.start, 0),
    )
