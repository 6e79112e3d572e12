"""Gets a source to the start of a trim."""

from __future__ import annotations

import math
from collections.abc import Collection

from mediaio._demux.packet_reader import BATCH_BYTES, BATCH_PACKETS, PacketReader, read_on
from mediaio._index.frame_index import Index
from mediaio._index.video_track import VideoTrack
from mediaio._torchaudio.seeking import Entry, Landing, Seeker
from mediaio._torchaudio.stream_packets import StreamPackets
from mediaio_ext.demux.packets import Packets
from mediaio_ext.encode.packet import Packet

# A subtitle that appeared longer ago than this is taken to be off the screen.
_LONGEST_SUBTITLE = 60.0
# Their times are no good for seeking, but each packet has one.
_TIMED_STREAMS = ("mpegts", "hls", "ivf", "ogg")


class TrimmedSource(StreamPackets):
    """A seek passes over the packets of sparse streams, such as the subtitle that is on screen. This keeps them."""

    _sparse: Collection[int] = ()
    _found: dict[tuple[int, int, bytes], Packets] | None = None
    _replayed: Collection[tuple[int, int, bytes]] = ()

    def seconds(self, batch: Packets) -> float:
        """A packet's time by the container's clock, from the start of the file; NaN if it has none."""
        packet = Packet.of(batch, 0)
        if packet.pts is None or packet.stream >= len(self.headers):
            return math.nan
        return float(packet.pts * self.headers[packet.stream].time_base - (self.start or 0))

    def has_display_times(self, stream: int) -> bool:
        """Whether every packet of a video stream says when it is shown. The source must be able to seek."""
        return self.container.format_name in _TIMED_STREAMS or Seeker(self).is_timed(stream)

    def index_of(self, stream: int, entry: Entry | None) -> Index:
        """The one that a seek has made, if it has."""
        if entry is not None and entry.index is not None:
            return entry.index
        return VideoTrack(PacketReader(self.source, stream, self.open_container)).index

    def go_to(self, time: float, playing: list[int], sparse: Collection[int], *, to_keyframe: bool) -> Landing:
        self._sparse, self._found = sparse, {}
        if sparse and self.source.seekable:
            self._look_back(time, playing[0])
        landing = Seeker(self).seek(time, playing, to_keyframe)
        found, self._found = self._found, None
        self._replayed = set(found)
        self.ahead.extendleft(found[key] for key in sorted(found, key=lambda key: key[:2])[::-1])
        return landing

    def _look_back(self, time: float, stream: int) -> None:
        earlier = time - _LONGEST_SUBTITLE
        if earlier > 0 and self.start is not None:
            self.seek(stream, math.floor((min(earlier, 1e9) + self.start) / self.headers[stream].time_base))
        while (batch := self.read()) is not None and not self.seconds(batch) > time:
            pass

    def read_many(self) -> Packets | None:
        """A batch of any streams' packets, for a source that has them all at hand."""
        if self.ahead:
            return self.read()
        self.fresh, batch = False, Packets(BATCH_PACKETS)
        self.gave_up |= read_on(self.container, batch, -1, BATCH_BYTES) is None
        return self.read_many() if len(batch) == 1 and self.was_replayed(batch) else batch or None

    def was_replayed(self, batch: Packets) -> bool:
        """Whether a packet is one that a seek has passed on already."""
        return batch.stream(0) in self._sparse and _key(batch) in self._replayed

    def _read(self) -> Packets | None:
        while (batch := super()._read()) is not None and self._sparse and batch.stream(0) in self._sparse:
            if self._found is not None:
                self._found[_key(batch)] = batch
            elif not self.was_replayed(batch):
                break
        return batch


def _key(batch: Packets) -> tuple[int, int, bytes]:
    return batch.stream(0), Packet.of(batch, 0).pts or 0, batch.data(0)
