"""Frames from a source that can't seek, gathered into chunks and given the times that an index would give them."""

from __future__ import annotations

import itertools
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator

import numpy as np

from mediaio._arrays.device import Array
from mediaio._convert import Conversion
from mediaio._decode.decoder_factory import Backend
from mediaio._decode.packets_in_flight import Arrival
from mediaio._decode.pipe_feeder import SequentialFrames
from mediaio._demux.packet_reader import PacketReader
from mediaio._errors import DecodeError, NotSeekableError
from mediaio._index.frame_clock import RunningClock
from mediaio._index.video_track import clock_of
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.source import SEEK_REMEDY
from mediaio._read.frames import Frames
from mediaio._read.random_access import lost_frame
from mediaio_ext.demux.packets import Packets

_END = Arrival(math.inf, 0, -1)


def _arrivals(demuxer: PacketReader, frames: SequentialFrames) -> Iterator[Arrival]:
    more = True
    while more:
        batch = Packets(1)
        more = demuxer.read_on(batch, 1)
        if batch:
            frames.push(batch)
        if not more:
            frames.end()
        yield from frames.arrivals()
    frames.check_not_empty()


class OnePass:
    def __init__(
        self,
        demuxer: PacketReader,
        backend: Backend,
        threads: int | None,
        repeat: bool,
        on_truncation: Callable[[int], None],
    ) -> None:
        self._demuxer, self._device, self._name, self._repeat = demuxer, backend.device, demuxer.source.name, repeat
        self._on_truncation = on_truncation
        self._unread = threading.Lock()
        self._process = os.getpid()
        self._source = SequentialFrames(demuxer.codec, clock_of(demuxer), backend, threads)
        arrivals = _arrivals(demuxer, self._source)
        self._arrivals = itertools.chain([next(arrivals)], arrivals)
        self.section = self._source.section
        self.clock = RunningClock(self._source.clock)

    def close(self) -> None:
        self._source.close()

    def chunks(self, size: int, conversion: Conversion) -> Generator[Frames, None, None]:
        if not self._unread.acquire(blocking=False):
            raise NotSeekableError(f"{self._name} can't seek, so it can be read only once. {SEEK_REMEDY}")
        clock = self.clock
        # A frame's length, and a tied frame's time, are known only when a later frame has arrived.
        waiting: deque[tuple[Array, list[bool]]] = deque()
        count = delivered = 0
        previous = None
        try:
            while True:
                if self._process != os.getpid():
                    raise NotSeekableError(f"{self._name} can't seek, so a forked process can't read on; open it there")
                with translated(self._name, DecodeError):
                    arrival = next(self._arrivals, None)
                latest = arrival or _END
                clock.add(latest.ticks, latest.length, latest.guessed)
                while waiting and (len(waiting[0][1]) == size or arrival is None) and clock.known >= len(waiting[0][1]):
                    data, damaged = waiting.popleft()
                    if previous is not None and self._repeat:
                        previous = self._private_copy(previous, conversion)
                    numbers = np.arange(delivered, delivered + len(damaged))
                    delivered += len(damaged)
                    yield Frames(data[: len(damaged)], *clock.take(len(damaged)), numbers, np.array(damaged))
                if arrival is None:
                    break
                if arrival.lost and not self._repeat:
                    raise lost_frame(self._name, count)
                if count % size == 0:
                    waiting.append((self._new_block(size, conversion), []))
                slot = waiting[-1][0][count % size]
                if arrival.lost:
                    self._device.copy([(slot, previous)])
                else:
                    with translated(self._name, DecodeError):
                        self._source.write(conversion, self._device.address(slot), self._device.context)
                waiting[-1][1].append(arrival.lost or self._source.is_damaged())
                previous, count = slot, count + 1
        finally:
            self._source.close()
        if self._source.truncated or self._demuxer.gave_up:
            self._on_truncation(count)

    def _new_block(self, size: int, conversion: Conversion) -> Array:
        block = self._device.empty((size, *conversion.shape), conversion.dtype, self._name)
        if (fence := self._device.fence()) is not None:
            fence()
        return block

    def _private_copy(self, frame: Array, conversion: Conversion) -> Array:
        """The caller may draw on a frame that a lost one is yet to repeat."""
        copy = self._new_block(1, conversion)[0]
        self._device.copy([(copy, frame)])
        return copy
