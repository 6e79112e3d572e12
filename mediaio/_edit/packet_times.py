"""Gives copied packets the times that muxers insist on: both of them, with decode times that rise.

Times are rows of pts, dts and durations, in ticks of the destination's time base from the start of the cut.
"""

from __future__ import annotations

import heapq
import math
from collections import deque
from fractions import Fraction

import numpy as np

from mediaio._index.display_order import MOST_REORDER
from mediaio._index.frame_clock import FrameClock, Timing
from mediaio._index.frame_index import Index, reorder_depth
from mediaio._types import Ints
from mediaio_ext.encode.packet import Packet

# Twice what encoders use for a pyramid of B-frames.
_ASSUMED_REORDER = 4


class ClockedTimes:
    """Mends copied packets' PTS and DTS in one pass.

    Without an index, the decode times go through the clock. Other display times follow its restarts.

    `zero` is the container's time, in seconds, that becomes 0; without one, the first packet's does. `spliced` says
    that the container's clock may restart at any keyframe. With `undated`, the packets' decode times are not to be
    trusted, and are made from their display times.
    """

    def __init__(
        self, timing: Timing, time_base: Fraction, zero: float | None, *, spliced: bool, undated: bool = False
    ) -> None:
        self._clock, self._step, self._spliced = FrameClock(timing), timing.step, spliced
        self._scale = float(timing.time_base / time_base)
        self._shift = None if zero is None else -round(zero / time_base)
        self._held: deque[tuple[Packet, float | None]] = deque()  # each with the clock's shift, if it is a frame
        self._count, self._last = 0, -(1 << 62)
        self._dated = self._reordered = False
        self._unused: list[int] | None = [] if undated else None  # a heap of the times that have yet to be a DTS

    def add(self, packet: Packet, *, has_frame: bool) -> list[Packet]:
        """The packets that are then ready."""
        if not has_frame and self._count:
            self._held.append((packet, None))
            return self._stamped([])
        if (unused := self._unused) is not None and packet.pts is not None:
            step = max(round(self._step), 1)
            unused += () if unused else range(packet.pts - _ASSUMED_REORDER * step, packet.pts, step)
            packet.dts = heapq.heappushpop(unused, packet.pts)
        self._reordered |= packet.pts != packet.dts
        # Matroska has no decode times, and libavformat's guesses begin only after the first few packets.
        self._dated |= packet.dts is not None or self._count >= MOST_REORDER
        ticks = packet.pts if packet.dts is None and self._dated else packet.dts
        self._step, self._count = packet.duration or self._step, self._count + 1
        self._clock.expect(self._count, math.nan if ticks is None else ticks, entry=self._spliced and packet.key)
        times = self._clock.add(self._count, self._step)
        self._held.append((packet, self._clock.shift))
        return self._stamped(times)

    def end(self) -> list[Packet]:
        if not self._dated and (shown := [packet.pts for packet, _ in self._held if packet.pts is not None]):
            return self._stamped([min(shown) - self._step * back for back in range(self._count, 0, -1)])
        return self._stamped(self._clock.finish()[:-1])

    def _stamped(self, times: list[float]) -> list[Packet]:
        """The oldest frames get these times. A packet that is no frame follows the one before it by a tick."""
        packets, held, scale = [], self._held, self._scale
        while held and (times or held[0][1] is None):
            packet, moved = held.popleft()
            packets.append(packet)
            if moved is None:
                packet.pts = packet.dts = self._last = self._last + 1
                packet.duration = 1
                continue
            ticks = times.pop(0)
            shown = round((packet.pts + moved if self._reordered and packet.pts is not None else ticks) * scale)
            self._shift = -shown if self._shift is None else self._shift
            packet.dts = self._last = max(min(round(ticks * scale), shown) + self._shift, self._last + 1)
            packet.pts = max(shown + self._shift, self._last)
            packet.duration = max(round((packet.duration or self._step) * scale), 1)
        return packets

    def add_regular(self, times: Ints) -> Ints | None:
        """In place of `add`, for packets whose times need no mending. Otherwise None."""
        pts, dts, durations = times
        regular = self._count and self._shift is not None and not self._held and (pts >= dts).all() and durations.all()
        regular = regular and self._unused is None
        if not regular or (ticks := self._clock.add_regular(dts.astype(np.float64), durations[-1])) is None:
            return None
        scaled = np.rint(np.stack([ticks + pts - dts, ticks, durations]) * self._scale).astype(np.int64)
        scaled[:2] += self._shift or 0
        # Ticks that are coarser than the source's may tie.
        steps = np.arange(len(dts))
        scaled[1] = np.maximum.accumulate(np.maximum(scaled[1] - steps, self._last + 1)) + steps
        scaled[0] = np.maximum(scaled[0], scaled[1])
        self._reordered |= bool((pts > dts).any())
        self._count, self._last, self._step = self._count + len(dts), int(scaled[1, -1]), int(durations[-1])
        return scaled


def indexed_times(index: Index, first: int, time_base: Fraction, zero: float, tick: float | None) -> Ints:
    """The times of the packets from `first` on, given the source's time that becomes 0.

    A packet that is no frame follows the one before it by a tick, as a second field does. But with the `tick` of an
    MP4, whose edit list may hide pictures, it keeps its distance from the next frame.
    """
    frames, scale = index.layout.frame_of[first:], float(time_base)
    edges = np.rint((np.append(index.timestamps, index.end) - zero) / scale).astype(np.int64)
    numbers, is_frame = np.arange(len(frames)), frames >= 0
    before = np.maximum.accumulate(np.where(is_frame, numbers, -1))
    after = np.minimum.accumulate(np.where(is_frame, numbers, before[-1])[::-1] if before[-1] >= 0 else numbers)
    after = np.where(numbers > before[-1], before[-1], after[::-1])
    anchors = np.where(before >= 0, before, after) if tick is None else after
    stated = index.packets.times[first : first + len(frames)]
    stamps = numbers if tick is None else np.rint(stated * (tick / scale)).astype(np.int64)
    shown = edges[frames[anchors]] + stamps - stamps[anchors]
    order = shown.argsort(kind="stable")
    lengths = np.where(is_frame, np.diff(edges)[frames], 1)
    # A packet is decoded when the frame that is so many places before it in display order is shown.
    depth, step = reorder_depth(np.argsort(order), every_packet=True), max(int(lengths[order[0]]), 1)
    decoded = np.concatenate([shown[order[0]] - step * np.arange(depth, 0, -1), shown[order]])[: len(frames)]
    decoded = np.minimum.accumulate((decoded - numbers)[::-1])[::-1] + numbers
    return np.stack([shown, decoded, lengths])
