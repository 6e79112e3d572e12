"""Frames from a source that can't seek, gathered into chunks and given the times that an index would give them."""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Callable, Generator

import numpy as np

from mediaio._decode.device import Array, Device
from mediaio._decode.sequential import SequentialFrames
from mediaio._demux.clock import RunningClock
from mediaio._demux.sources.base import SEEK_REMEDY
from mediaio._errors import DecodeError, NotSeekableError
from mediaio._filters import Conversion
from mediaio._native import translated
from mediaio._read.frames import Frames
from mediaio._read.random_access import lost_frame


class OnePass:
    def __init__(
        self, source: SequentialFrames, device: Device, name: str, repeat: bool, on_truncation: Callable[[int], None]
    ) -> None:
        self._source, self._device, self._name, self._repeat = source, device, name, repeat
        self._on_truncation = on_truncation
        self._unread = threading.Lock()

    def close(self) -> None:
        self._source.close()

    def chunks(self, size: int, conversion: Conversion) -> Generator[Frames, None, None]:
        if not self._unread.acquire(blocking=False):
            raise NotSeekableError(f"{self._name} can't seek, so it can be read only once. {SEEK_REMEDY}")
        clock = RunningClock(self._source.clock)
        arrivals = self._source.arrivals()
        # A frame's length, and a tied frame's time, are known only when a later frame has arrived.
        waiting: deque[tuple[Array, list[bool]]] = deque()
        count = delivered = 0
        previous = None
        try:
            while True:
                with translated(self._name, DecodeError):
                    arrival = next(arrivals, None)
                clock.add(*((math.inf, 0) if arrival is None else (arrival.ticks, arrival.length)))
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
                with translated(self._name, DecodeError):
                    waiting[-1][1].append(arrival.lost or self._source.write(conversion, self._device.address(slot)))
                previous, count = slot, count + 1
        finally:
            self._source.close()
        if self._source.truncated:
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
