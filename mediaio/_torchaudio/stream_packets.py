"""One pass over a source's packets, of several streams at once."""

from __future__ import annotations

import math
import queue
import re
import threading
from collections import deque
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from mediaio._demux.container_opening import open_container
from mediaio._demux.packet_reader import read_on
from mediaio._errors import SourceTimeoutError
from mediaio._index.frame_clock import Clock, file_start
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.source_opening import open_source
from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.container import Container
from mediaio_ext.demux.packets import Packets


class StreamPackets:
    def __init__(
        self, source: object, container: str | None, options: Mapping[str, Any] | None, timeout: float | None
    ) -> None:
        self.source = open_source(source, container=container, options=options, timeout=timeout)
        self.name = self.source.name
        self.open_container = partial(
            open_container, self.source, container=container, options=options, timeout=timeout
        )
        self.ahead: deque[Packets] = deque()
        """Packets that a seek has read already."""
        self.gave_up = False
        self._selected: set[int] | None = None
        self._reading: queue.SimpleQueue[Packets | BaseException | None] | None = None
        try:
            with translated(self.name):
                self._open()
        except BaseException:
            self.source.close()
            raise
        self.headers = self.container.streams()
        self.metadata = self.container.metadata()
        self.start = file_start(self.headers)

    def _open(self) -> None:
        self.container: Container = self.open_container()
        self.container.find_stream_info()
        self.codecs = [Codec.of(self.container, header.index) for header in self.container.streams()]
        """Each stream's parameters, as of the last packet that was read."""
        self.fresh = True
        if self._selected is not None:
            self.container.select(self._selected)

    def close(self) -> None:
        """The container goes with its last reference, which a read that is stuck in the source may hold."""
        self.source.close()
        self.ahead.clear()
        self.__dict__.pop("container", None)

    def clock(self, stream: int) -> Clock:
        return Clock.of(self.container, self.headers[stream], self.start)

    def span(self, stream: int) -> tuple[float, float]:
        """The seconds between which the container says that a stream plays, if it says."""
        header, origin = self.headers[stream], float(self.start or 0)
        start, end = float((header.start_time or 0) * header.time_base), math.inf
        if header.duration:
            end = start + float(header.duration * header.time_base)
        elif tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", header.metadata.get("DURATION", "")):  # Matroska's
            end = 3600 * float(tag[1]) + 60 * float(tag[2]) + float(tag[3])
        return start - origin, end - origin

    def select(self, streams: Iterable[int]) -> None:
        if (wanted := set(streams)) != self._selected and self._reading is None:
            self._selected = wanted
            self.container.select(wanted)

    def _settle(self) -> None:
        if self._reading is not None:
            self._reading.get()
        self._reading, self.gave_up = None, False
        self.ahead.clear()

    def rewind(self) -> None:
        """Only opening again is sure to get to the first packet."""
        self._settle()
        if not self.fresh:
            self._open()

    def seek(self, stream: int, ticks: int) -> bool:
        self._settle()
        self.fresh = False
        return self.container.seek_time(stream, ticks)

    def skip(self, stream: int, count: int) -> None:
        """Pass over so many packets of a stream, and whatever lies among them."""
        self.fresh = False
        while count > 0 and read_on(self.container, batch := Packets(min(count, 256)), stream, 8 << 20):
            count -= len(batch)

    def _read(self) -> Packets | None:
        self.fresh = False
        more = read_on(self.container, batch := Packets(1), -1, 1)
        self.gave_up |= more is None
        if not batch:
            return None
        # A stream may appear that was not there at the start.
        if (stream := batch.stream(0)) < len(self.codecs) and (extradata := batch.new_extradata(0)):
            self.codecs[stream] = self.codecs[stream].with_extradata(extradata)
        return batch

    def read(self, patience: float | None = None) -> Packets | None:
        """The next packet, or None at the end. A read that outlasts `patience` seconds goes on, for the next call."""
        if self.ahead:
            return self.ahead.popleft()
        if self._reading is None:
            if patience is None or (self.source.seekable and not self.source.remote):
                return self._read()
            self._reading = queue.SimpleQueue()
            threading.Thread(target=self._read_into, args=(self._reading,), name="mediaio-read", daemon=True).start()
        try:
            result = self._reading.get(timeout=patience)
        except queue.Empty:
            waited = 1000 * (patience or 0)
            message = f"{self.name} sent no packet within {waited:g} ms; call again to wait on"
            raise SourceTimeoutError(message) from None
        self._reading = None
        if isinstance(result, BaseException):
            raise result
        return result

    def _read_into(self, results: queue.SimpleQueue[Packets | BaseException | None]) -> None:
        try:
            results.put(self._read())
        except BaseException as error:
            results.put(error)
