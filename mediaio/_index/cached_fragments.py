"""Opens a fragmented MP4 whose index is in the cache. libavformat would visit every fragment, a request for each."""

from __future__ import annotations

import copy
from fractions import Fraction

from mediaio._demux import mp4_boxes
from mediaio._demux.deferred_packets import DeferredPackets
from mediaio._demux.mp4_packets import needs_demuxer
from mediaio._demux.stream_packets import StreamPackets
from mediaio._errors import FormatError
from mediaio._index.frame_index import Index
from mediaio._index.index_cache import CacheEntry
from mediaio._io.source import Source, failures
from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.stream_header import Crop
from mediaio_ext.io.bytestream import CallbackBytes

# Enough for probing to learn what it would of the whole file.
_PROBED_PACKETS = 64


class FragmentPackets(DeferredPackets):
    """What decoding needs comes from libavformat's view of the first fragments."""

    def __init__(self, source: Source, index: Index) -> None:
        self._attach(source)
        view, packets = copy.copy(source), index.packets
        view.size = size = int((packets.positions[:_PROBED_PACKETS] + packets.sizes[:_PROBED_PACKETS]).max())
        read = source.content.read
        view.content = CallbackBytes(
            failures(source.name), lambda at, count: read(at, min(count, size - at)), size, True
        )
        start = StreamPackets.open(view, "video", None)
        self._header, self._codec = start.header, start.codec

    @property
    def time_base(self) -> Fraction:
        return self._header.time_base

    @property
    def codec(self) -> Codec:
        return self._demuxed.codec if "_demuxed" in self.__dict__ else self._codec

    @property
    def display_matrix(self) -> tuple[int, ...] | None:
        return self._header.display_matrix

    @property
    def crop(self) -> Crop:
        return self._header.crop


def find_fragments(source: Source, stream: int | None) -> tuple[FragmentPackets, Index] | None:
    """The main video's packets and index, if the cache has that from its fragments' headers."""
    if not source.seekable or source.demuxer is not None or needs_demuxer(source.opening, stream):
        return None
    if source.content.read(4, 4) != b"ftyp" or (entry := CacheEntry.of(source, "video")) is None:
        return None
    if not mp4_boxes.is_fragmented(mp4_boxes.windowed(source.content.read), source.size or 0):
        return None
    if (state := entry.load()) is None or (index := Index.from_state(state)).method != "tables":
        return None
    try:
        return FragmentPackets(source, index), index
    except FormatError:  # Its header may lie beyond those packets.
        return None
