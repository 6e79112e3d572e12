"""Base class of the streams whose files our own parsers describe."""

from __future__ import annotations

from fractions import Fraction

from mediaio._demux.packet_reader import PacketReader
from mediaio._demux.stream_packets import StreamPackets
from mediaio._runtime.fork import lazy_property


class DeferredPackets(StreamPackets):
    """libavformat opens the file only if its header or a scan is asked for, which takes longer than a short read."""

    @property
    def time_base(self) -> Fraction:
        raise NotImplementedError

    @lazy_property
    def _demuxed(self) -> StreamPackets:
        return StreamPackets.open(self.source, "video", None)

    @property
    def reader(self) -> PacketReader:  # type: ignore[override]
        return self._demuxed.reader

    @property
    def stream(self) -> int:  # type: ignore[override]
        return self._demuxed.stream

    def close(self) -> None:
        (self._demuxed if "_demuxed" in self.__dict__ else self.source).close()
