"""A route takes one stream of a piece from its source to its destination."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from mediaio._decode.decoder_factory import DecoderInfo
from mediaio._demux.packet_reader import PacketReader
from mediaio._errors import Problems
from mediaio._index.timeline import LONG_WAIT
from mediaio._types import Ints
from mediaio._write.output_file import OutputTrack
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.stream_header import StreamHeader


@dataclass(frozen=True)
class Cut:
    """The span of the source that is wanted, in seconds. `start` becomes the destination's time `offset`."""

    reader: PacketReader
    """The pass that routes share."""
    problems: Problems
    start: float
    stop: float
    alone: bool
    """There is one stream, so it may begin at 0 wherever its first frame is."""
    shift: float = 0.0
    """By how much the container's clock is ahead, where the shared pass begins after a restart of it."""
    offset: float = 0.0

    @property
    def zero(self) -> float:
        """`start` by the container's clock."""
        return float(self.reader.start or 0) + self.start + self.shift

    def frame_end(self, end: float, usual_end: float) -> float:
        """When a frame ends in the destination. One of the usual length stays whole, and a still picture is cut."""
        return min(end, max(self.stop, usual_end)) if min(end, usual_end) <= self.stop + LONG_WAIT else self.stop


class StreamTaker:
    """What takes one stream of a source: a route, or a feed that decodes for routes.

    It is either fed the shared pass's packets, or is `independent` and reads its own at each `step`.

    Those and `finish` are called by the thread that reads. After a failure, `close` is called by the caller's.
    """

    independent = False
    is_decoded = False
    """It reads nothing itself, as a feed gives it frames or samples."""

    def __init__(self, header: StreamHeader) -> None:
        self.header = header
        self.done = False
        """It needs no more."""
        self.position = -math.inf
        """The source's time up to which it has been taken."""

    @property
    def needs_packets(self) -> bool:
        return not (self.done or self.independent or self.is_decoded)

    @property
    def reads_alone(self) -> bool:
        return self.independent and not (self.done or self.is_decoded)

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
        """Write what it still holds, and let go of its memory."""


class Route(StreamTaker):
    """Base class of the copy, encode and subtitle routes of a piece."""

    decoder: DecoderInfo | None = None

    def __init__(self, header: StreamHeader, track: OutputTrack, cut: Cut) -> None:
        super().__init__(header)
        self.track, self.cut = track, cut
        self.start = cut.start
        """The source's time at which, as far as this stream goes, the piece begins."""

    @property
    def has_output(self) -> bool:
        return self.is_decoded or self.track.packets > 0


_Decoded = TypeVar("_Decoded", bound=Route)


class StreamFeed(StreamTaker, Generic[_Decoded]):
    """Base class of what decodes a stream once, for the routes of any number of pieces.

    `reach` is told each time that it comes to, and attaches the routes that start by then.
    """

    def __init__(self, first: _Decoded, reach: Callable[[float], None], *, independent: bool) -> None:
        super().__init__(first.header)
        self.routes, self.independent = [first], independent
        self._reach: Callable[[float], None] | None = reach

    @property
    def is_wanted(self) -> bool:
        return any(not route.done for route in self.routes)

    def attach(self, route: _Decoded) -> None:
        route.done = self.done
        self.routes = [*(other for other in self.routes if not other.done), route]

    def _takers(self, lead: float = 0.0) -> list[_Decoded]:
        """The routes that may want what ends at `position`."""
        assert self._reach is not None
        self._reach(self.position + lead)
        return [route for route in self.routes if not route.done]

    def _end(self) -> None:
        self.done = True
        for route in self.routes:
            route.done = True

    def feed(self, batch: Packets | None) -> None:
        """None says that there are no more."""
        raise NotImplementedError

    def finish(self) -> None:
        if not (self.done or self.independent) and self.is_wanted:
            self.feed(None)

    def close(self) -> None:
        self._reach, self.routes = None, []
