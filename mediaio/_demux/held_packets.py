"""Packets that have been read once to be indexed, and are kept for the decoder."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable

from mediaio._demux.stream_packets import PacketMap, StreamPackets
from mediaio._types import Ints
from mediaio_ext.demux.packets import Packets

Batches = Iterable[tuple[int, Packets]]
"""Each with the number of its first packet, in order."""


class HeldPackets(StreamPackets):
    """Some of a stream's packets, under numbers of their own. Those that are not held are fetched again."""

    def __init__(self, whole: StreamPackets, batches: Batches) -> None:
        super().__init__(whole.reader, whole.stream)
        self._whole, self._batches, self.lock = whole, list(batches), whole.lock

    def fetch(self, packets: PacketMap, anchors: Ints, first: int, stop: int) -> Packets:
        if place := bisect_right(self._batches, first, key=lambda each: each[0]):
            start, batch = self._batches[place - 1]
            if first < start + len(batch):
                return batch.slice(first - start, min(stop - start, len(batch)))
        return self._whole.fetch(packets, anchors, first, stop)
