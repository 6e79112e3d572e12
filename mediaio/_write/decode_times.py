"""Decoding times, where an encoder's own won't do."""

from __future__ import annotations

from collections import deque

from mediaio_ext.encode.packet import Packet

# Enough for a pyramid of seven B-frames, which is the most that NVENC makes.
_REORDER_DEPTH = 3


class DecodeTimes:
    """Gives an encoder's packets their DTS. Older releases of FFmpeg's NVENC wrapper take a frame to last one tick.

    In any finer time base they give B-frames a dts after their pts, which muxers refuse. `step` is a frame's duration.
    """

    def __init__(self, step: int) -> None:
        self._step = step
        self._times: deque[int] = deque()
        self._started = False

    def expect(self, pts: int) -> None:
        """For each frame, before it is encoded."""
        self._times.append(pts)

    def stamp(self, packet: Packet) -> None:
        if not self._started and packet.dts != packet.pts:
            first = self._times[0]
            self._times.extendleft(first - count * self._step for count in range(1, _REORDER_DEPTH + 1))
        self._started = True
        packet.dts = self._times.popleft()


def reach_the_end(last: Packet, lead: int, end: int) -> None:
    """Make the decoding times, which start `lead` before the first frame, span as long as the frames are shown.

    An MP4 file's table of them ends with the last packet's duration, and FFmpeg takes a shorter table for a shorter
    stream. With B-frames it falls short whenever the last frames last longer than the first.
    """
    if last.pts is None or last.dts is None:
        return
    if last.pts < end:  # FFmpeg 9 reads a packet's duration from that table, so a B-frame may have the last frame's.
        last.duration = min(last.duration, end - last.pts)
    if last.dts + last.duration < end - lead:
        last.dts = max(last.dts, last.pts - lead)
        last.duration = end - lead - last.dts
