"""One stream's packets: in order or by number from a reader of its own, or as a shared reader hands them out."""

from __future__ import annotations

import threading
from collections import deque
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mediaio._demux.packet_reader import BATCH_BYTES, BATCH_PACKETS, PacketReader
from mediaio._demux.picture_format import unknown_codec
from mediaio._demux.stream_choice import choose_stream
from mediaio._errors import SourceError
from mediaio._io.source import Source
from mediaio._runtime.fork import PerProcess
from mediaio._types import Ints
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.container import NO_BYTE_SEEK, NO_TIMESTAMPS, TS_DISCONT
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.stream_header import StreamHeader

# NVDEC queues only a few pictures, and idles if reading the next batch takes longer than they do.
_LOCAL_FETCH_BYTES = 1 << 20
# After a seek, so many packets may be unrecognisable: a parser's first is often a fragment.
_MOST_STRANGERS = 16
_SEEK_TRIES = (0, 1, 4, 16)
# Going through all of an hour's packets would take longer than the seek. So many on each side are looked at first.
_NEAR = 1024


@dataclass(frozen=True)
class PacketMap:
    """Where packets are, and how to know them again. They are numbered in decode order."""

    positions: Ints
    sizes: Ints
    times: Ints  # to seek to, in the stream's time base
    checksums: NDArray[np.uint32] | None  # None if the packets have not been read
    contiguous: bool  # each packet is exactly the source's bytes at its position


class StreamPackets:
    """One stream of a `PacketReader`.

    `fetch` may be called from any thread. The other methods are for the one that is building an index.
    """

    def __init__(self, reader: PacketReader, stream: int) -> None:
        self.reader, self.stream = reader, stream
        if (header := reader.headers[stream]).codec == "unknown" and header.codec_tag and stream not in reader.locked:
            raise unknown_codec(reader.name, header.media_type, header.codec_tag)
        self._attach(reader.source)

    def _attach(self, source: Source) -> None:
        self.source, self.name, self.seekable = source, source.name, source.seekable
        self.midway = False
        """Whether its first packet comes from the middle of the stream."""
        self.lock = PerProcess(threading.RLock)
        self._next: int | None = None  # the packet that the reader stands at, if it is not fresh

    @classmethod
    def open(cls, source: Source, media_type: str, stream: int | None) -> Self:
        """With a reader of its own. Without `stream`, the main one of that type."""
        reader = PacketReader(source, probe=False)
        packets = cls(reader, choose_stream(reader.headers, media_type, stream, source.name).index)
        reader.select([packets.stream])
        reader.examine([packets.stream])
        return packets

    @property
    def header(self) -> StreamHeader:
        return self.reader.headers[self.stream]

    @property
    def codec(self) -> Codec:
        return self.reader.codecs[self.stream]

    @property
    def display_matrix(self) -> tuple[int, ...] | None:
        return self.header.display_matrix

    @property
    def crop(self) -> tuple[int, int, int, int]:
        return self.header.crop

    def close(self) -> None:
        """The reader and its source."""
        self.reader.close()

    def seek(self, ticks: int) -> bool:
        """Go to a packet at or before a time. False if the demuxer can't."""
        self._next = None
        return self.reader.seek(self.stream, ticks, checked=True)

    def read_on(self, batch: Packets, most_bytes: int) -> bool:
        """Add the next packets to a batch. False at the end."""
        self._next = None
        return self.reader.read_on(batch, self.stream, most_bytes)

    def fetch(self, packets: PacketMap, anchors: Ints, first: int, stop: int) -> Packets:
        """Packet `first` and as many of those before `stop` as make a batch. `anchors` are good places to seek to."""
        sizes = packets.sizes[first : min(stop, first + BATCH_PACKETS)]
        most_bytes = BATCH_BYTES if self.source.remote else _LOCAL_FETCH_BYTES
        count = max(int(sizes.cumsum().searchsorted(most_bytes)), 1)
        if packets.contiguous:  # No lock is needed, so one run's wait for a remote source holds up no other.
            batch = Packets(count)
            if batch.read(self.source.content, packets.positions[first : first + count], sizes):
                return batch
        else:
            with self.lock.get():
                if found := self._find(packets, anchors, first, count):
                    self._next = first + count
                    return found
        raise SourceError(f"{self.name} has changed since it was opened; open it again")

    def _find(self, packets: PacketMap, anchors: Ints, first: int, count: int) -> Packets | None:
        """Seeking lands wherever it likes, so go on only from a packet that we recognise."""
        anchor = int(np.searchsorted(anchors, first, "right")) - 1
        nearest = int(anchors[anchor]) if anchor >= 0 else 0
        _ = self.reader.container  # A forked child's is fresh.
        at = 0 if self.reader.fresh else self._next
        near = at is not None and nearest - _MOST_STRANGERS <= at <= first
        if near and (batch := self._read_up_to(packets, at, first, count)):
            return batch
        for back in _SEEK_TRIES:
            target = int(anchors[anchor - back]) if anchor >= back else 0
            if self._seek(packets, target) and (batch := self._read_up_to(packets, None, first, count)):
                return batch
            if not target:
                break
        self.reader.rewind()
        return self._read_up_to(packets, 0, first, count)

    def _seek(self, packets: PacketMap, packet: int) -> bool:
        flags, time = self.reader.container.format_flags, int(packets.times[packet])
        if (flags & (TS_DISCONT | NO_TIMESTAMPS) or time == bits.NO_TIME) and not flags & NO_BYTE_SEEK:
            self._next = None
            near = int(packets.positions[max(packet - _NEAR, 0) : packet + 1].max(initial=0))
            return self.reader.seek_byte(near or int(packets.positions[: packet + 1].max(initial=0)))
        return time != bits.NO_TIME and self.seek(time)

    def _read_up_to(self, packets: PacketMap, at: int | None, first: int, count: int) -> Packets | None:
        """Read on from packet `at`, or from an unknown one. None if that misses `first`."""
        batch = Packets(count)
        for _ in range(_MOST_STRANGERS if at is None else 0):
            batch = Packets(count)
            self.read_on(batch, 1)
            if not batch or (at := self._recognise(packets, batch, first)) is not None:
                break
        if at is None or at > first:
            return None
        if at < first:
            at += len(batch)
            while at < first:
                passed = Packets(min(first - at, BATCH_PACKETS))
                self.read_on(passed, BATCH_BYTES)
                if not self._matches(packets, passed, at):
                    return None
                at += len(passed)
            batch = Packets(count)
        self.read_on(batch, 1 << 62)
        return batch if len(batch) == count and self._matches(packets, batch, first) else None

    @staticmethod
    def _matches(packets: PacketMap, batch: Packets, at: int) -> bool:
        assert packets.checksums is not None
        found = bits.describe(batch, "", 0)["checksum"]
        return len(batch) > 0 and np.array_equal(found, packets.checksums[at : at + len(batch)])

    @staticmethod
    def _recognise(packets: PacketMap, batch: Packets, around: int) -> int | None:
        assert packets.checksums is not None
        row, near = bits.describe(batch, "", 0)[0], slice(max(around - _NEAR, 0), around + _NEAR)
        same = near.start + np.flatnonzero(packets.checksums[near] == row["checksum"])
        if len(same) == 1 and packets.positions[same[0]] == row["position"] >= 0:
            return int(same[0])
        same = np.flatnonzero(packets.checksums == row["checksum"])
        if len(same) > 1 and row["position"] >= 0:
            same = same[packets.positions[same] == row["position"]]
        if len(same) > 1:
            same = same[packets.times[same] == (row["dts"] if row["pts"] == bits.NO_TIME else row["pts"])]
        return int(same[0]) if len(same) == 1 else None


class Starved(Exception):
    """A shared reader has yet to come to the stream's next packet. The same call can be made again later."""


class SharedPackets(StreamPackets):
    """A stream of a reader that several share, and that only goes forward. Whoever reads it calls `add`."""

    def __init__(self, reader: PacketReader, stream: int) -> None:
        super().__init__(reader, stream)
        self.seekable = self.ended = False
        self.midway = not reader.fresh
        self.queue: deque[Packets] = deque()

    def add(self, batch: Packets | None) -> None:
        """A batch of one packet, or None at the end."""
        self.ended = batch is None
        self.queue += [batch] if batch else []

    def read_on(self, batch: Packets, most_bytes: int) -> bool:
        if not self.queue and not self.ended:
            raise Starved
        while self.queue and batch.extend(self.queue[0]):
            self.queue.popleft()
        return bool(self.queue) or not self.ended
