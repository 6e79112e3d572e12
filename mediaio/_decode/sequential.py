"""Decodes a video stream from its packets as they come: one pass, with no index, in bounded memory."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from mediaio._decode import machine, scheduler
from mediaio._decode.engine import Backend, Engine
from mediaio._decode.selection import DecoderInfo
from mediaio._demux.clock import Clock
from mediaio._demux.inspector import Section
from mediaio._demux.intake import Intake, Packet
from mediaio._demux.order import MOST_REORDER
from mediaio._demux.picture_format import PictureFormat, check_refusal, check_size
from mediaio._errors import ClosedError, FormatError
from mediaio_ext import bitstream as bits
from mediaio_ext import decoder as native
from mediaio_ext.codec import Codec
from mediaio_ext.packets import Packets
from mediaio_ext.sink import Sink
from mediaio_ext.software import HEVC_NEEDS_REFERENCES, SoftwareDecoder

if TYPE_CHECKING:
    from mediaio_ext.driver import Context

_MOST_THREADS = 8
_LARGEST_PLACEHOLDER = 16
# Packets are remembered for this long after they are fed: more than any decoder holds one back.
_MEMORY = 4 * (MOST_REORDER + _MOST_THREADS)
_KEPT_SINKS = 32
_UNKNOWN = PictureFormat(0, 0, "yuv420p", 2, None, None, None, None, (0, 1), None, 0)


@dataclass
class _Fed:
    """A packet that has gone into the decoder."""

    ticks: float
    length: float
    entry: int  # the last entry point up to it
    disposable: bool
    section: Section
    awaited: bool  # its frame has yet to come out
    faulty: bool
    leading: bool = False  # it is shown before its entry point, and is no reference for what follows that


@dataclass(frozen=True)
class Arrival:
    """The next frame. Times are the container's, in ticks; `ticks` may be NaN."""

    ticks: float
    length: float
    packet: int
    lost: bool = False


class Target(Protocol):
    """What makes sinks, as a Conversion does."""

    def sink(self, height: int, width: int, context: Context | None = None) -> Sink: ...


class SequentialFrames:
    """`push` a packet, take its `arrivals`, and so on; then `end`, and take the last arrivals.

    With `midway`, decoding starts at the first entry point, and the frames that lead it are left out. With `eager`,
    latency does not matter, and there are more threads than cores, so that none idles while a frame is being used.
    """

    def __init__(
        self,
        codec: Codec,
        clock: Clock,
        backend: Backend,
        threads: int | None,
        *,
        midway: bool = False,
        eager: bool = False,
    ) -> None:
        self.clock = clock
        self.section = Section(0, _UNKNOWN, codec.extradata, enterable=False)
        """The first one. Like `clock`, it is settled once a frame has arrived."""
        self.truncated = self.finished = False
        self._codec, self._backend, self._name, self._midway = codec, backend, backend.selector.name, midway
        # Nothing would come of what precedes the first keyframe but errors, which frame threads could blame on it.
        self._midway |= codec.name == "hevc" and HEVC_NEEDS_REFERENCES
        self._threads = min(threads or _MOST_THREADS, scheduler.lane("cpu", machine.cores()).fair_share())
        if eager and threads is None and self._threads > 1:
            self._threads = min(scheduler.lane("cpu", machine.cores()).fair_share() + 2, 2 * _MOST_THREADS)
        if codec.name == "mpeg4":
            self._threads = 1  # with more, a placeholder at the very end becomes a frame
        self._intake = Intake(codec, self._name)
        self._waiting: deque[Packet] = deque()
        self._arrived: deque[Arrival] = deque()
        self._fed: dict[int, _Fed] = {}
        self._sinks: dict[tuple[Target, int, int], Sink] = {}
        self._count = self._entry = self._taint = 0
        self._last_fault = -math.inf
        self._last_ticks = self._entry_ticks = -math.inf
        self._packet = -1
        self._engine: Engine | None = None
        self._section = self.section
        self._ended = self._closed = self._open_field = False
        self._open_start: int | None = None

    def close(self) -> None:
        """The decoder is given back when its last user lets go, which may be another thread in mid-call."""
        self._closed, self._engine, self._sinks = True, None, {}

    @property
    def hardware(self) -> bool:
        """Whether the frame that has arrived is in NVDEC's memory."""
        return self._current().hardware

    @property
    def decoder(self) -> DecoderInfo:
        return self._backend.choose(self.section)

    def push(self, batch: Packets) -> None:
        """A batch of one packet, which is changed."""
        self._waiting += self._intake.add(batch)

    def end(self) -> None:
        last, self.truncated = self._intake.end()
        self._waiting += last
        self._ended = True

    def arrivals(self) -> Iterator[Arrival]:
        """The frames that are ready. One that is not `lost` can be written until the next is asked for."""
        while self._arrived or self._advance():
            yield self._arrived.popleft()

    def check_not_empty(self) -> None:
        if self._packet < 0:
            check_refusal(getattr(self._engine and self._engine.decoder, "last_error", ""), self._name)
            raise FormatError(f"{self._name}: no frame of its {self._codec.name} stream can be decoded")

    def _start(self) -> None:
        first = self._waiting[0]
        self.clock = self.clock.for_packets(first.rows)
        self.section = self._section = first.section or self.section
        self._open()

    def _open(self) -> None:
        hardware = self._backend.choose(self._section).hardware
        self._engine = None
        self._engine = self._backend.open(self._section, hardware=hardware, threads=self._threads, index=None)
        if self._midway and self._codec.name == "h264" and isinstance(self._engine.decoder, SoftwareDecoder):
            self._engine.decoder.trust_entry_points()
        self._engine.decoder.start()
        self._entering = True

    def _current(self) -> Engine:
        if (engine := self._engine) is None or self._closed:
            raise ClosedError(f"{self._name}: the reader is closed")
        return engine

    def _advance(self) -> bool:
        """Decode up to the next frame. False if that needs more packets, or if there are no more frames."""
        if self._engine is None and not self._closed:
            while self._midway and self._waiting and self._waiting[0].section is None:
                self._waiting.popleft()
                self._count += 1
            if not self._waiting:
                self.finished = self._ended
                return False
            self._start()
        self._current().decoder.drop()
        while not self.finished:
            engine = self._current()
            packet, status = engine.decoder.peek()
            self._note_faults(engine)
            if status == native.FILLED and packet in self._fed:
                self._arrive(engine, packet)
                return True
            if status == native.FILLED:
                engine.decoder.drop()
            elif status == native.HUNGRY and self._waiting:
                self._feed(engine)
            elif status == native.HUNGRY and self._ended:
                engine.decoder.end()
            elif status == native.HUNGRY:
                return False
            elif status == native.MISSING and self._waiting:
                del engine  # so that its session can serve the next
                self._open()
            elif status == native.MISSING:
                self._lose_before(math.inf)
                self.finished = True
        return bool(self._arrived)

    def _arrive(self, engine: Engine, packet: int) -> None:
        decoder = engine.decoder
        if self._packet < 0 and self.section.format is _UNKNOWN and isinstance(decoder, SoftwareDecoder):
            self.section = Section(0, PictureFormat.of(decoder) or _UNKNOWN, self._codec.extradata, enterable=False)
        fed = self._fed[packet]
        fed.awaited = False
        self._lose_before(fed.ticks)
        self._take_earliest_time(packet, fed)
        self._last_ticks, self._packet = fed.ticks, packet
        self._arrived.append(Arrival(fed.ticks, fed.length, packet))
        decoder.set_colour(*self._backend.colour(fed.section, engine.hardware))

    def _note_faults(self, engine: Engine) -> None:
        for tag in engine.decoder.take_faults():
            packet = tag if tag >= 0 else native.UNSHOWN - tag
            # With frame threads, the report is about any of the packets in flight.
            for suspect in range(packet - engine.threads + 1, packet + 1):
                if suspect in self._fed:
                    self._fed[suspect].faulty = True
                    self._last_fault = self._count

    def _feed(self, engine: Engine) -> None:
        batch, rows, traits, begun, corrupt = self._waiting[0]
        section = begun or self._section
        previous, self._section = self._section, section
        # FFmpeg follows a change of format by itself. NVDEC is drained, and chosen afresh.
        if engine.hardware and section is not previous and _geometry(section) != _geometry(previous):
            engine.decoder.end()
            return
        if self._entering and section.enterable:
            section.prime(self._codec.name, batch, rows)
        row = rows[0]
        undecodable = (engine.hardware or self._midway) and self._leads_the_start(traits, int(row["order"]))
        self._waiting.popleft()
        self._entering = False

        packet, shown = self._count, not (traits & (bits.HIDDEN | bits.DISCARD) or undecodable)
        self._entry = packet if traits & bits.ENTRY else self._entry
        ticks, length = self.clock.stamp(row), float(row["duration"])
        half = bool(traits & (bits.TOP_FIELD | bits.BOTTOM_FIELD)) and not traits & bits.TWO_PICTURES
        second_field, self._open_field = half and self._open_field, half and not self._open_field
        placeholder = traits & bits.IRREGULAR and row["size"] <= _LARGEST_PLACEHOLDER
        awaited = shown and not second_field and not placeholder
        disposable = bool(traits & bits.DISPOSABLE and section.disposable(rows)[0])
        self._fed[packet] = _Fed(ticks, length * (1 + half), self._entry, disposable, section, awaited, corrupt)
        self._last_fault = packet if corrupt else self._last_fault
        self._entry_ticks = ticks if packet == self._entry else self._entry_ticks
        self._fed[packet].leading = ticks < self._entry_ticks
        old = self._fed.pop(packet - _MEMORY, None)
        if old is not None and old.faulty and not old.disposable and not old.leading:
            self._taint = packet - _MEMORY + 1
        self._count += 1
        tag = native.SKIP if undecodable and self._midway else packet if shown else native.UNSHOWN - packet
        engine.decoder.push(batch, np.array([tag]))

    def _leads_the_start(self, traits: int, order: int) -> bool:
        """On entering an open GOP, FFmpeg drops the pictures shown before its keyframe. NVDEC shows them garbled."""
        codec = self._codec.name
        if self._entering:
            self._open_start = None if codec == "hevc" or traits & bits.RESTART else order
            return False
        if self._open_start is not None and not traits & bits.HIDDEN:
            if order < self._open_start if codec == "h264" else traits & bits.BIDIRECTIONAL:
                return True
            if not self._open_field:
                self._open_start = None
        return False

    @property
    def _remembers_faults(self) -> bool:
        return self._count - self._last_fault <= _MEMORY

    def _lose_before(self, ticks: float) -> None:
        late = [
            (fed.ticks, packet, fed)
            for packet, fed in (self._fed.items() if self._remembers_faults else ())
            if fed.awaited and fed.faulty and -math.inf < self._last_ticks < fed.ticks < ticks
        ]
        for _, packet, fed in sorted(late):
            fed.awaited = False
            self._arrived.append(Arrival(fed.ticks, fed.length, packet, lost=True))

    def _take_earliest_time(self, packet: int, fed: _Fed) -> None:
        """Where a container has only decode times, a frame that overtakes others takes the earliest of theirs."""
        if packet == fed.entry or "skip_frame" in self._backend.options:
            return  # what is still awaited has not been overtaken, but left out
        for number in range(packet - 1, packet - MOST_REORDER - 1, -1):
            other = self._fed.get(number)
            if other and other.awaited and -math.inf < self._last_ticks < other.ticks < fed.ticks:
                fed.ticks, other.ticks = other.ticks, fed.ticks

    def is_damaged(self) -> bool:
        """Of the frame that has arrived. NVDEC knows only after it has been written."""
        packet, fed = self._packet, self._fed[self._packet]
        entry = self._fed.get(fed.entry)
        leading = entry is not None and entry.awaited and fed.entry - 1 in self._fed
        start = self._fed[fed.entry - 1].entry if leading else fed.entry
        if fed.faulty or self._taint > start:
            return True
        return self._remembers_faults and any(
            other.faulty and not other.disposable and start <= number < packet and (leading or not other.leading)
            for number, other in self._fed.items()
        )

    def write(self, target: Target, address: int, context: Context | None) -> None:
        """Convert the frame that has arrived, into a GPU's memory or the host's. It may be written several times."""
        engine = self._current()
        decoder = engine.decoder
        key = target, decoder.height, decoder.width
        if (sink := self._sinks.get(key)) is None:
            check_size(decoder.height, decoder.width, self._name)
            if len(self._sinks) == _KEPT_SINKS or any(other[1:] != key[1:] for other in self._sinks):
                self._sinks = {}
            sink = self._sinks[key] = target.sink(decoder.height, decoder.width, context)
        decoder.show(sink, address)
        self._note_faults(engine)


def _geometry(section: Section) -> tuple[object, ...]:
    return section.format.height, section.format.width, section.format.pixel_format, section.extradata
