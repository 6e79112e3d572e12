"""Gives copied packets the times that muxers insist on: both of them, with decode times that rise.

Times are rows of pts, dts and durations, in ticks of the destination's time base from the start of the cut.
"""

from __future__ import annotations

import math
from collections import deque
from fractions import Fraction

import numpy as np

from mediaio._index.display_order import MOST_REORDER
from mediaio._index.frame_clock import FrameClock, Timing
from mediaio._index.frame_index import Index, reorder_depth
from mediaio._types import Ints
from mediaio_ext.encode.packet import Packet


class ClockedTimes:
    """Without an index, the decode times go through the clock, and each packet is shown as much later as it was.

    `zero` is the container's time, in seconds, that becomes 0; without one, the first packet's does. `spliced` says
    that the container's clock may restart at any keyframe.
    """

    def __init__(self, timing: Timing, time_base: Fraction, zero: float | None, *, spliced: bool) -> None:
        self._clock, self._step, self._spliced = FrameClock(timing), timing.step, spliced
        self._scale = float(timing.time_base / time_base)
        self._shift = None if zero is None else -round(zero / time_base)
        self._held: deque[Packet] = deque()
        self._count, self._last = 0, -(1 << 62)
        self._dated = False

    def add(self, packet: Packet) -> list[Packet]:
        """The packets that are then ready."""
        # Matroska has no decode times, and libavformat's guesses begin only after the first few packets.
        self._dated |= packet.dts is not None or self._count >= MOST_REORDER
        ticks = packet.pts if packet.dts is None and self._dated else packet.dts
        self._step, self._count = packet.duration or self._step, self._count + 1
        self._held.append(packet)
        self._clock.expect(self._count, math.nan if ticks is None else ticks, entry=self._spliced and packet.key)
        return self._stamped(self._clock.add(self._count, self._step))

    def end(self) -> list[Packet]:
        if not self._dated and (shown := [packet.pts for packet in self._held if packet.pts is not None]):
            return self._stamped([min(shown) - self._step * back for back in range(len(self._held), 0, -1)])
        return self._stamped(self._clock.finish()[:-1])

    def _stamped(self, times: list[float]) -> list[Packet]:
        packets = [self._held.popleft() for _ in times]
        for packet, ticks in zip(packets, times, strict=True):
            pts, dts, scale = packet.pts, packet.dts, self._scale
            # A time that leads up to the first known one is on the container's own clock.
            stated = dts if dts is not None else ticks if self._count <= MOST_REORDER + 1 or not self._dated else pts
            shown = round((ticks if pts is None or stated is None else ticks + pts - stated) * scale)
            self._shift = -shown if self._shift is None else self._shift
            packet.dts = self._last = max(round(ticks * scale) + self._shift, self._last + 1)
            packet.pts = max(shown + self._shift, self._last)
            packet.duration = max(round((packet.duration or self._step) * scale), 1)
        return packets

    def add_regular(self, times: Ints) -> Ints | None:
        """In place of `add`, for packets whose times need no mending. Otherwise None."""
        pts, dts, durations = times
        regular = self._count and self._shift is not None and not self._held and (pts >= dts).all() and durations.all()
        if not regular or (ticks := self._clock.add_regular(dts.astype(np.float64), durations[-1])) is None:
            return None
        scaled = np.rint(np.stack([ticks + pts - dts, ticks, durations]) * self._scale).astype(np.int64)
        scaled[:2] += self._shift or 0
        # Ticks that are coarser than the source's may tie.
        steps = np.arange(len(dts))
        scaled[1] = np.maximum.accumulate(np.maximum(scaled[1] - steps, self._last + 1)) + steps
        scaled[0] = np.maximum(scaled[0], scaled[1])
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
    stamps = numbers if tick is None else np.rint(index.packets.times[first:] * (tick / scale)).astype(np.int64)
    shown = edges[frames[anchors]] + stamps - stamps[anchors]
    order = shown.argsort(kind="stable")
    lengths = np.where(is_frame, np.diff(edges)[frames], 1)
    # A packet is decoded when the frame that is so many places before it in display order is shown.
    depth, step = reorder_depth(np.argsort(order), every_packet=True), max(int(lengths[order[0]]), 1)
    decoded = np.concatenate([shown[order[0]] - step * np.arange(depth, 0, -1), shown[order]])[: len(frames)]
    decoded = np.minimum.accumulate((decoded - numbers)[::-1])[::-1] + numbers
    return np.stack([shown, decoded, lengths])
