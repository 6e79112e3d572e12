"""Reads one stream's packets, in order or by number."""

from __future__ import annotations

import dataclasses
import errno
import threading
from collections.abc import Callable

import numpy as np

from mediaio._demux.stream_choice import choose_stream
from mediaio._errors import ClosedError, SourceError
from mediaio._index.frame_index import Ints, PacketMap
from mediaio._io.source_opening import Source
from mediaio._runtime.fork import renew_in_child
from mediaio_ext.core import log
from mediaio_ext.core.errors import FFmpegError
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.container import NO_BYTE_SEEK, NO_TIMESTAMPS, TS_DISCONT, Container
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.stream_header import StreamHeader

BATCH_PACKETS = 256
BATCH_BYTES = 8 << 20
# NVDEC queues only a few pictures, and idles if reading the next batch takes longer than they do.
_LOCAL_FETCH_BYTES = 1 << 20
# Demuxers usually find their way past damage if asked again.
_MOST_ERRORS_IN_A_ROW = 32
# After a seek, so many packets may be unrecognisable: a parser's first is often a fragment.
_MOST_STRANGERS = 16
_SEEK_TRIES = (0, 1, 4, 16)
_UNREADABLE_LINK = (
    "it is a chain of Ogg files, and FFmpeg can't go on to the next if they have several streams or differ in codec. "
    "Read them one by one"
)


def _started(header: StreamHeader) -> StreamHeader:
    """An MP4's audio without an edit list starts at 0, which libavformat says only after probing."""
    unsaid = header.media_type == "audio" and header.start_time is None and header.frame_count > 0
    return dataclasses.replace(header, start_time=0) if unsaid else header


def _reported_a_cut() -> bool:
    """A live Matroska recording states no length, and its demuxer ends as usual, so only the log tells of a cut."""
    return log.last_error().startswith("File ended prematurely")


def read_on(container: Container, batch: Packets, stream: int, most_bytes: int) -> bool | None:
    """`Packets.demux`, past any damage. None if the demuxer can't get past it."""
    for _ in range(_MOST_ERRORS_IN_A_ROW):
        try:
            return batch.demux(container, stream, most_bytes)
        except FFmpegError as error:
            if error.code == -errno.ENOMEM:
                raise
            # The Ogg demuxer says this of every page of such a link, so going on would pass over all of it.
            if "failed to create or replace stream" in error.message:
                raise FFmpegError(error.code, _UNREADABLE_LINK) from None
    return None


class PacketReader:
    """`fetch` may be called from any thread. The other methods are for the one that is building an index."""

    def __init__(
        self, source: Source, stream: int | None, open_container: Callable[[], Container], media_type: str = "video"
    ) -> None:
        self.source = source
        self.media_type = media_type
        self.lock = threading.RLock()
        self.gave_up = False
        self._open_container = open_container
        self._stream = stream
        self._closed = False
        self._container: Container | None = None
        # An MP4's header says all that is needed, and probing it would decode frames.
        self._probe = not source.seekable
        self._open()
        renew_in_child(self)

    def _open(self) -> Container:
        container = self._open_container()
        self.is_mp4 = container.format_name.startswith("mov,")
        self._probe |= not self.is_mp4
        if self._probe:
            container.find_stream_info()
            self.gave_up |= _reported_a_cut()
        self.headers = [_started(header) if self.is_mp4 else header for header in container.streams()]
        self.header = choose_stream(self.headers, self.media_type, self._stream, self.source.name)
        self._stream = self.header.index
        self.codec = Codec.of(container, self._stream)
        container.select([self._stream])
        self._container, self._fresh = container, True
        self._next: int | None = 0
        return container

    @property
    def container(self) -> Container:
        if self._closed:
            raise ClosedError(f"{self.source.name}: the reader is closed")
        return self._container or self._open()

    def _after_fork(self) -> None:
        self.lock = threading.RLock()
        if self.source.seekable:
            self._container = None

    def close(self) -> None:
        """The container goes with its last reference, so a read that is stuck in the source delays nobody."""
        self._closed, self._container = True, None
        self.source.close()

    def rewind(self) -> None:
        """Go to the first packet, with the streams probed. Only opening again is sure to get there."""
        if not (self._fresh and self._probe and self._container):
            self._probe, self._container = True, None
        _ = self.container

    def seek(self, ticks: int) -> bool:
        """Go to a packet at or before a time. False if the demuxer can't."""
        container = self.container
        self._fresh, self._next = False, None
        return container.seek_time(self.header.index, ticks)

    def read_on(self, batch: Packets, most_bytes: int) -> bool:
        """Add the next packets to a batch. False at the end."""
        container = self.container
        self._fresh, self._next = False, None
        log.last_error()
        more = read_on(container, batch, self.header.index, most_bytes)
        self.gave_up |= more is None or _reported_a_cut()
        return bool(more)

    def fetch(self, packets: PacketMap, anchors: Ints, first: int, stop: int) -> Packets:
        """Packet `first` and as many of those before `stop` as make a batch. `anchors` are good places to seek to."""
        sizes = packets.sizes[first : min(stop, first + BATCH_PACKETS)]
        most_bytes = BATCH_BYTES if self.source.remote else _LOCAL_FETCH_BYTES
        count = max(int(sizes.cumsum().searchsorted(most_bytes)), 1)
        with self.lock:
            if packets.contiguous:
                batch = Packets(count)
                batch.read(self.container, packets.positions[first : first + count], sizes)
                if batch.size == sizes[:count].sum():
                    return batch
            elif found := self._find(packets, anchors, first, count):
                self._next = first + count
                return found
        raise SourceError(f"{self.source.name} has changed since it was opened; open it again")

    def _find(self, packets: PacketMap, anchors: Ints, first: int, count: int) -> Packets | None:
        """Seeking lands wherever it likes, so go on only from a packet that we recognise."""
        anchor = int(np.searchsorted(anchors, first, "right")) - 1
        nearest = int(anchors[anchor]) if anchor >= 0 else 0
        _ = self.container
        near = self._next is not None and nearest - _MOST_STRANGERS <= self._next <= first
        if near and (batch := self._read_up_to(packets, self._next, first, count)):
            return batch
        for back in _SEEK_TRIES:
            target = int(anchors[anchor - back]) if anchor >= back else 0
            if self._seek(packets, target) and (batch := self._read_up_to(packets, None, first, count)):
                return batch
            if not target:
                break
        self.rewind()
        return self._read_up_to(packets, 0, first, count)

    def _seek(self, packets: PacketMap, packet: int) -> bool:
        container, flags = self.container, self.container.format_flags
        self._fresh, self._next = False, None
        time = int(packets.times[packet])
        if (flags & (TS_DISCONT | NO_TIMESTAMPS) or time == bits.NO_TIME) and not flags & NO_BYTE_SEEK:
            return container.seek_byte(int(packets.positions[: packet + 1].max(initial=0)))
        return time != bits.NO_TIME and container.seek_time(self.header.index, time)

    def _read_up_to(self, packets: PacketMap, at: int | None, first: int, count: int) -> Packets | None:
        """Read on from packet `at`, or from an unknown one. None if that misses `first`."""
        batch = Packets(count)
        for _ in range(_MOST_STRANGERS if at is None else 0):
            batch = Packets(count)
            self.read_on(batch, 1)
            if not batch or (at := self._recognise(packets, batch)) is not None:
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
    def _recognise(packets: PacketMap, batch: Packets) -> int | None:
        row = bits.describe(batch, "", 0)[0]
        same = np.flatnonzero(packets.checksums == row["checksum"])
        if len(same) > 1 and row["position"] >= 0:
            same = same[packets.positions[same] == row["position"]]
        if len(same) > 1:
            same = same[packets.times[same] == (row["dts"] if row["pts"] == bits.NO_TIME else row["pts"])]
        return int(same[0]) if len(same) == 1 else None
