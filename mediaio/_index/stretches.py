"""Indexes only the stretch of a video around some times, reached through the container's cues or a search."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mediaio._demux.held_packets import HeldPackets
from mediaio._demux.packet_columns import PacketColumns
from mediaio._demux.packet_inspector import Inspector, Rows, has
from mediaio._demux.packet_reader import BATCH_BYTES, BATCH_PACKETS
from mediaio._demux.stream_packets import StreamPackets
from mediaio._errors import FormatError
from mediaio._index.clock_restarts import clock_may_restart
from mediaio._index.display_order import MOST_REORDER
from mediaio._index.frame_clock import Timing
from mediaio._index.frame_index import Index
from mediaio._index.packet_scan import Horizon, Scan
from mediaio._io.source import Expectation
from mediaio._runtime.fork import lazy_property
from mediaio._types import Floats
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.packets import Packets, sample_table

# A frame's duration takes the next one's time, and that may be the nearest frame in its turn.
_FOLLOWING = 2
_FIRST_STEP_BACK, _LEAST_GOP = 1.0, 1.0
_KEPT_BYTES = 1 << 20


class WantedTimes(NamedTuple):
    """The frames on screen from one time to another, and so many more on each side."""

    low: float
    high: float
    before: int = 0
    after: int = 0


@dataclass(frozen=True)
class Stretch:
    """Consecutive packets. The index is right for its `frames`; the others lack references or neighbours."""

    index: Index
    frames: range
    begins: bool
    ends: bool
    """Whether the video does, with its frames."""
    batches: tuple[tuple[int, Packets], ...]

    @lazy_property
    def times(self) -> Floats:
        return self.index.timestamps[self.frames.start : self.frames.stop]

    @property
    def held_bytes(self) -> int:
        return sum(batch.size for _, batch in self.batches)

    @lazy_property
    def _extent(self) -> tuple[float, float]:
        return -math.inf if self.begins else float(self.times[0]), math.inf if self.ends else float(self.times[-1])

    def covers(self, span: WantedTimes) -> bool:
        low, high = self._extent
        return low <= span.low and span.high <= high and self.reaches_back(span) and self.reaches_on(span)

    def reaches_back(self, span: WantedTimes) -> bool:
        return self.begins or bool(self.times.searchsorted(span.low, "right") > span.before)

    def reaches_on(self, span: WantedTimes) -> bool:
        later = len(self.frames) - int(self.times.searchsorted(span.high, "right"))
        return self.ends or later >= span.after + _FOLLOWING


class StretchReader:
    """Gives frames the times that a whole index would. The caller holds the stream's lock."""

    def __init__(self, stream: StreamPackets) -> None:
        self.stream = stream
        stream.reader.rewind()
        self._timing = Timing.of(stream.reader, stream.stream)
        self._inspector: Inspector | None = None
        self._seeks = False if self._timing.untimed or stream.header.encrypted else None
        self._step_back, self._latest = 0.0, -math.inf
        self.gop = _LEAST_GOP
        """The most seconds that have been seen from an entry point to a wanted time."""
        self.tail: Stretch | None = None
        self.head = self._from_start(WantedTimes(-math.inf, -math.inf), _KEPT_BYTES)

    @property
    def seeks(self) -> bool:
        """If not, a time is found only by reading from the start."""
        if self._seeks is None:
            self._seeks = not clock_may_restart(self.stream)
        return self._seeks

    def expect(self, spans: list[WantedTimes]) -> Expectation:
        """Have a remote source fetch them side by side, from their cues to about where they end."""
        stream, timing = self.stream, self._timing
        if not (spans and stream.source.remote and stream.reader.kind == "matroska" and self.seeks):
            return Expectation()
        stream.seek(int(self.head.index.packets.times[0]))  # libavformat reads the cues on its first seek.
        positions, _, times, *_ = sample_table(stream.reader.container, stream.stream)
        if len(times) < 2:
            return Expectation()
        lows = np.array([self._ticks(span.low) - span.before * timing.step for span in spans])
        highs = [self._ticks(span.high) + (span.after + 2 * MOST_REORDER) * timing.step for span in spans]
        starts = positions[np.maximum(times.searchsorted(lows, "right") - 1, 0)]
        stops = np.minimum(np.interp(highs, times, positions), stream.source.size or 0).astype(np.int64)
        return stream.source.expect(zip(starts[starts < stops].tolist(), stops[starts < stops].tolist(), strict=True))

    def read(self, span: WantedTimes, room: int) -> Stretch:
        """It holds its packets as far as they fit in so many bytes."""
        stretch = self._from_cues(span, room)
        if stretch is None:
            # Twice as far each time, so that a loop does not read the start over and over.
            reach = max(span.high, 2 * float(self.head.times[-1]) if not self.seeks else 0)
            stretch = self._from_start(span._replace(high=reach), room)
        kept = stretch if stretch.held_bytes <= _KEPT_BYTES else replace(stretch, batches=())
        if stretch.begins and len(stretch.frames) > len(self.head.frames):
            self.head = kept
        elif stretch.ends and (self.tail is None or len(stretch.frames) > len(self.tail.frames)):
            self.tail = kept
        return stretch

    def _ticks(self, seconds: float) -> float:
        origin = self._timing.origin
        return -math.inf if origin is None else origin + seconds / self._timing.tick

    def _from_start(self, span: WantedTimes, room: int) -> Stretch:
        margin = 0
        while True:
            self.stream.reader.rewind()
            stretch = self._read_on(Inspector(self.stream.codec, self.stream.name), span, margin, room, midway=False)
            if stretch is not None and len(stretch.frames) and stretch.reaches_on(span):
                return stretch
            margin = 4 * margin + BATCH_PACKETS // 4

    def _from_cues(self, span: WantedTimes, room: int) -> Stretch | None:
        """A seek lands where it likes, so it is tried further and further back. None if that comes to the start."""
        first, timing, reader = float(self.head.times[0]), self._timing, self.stream.reader
        low = min(span.low, math.inf if reader.duration is None else reader.duration + first, 2.0**60 * timing.tick)
        back, margin = self._step_back, 0
        lead = span.before * timing.step * timing.tick
        while low - lead - back > first and self.seeks:
            assert self._inspector is not None
            self._latest, stretch = -math.inf, None
            if self._seek(math.floor(self._ticks(low - lead - back))):
                stretch = self._read_on(self._inspector.resumed(), span, margin, room, midway=True)
            if stretch is None or not stretch.reaches_back(span):
                if self._latest > -math.inf:
                    low = min(low, (self._latest - self._ticks(0)) * timing.tick)
                back = 3 * back or _FIRST_STEP_BACK
            elif not stretch.reaches_on(span):
                margin = 4 * margin + BATCH_PACKETS // 4
            else:
                self.gop = max(self.gop, min(low, float(stretch.times[-1])) - lead - float(stretch.times[0]))
                # Where a search finds any packet, and no keyframe, the next request is spared the first tries.
                self._step_back = min(back, self.gop) if reader.kind in ("mpegts", "mpeg") else 0.0
                return stretch
        return None

    def _seek(self, ticks: int) -> bool:
        """With a segment index, libavformat goes to the last keyframe of those fragments that it has come across.

        From there it passes over the others, up to the one that it was asked for. So it must be asked for a keyframe.
        """
        while self.stream.reader.is_fragmented and (landed := self._landing(ticks)) < ticks:
            back = _FIRST_STEP_BACK / self._timing.tick
            while ticks - back > landed > -math.inf:
                self.stream.seek(math.floor(ticks - back))
                landed, back = self._landing(ticks), 3 * back
            if landed == -math.inf:
                return False
            ticks = int(landed)
        return self.stream.seek(ticks)

    def _landing(self, ticks: int) -> float:
        """The time of the packet that a seek comes to."""
        batch = Packets(1)
        if self.stream.seek(ticks):
            self.stream.read_on(batch, 1)
        time = int(bits.describe(batch, "", 0)["pts"][0]) if batch else bits.NO_TIME
        return -math.inf if time == bits.NO_TIME else time

    def _read_on(
        self, inspector: Inspector, span: WantedTimes, margin: int, room: int, *, midway: bool
    ) -> Stretch | None:
        """From where the reader stands: from its first entry point if that is `midway`. None if that comes too late."""
        stream, timing = self.stream, self._timing
        horizon = Horizon(timing, self._ticks(span.high), span.after + _FOLLOWING + MOST_REORDER + margin)
        parts: list[Rows] = []
        batches: list[tuple[int, Packets]] = []
        count, passed, more, now = 0, 0, True, math.inf
        while more and not horizon.is_passed:
            due = (horizon.ticks - now) / timing.step / 2 if now < horizon.ticks else 0
            batch = Packets(int(min(max(due, horizon.wanted), BATCH_PACKETS)))
            more = stream.read_on(batch, BATCH_BYTES)
            rows = inspector.inspect(batch)
            if not parts and self._inspector is None:
                horizon = Horizon(timing.for_packets(rows), horizon.ticks, horizon.wanted - 1)
            now = self._latest = float(np.fmax.reduce(timing.stamps(rows), initial=self._latest, dtype=np.float64))
            if midway and not parts:
                skipped = int(np.append(has(rows, bits.ENTRY), True).argmax())
                if (timing.stamps(rows[: skipped + 1]) > self._ticks(span.low) + timing.step).any():
                    return None
                passed, rows, batch = passed + skipped, rows[skipped:], batch.slice(skipped, len(batch))
            if len(rows):
                parts.append(rows)
                batches += [(count, batch)] if (room := room - batch.size) >= 0 else []
                count += len(rows)
                horizon.add(rows)
        if midway and not parts:
            return None
        return self._indexed(inspector, PacketColumns.gather(parts, bits.ROW), batches, passed, midway, not more)

    def _indexed(
        self,
        inspector: Inspector,
        rows: PacketColumns,
        batches: list[tuple[int, Packets]],
        passed: int,
        midway: bool,
        at_end: bool,
    ) -> Stretch | None:
        held, sections = HeldPackets(self.stream, batches), inspector.sections_from(passed)
        scan = Scan.of_demuxed(held, self._timing, rows, sections, False, at_end=at_end)
        try:
            index = scan.index(midway=midway)
        except FormatError:
            if at_end and not midway:
                raise
            return None
        if self._inspector is None:
            self._inspector, self._timing = inspector, replace(scan.timing, origin=scan.clock.zero)
        if scan.clock.shift:  # The clock has restarted, so all later times depend on this place.
            self._seeks = False
        first = _first_sure_frame(index, scan) if midway else 0
        stop = len(index) if at_end else len(index) - MOST_REORDER
        if first >= stop or (midway and scan.clock.shift):
            return None
        return Stretch(index, range(first, stop), not midway, at_end, tuple(batches))


def _first_sure_frame(index: Index, scan: Scan) -> int:
    """The first entry point's own, unless it may share its time with earlier frames, and so have been given another."""
    entries = index.layout.frame_of[index.layout.entry_packets[not index.layout.clean_start :]]
    first = int(entries[entries >= 0].min(initial=len(index)))
    stamps = np.sort(scan.timing.stamps(scan.rows)[index.layout.packet_of[first : first + MOST_REORDER]])
    steps = np.diff(stamps)
    if len(steps) > 1 and not 0 < steps[0] <= 1.5 * steps[1]:
        first += int((stamps == stamps[0]).sum())
    return first
