"""What every stream's way from the source to the destination has in common."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from mediaio._edit.trimmed_source import TrimmedSource
from mediaio._index.frame_index import Ints
from mediaio._torchaudio.seeking import Landing
from mediaio._write.output_file import OutputTrack
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.stream_header import StreamHeader


@dataclass(frozen=True)
class Cut:
    """The span of the source that is wanted, in seconds. `start` becomes the destination's time 0."""

    start: float
    stop: float
    landing: Landing
    alone: bool
    """There is one stream, so it may begin at 0 wherever its first frame is."""


class Route:
    """`feed` and `finish` are called by the thread that reads; `close` by the caller's, when all others have ended."""

    def __init__(self, source: TrimmedSource, header: StreamHeader, track: OutputTrack, cut: Cut) -> None:
        self.header, self.track = header, track
        self._source, self._cut = source, cut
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
            if not self.done and not self._source.was_replayed(one := batch.slice(position, position + 1)):
                self.feed(one)

    def finish(self) -> None:
        """There are no more packets."""

    def close(self) -> None:
        """Write what an encoder still holds, and free it. This is also called after a failure."""


def exhaust(steps: Iterable[None]) -> None:
    """The decoders are generators, for a StreamReader that pauses whenever a chunk is complete."""
    for _ in steps:
        pass
