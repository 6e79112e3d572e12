"""A route takes one stream from a transcode's source to its destination."""

from __future__ import annotations

import math
from dataclasses import dataclass

from mediaio._demux.packet_reader import PacketReader
from mediaio._errors import Problems
from mediaio._index.timeline import LONG_WAIT
from mediaio._types import Ints
from mediaio._write.output_file import OutputTrack
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.stream_header import StreamHeader


@dataclass(frozen=True)
class Cut:
    """The span of the source that is wanted, in seconds. `start` becomes the destination's time 0."""

    reader: PacketReader
    """The pass that routes share."""
    problems: Problems
    start: float
    stop: float
    alone: bool
    """There is one stream, so it may begin at 0 wherever its first frame is."""
    shift: float = 0.0
    """By how much the container's clock is ahead, where the shared pass begins after a restart of it."""

    @property
    def zero(self) -> float:
        """`start` by the container's clock."""
        return float(self.reader.start or 0) + self.start + self.shift

    def frame_end(self, end: float, usual_end: float) -> float:
        """When a frame ends in the destination. One of the usual length stays whole, and a still picture is cut."""
        return min(end, max(self.stop, usual_end)) if min(end, usual_end) <= self.stop + LONG_WAIT else self.stop


class Route:
    """Base class of the copy, encode and subtitle routes of a transcode.

    A route is either fed the shared pass's packets, or is `independent` and reads its own at each `step`.

    Those and `finish` are called by the thread that reads; `close` by the caller's, when all others have ended.
    """

    independent = False

    def __init__(self, header: StreamHeader, track: OutputTrack, cut: Cut) -> None:
        self.header, self.track, self._cut = header, track, cut
        self.done = False
        """It needs no more packets."""
        self.start = cut.start
        """The source's time at which, as far as this stream goes, the destination begins."""
        self.position = -math.inf
        """The source's time up to which it has been taken."""

    def feed(self, batch: Packets) -> None:
        """A batch of one packet."""
        raise NotImplementedError

    def feed_many(self, batch: Packets, positions: Ints, rows: Ints) -> None:
        """Some of a batch's packets, and their part of what `times_of` says of it."""
        for position in positions.tolist():
            if not self.done:
                self.feed(batch.slice(position, position + 1))

    def step(self) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """There are no more packets."""

    def close(self) -> None:
        """Write what an encoder still holds, and free it. This is also called after a failure."""
