"""A video stream with its index: hands out packets by number, and checks the index against them."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from mediaio._demux.deferred_packets import DeferredPackets
from mediaio._demux.mp4_packets import Mp4Packets
from mediaio._demux.stream_choice import default_stream
from mediaio._demux.stream_packets import StreamPackets
from mediaio._errors import DecodeError
from mediaio._index.cached_fragments import FragmentPackets
from mediaio._index.frame_clock import Rounding, Timing
from mediaio._index.frame_index import Index
from mediaio._index.index_cache import CacheEntry
from mediaio._index.matroska_blocks import index_from_blocks
from mediaio._index.mp4_tables import index_from_tables
from mediaio._index.packet_scan import index_from_scan
from mediaio._index.timeline import Timeline
from mediaio._io.ffmpeg_errors import translated
from mediaio._types import Ints
from mediaio_ext.core.errors import StaleIndex
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.packet_table import PacketTable, RunPackets


class VideoTrack:
    """A video stream's packets and index. Frames that appear after `until` seconds may be left out of the index."""

    def __init__(self, stream: StreamPackets, index: Index | None = None, until: float = math.inf) -> None:
        self.stream, self.name = stream, stream.name
        self.index = self._find_index(until) if index is None else index
        self._table: tuple[Index, PacketTable] | None = None
        self._slack: tuple[Index, float] | None = None
        self._entries_checked = False

    def cache_entry(self) -> CacheEntry | None:
        stream = self.stream
        # These are looked up before libavformat has numbered the streams.
        is_main = isinstance(stream, Mp4Packets | FragmentPackets) or (
            stream.reader.is_fragmented and default_stream(stream.reader.headers, "video") == stream.header
        )
        return CacheEntry.of(stream.source, "video" if is_main else stream.stream)

    def _find_index(self, until: float) -> Index:
        """By the cheapest method that will do."""
        if (entry := self.cache_entry()) is not None and (state := entry.load()) is not None:
            return Index.from_state(state)
        if (index := index_from_tables(self.stream)) is None:
            index = index_from_blocks(self.stream, until) or index_from_scan(self.stream, until)
        if entry is not None and until == math.inf:
            entry.store(index.to_state())
        return index

    @property
    def timeline(self) -> Timeline:
        index = self.index
        return Timeline(index.timestamps, index.end, self.keyframes, partial(self._slack_of, index), index.costs)

    def _slack_of(self, index: Index) -> float:
        if (known := self._slack) is None or known[0] is not index:
            if isinstance(stream := self.stream, DeferredPackets):  # libavformat would have to open it.
                timing = Timing(stream.time_base, None, 0.0)
            else:
                timing = Timing.of(stream.reader, stream.stream)
            known = self._slack = index, Rounding.of(timing, index.timestamps).slack
        return known[1]

    def table(self, index: Index) -> PacketTable:
        """For the present index, or for one that a rescan has just replaced."""
        if (known := self._table) is None or known[0] is not index:
            stream, source = self.stream, self.stream.source
            fetch = partial(stream.fetch, index.packets, index.layout.entry_packets)
            known = self._table = index, PacketTable(index, stream.codec.name, source.content, fetch, source.remote)
        return known[1]

    def rescan(self, stale: Index, *, strict: bool = True) -> None:
        """With `strict`, it is an error if frames then have other numbers or times."""
        with self.stream.lock.get(), translated(self.name):
            if self.index is stale:
                self.index = index_from_scan(self.stream)
                if (entry := self.cache_entry()) is not None:
                    entry.store(self.index.to_state())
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
            frame = int(self.timeline.at(time)) if on_screen else self.timeline.between(time, None).start
            entry = int(layout.entry_of(np.array(min(frame, len(index) - 1))))
            packet = int(layout.entry_packets[entry])
            try:
                if index.method == "tables":
                    RunPackets(self.table(index), packet).read(packet + 1)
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
                        RunPackets(self.table(index), packet).read(packet + 1)
            except StaleIndex:
                self.rescan(index)
            self._entries_checked = True
        layout = self.index.layout
        # An edit list may hide an entry point's own picture.
        frames = layout.frame_of[layout.entry_packets[0 if layout.clean_start else 1 :]]
        return frames[frames >= 0]
