"""A video stream with its index: hands out packets by number, and checks the index against them."""

from __future__ import annotations

import math

import numpy as np

from mediaio._demux.nal_framing import read_framing
from mediaio._demux.packet_inspector import Rows, has
from mediaio._demux.stream_packets import StreamPackets
from mediaio._errors import DecodeError
from mediaio._index.frame_index import Index
from mediaio._index.mp4_tables import contradict, index_from_tables
from mediaio._index.packet_scan import index_from_scan
from mediaio._index.timeline import TOLERANCE
from mediaio._io.ffmpeg_errors import translated
from mediaio._types import Ints
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.packets import Packets


class StaleIndex(Exception):
    """The packets contradict the container's tables. `VideoTrack.rescan` mends that."""


class RunPackets:
    """Consecutive packets from an entry point on. The first is made ready for a decoder that has seen nothing."""

    def __init__(self, stream: StreamPackets, index: Index, first: int) -> None:
        self.next = first
        self._stream, self._index, self._entering = stream, index, True
        section = index.sections[index.section_of(first)]
        self._frame_numbers = bits.FrameNumbers(section.number_bits, section.signature)

    def read(self, stop: int) -> tuple[Packets, Rows]:
        """The next batch of those before packet `stop`."""
        index, codec, first = self._index, self._stream.codec.name, self.next
        section = index.sections[index.section_of(first)]
        batch = self._stream.fetch(index.packets, index.layout.entry_packets, first, stop)
        rows = bits.describe(batch, codec, read_framing(codec, section.extradata).length_size)
        if index.method == "tables":
            self._frame_numbers.mark(rows)
            not_entry = self._entering and codec in bits.SYNTAXES and not has(rows, bits.ENTRY)[0]
            if not_entry or contradict(rows, section, index.reorder):
                raise StaleIndex
        if self._entering and first >= section.first_packet:
            section.prime(codec, batch, rows)
        self.next, self._entering = first + len(batch), False
        return batch, rows


class VideoTrack:
    """A video stream's packets and index. Frames that appear after `until` seconds may be left out of the index."""

    def __init__(self, stream: StreamPackets, index: Index | None = None, until: float = math.inf) -> None:
        self.stream, self.name = stream, stream.name
        if index is None and stream.reader.is_mp4:
            index = index_from_tables(stream)
        self.index = index_from_scan(stream, until) if index is None else index
        self._entries_checked = False

    def rescan(self, stale: Index, *, strict: bool = True) -> None:
        """With `strict`, it is an error if frames then have other numbers or times."""
        with self.stream.lock.get(), translated(self.name):
            if self.index is stale:
                self.index = index_from_scan(self.stream)
        same = len(self.index) == len(stale) and np.allclose(self.index.timestamps, stale.timestamps, 0, 1e-6)
        if strict and not same:
            raise DecodeError(
                f"{self.name}: its tables listed {len(stale)} frames wrongly, and it has been indexed again from its "
                f"packets, which hold {len(self.index)}; take `len` and `timestamps` afresh and repeat the request"
            )

    def entry_at(self, time: float, *, on_screen: bool) -> tuple[int, float]:
        """The packet to start at for the frame that is on screen at a time, or else for the first from then on.

        The time of the first frame that it gives comes second.
        """
        while True:
            index, layout = self.index, self.index.layout
            after = int(index.timestamps.searchsorted(time + (TOLERANCE if on_screen else -TOLERANCE), "right"))
            entry = int(layout.entry_of(np.array(min(max(after - on_screen, 0), len(index) - 1))))
            packet = int(layout.entry_packets[entry])
            try:
                if index.method == "tables":
                    RunPackets(self.stream, index, packet).read(packet + 1)
            except StaleIndex:
                self.rescan(index, strict=False)
            else:
                return packet, float(index.timestamps[layout.entry_frames[entry]])

    def keyframes(self) -> Ints:
        """The frames at which decoding can start. Those that only a table vouches for are looked at first."""
        index = self.index
        if index.method == "tables" and not self._entries_checked and self.stream.codec.name in bits.SYNTAXES:
            try:
                if len(index.layout.entry_packets) == 1:
                    raise StaleIndex  # or so it may be: some muxers flag nothing but the first
                with translated(self.name):
                    for packet in index.layout.entry_packets.tolist():
                        RunPackets(self.stream, index, packet).read(packet + 1)
            except StaleIndex:
                self.rescan(index)
            self._entries_checked = True
        layout = self.index.layout
        # An edit list may hide an entry point's own picture.
        frames = layout.frame_of[layout.entry_packets[0 if layout.clean_start else 1 :]]
        return frames[frames >= 0]
