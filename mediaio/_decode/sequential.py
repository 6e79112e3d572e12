"""Delivers the frames of a source that can't seek: one pass, with no index, in bounded memory."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mediaio._decode import machine, scheduler
from mediaio._decode.engine import Backend, Engine
from mediaio._demux.demuxer import Demuxer
from mediaio._demux.inspector import JOIN_DISTANCE, Inspector, Rows, Section, has, lost_bytes
from mediaio._demux.order import MOST_REORDER
from mediaio._demux.picture_format import PictureFormat, check_refusal
from mediaio._demux.track import clock_of
from mediaio._errors import FormatError, NotSeekableError
from mediaio._filters import Conversion
from mediaio_ext import bitstream as bits
from mediaio_ext import decoder as native
from mediaio_ext.packets import Packets
from mediaio_ext.software import SoftwareDecoder

_ANY = np.array([native.ANY])
_MOST_THREADS = 8
_LARGEST_PLACEHOLDER = 16
# Packets are remembered for this long after they are fed: more than any decoder holds one back.
_MEMORY = 4 * (MOST_REORDER + _MOST_THREADS)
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


@dataclass(frozen=True)
class Arrival:
    """The next frame. Times are the container's, in ticks; `ticks` may be NaN."""

    ticks: float
    length: float
    lost: bool = False


class SequentialFrames:
    def __init__(self, demuxer: Demuxer, backend: Backend, threads: int | None) -> None:
        self.clock = clock_of(demuxer)
        self.truncated = False
        self._demuxer, self._backend, self._name = demuxer, backend, demuxer.source.name
        self._threads = min(threads or _MOST_THREADS, scheduler.lane("cpu", machine.cores()).fair_share())
        if demuxer.codec.name == "mpeg4":
            self._threads = 1  # with more, a placeholder at the very end becomes a frame
        self._process = os.getpid()
        self._inspector = Inspector(demuxer.codec, self._name)
        self._packets = self._read()
        self._waiting = next(self._packets, None)
        self._fed: dict[int, _Fed] = {}
        self._count = self._entry = self._taint = 0
        self._last_ticks = -math.inf
        self._engine: Engine | None = None
        self._open_field = False
        self._open_start: int | None = None
        if self._waiting is not None:
            self.clock = self.clock.for_packets(self._waiting[1])
        known = self._inspector.sections[:1]
        self.section = known[0] if known else Section(0, _UNKNOWN, demuxer.codec.extradata, enterable=False)
        self._section = self.section
        self._open()
        self._first = self._next_packet()
        assert self._engine is not None
        decoder = self._engine.decoder
        if self._first is None:
            check_refusal(getattr(decoder, "last_error", ""), self._name)
            raise FormatError(f"{self._name}: no frame of its {demuxer.codec.name} stream can be decoded")
        if isinstance(decoder, SoftwareDecoder) and not known and (found := PictureFormat.of(decoder)):
            self.section = Section(0, found, demuxer.codec.extradata, enterable=False)

    def close(self) -> None:
        """The decoder is given back when its last user lets go, which may be another thread in mid-call."""
        self._engine = None

    def _read(self) -> Iterator[tuple[Packets, Rows, bool]]:
        """Each packet, and whether it lost bytes. A partial one at the very end is left out."""
        held: list[tuple[Packets, Rows]] = []  # from one flagged as corrupt on, until it is clear what that meant
        more = True
        while more:
            batch = Packets(1)
            more = self._demuxer.read_on(batch, 1)
            if batch:
                held.append((batch, self._inspector.inspect(batch)))
                del self._inspector.sections[: -JOIN_DISTANCE - 2]
            if not more:
                partial = bool(held) and has(held[-1][1], bits.CORRUPT)[0]
                self.truncated = partial or self._demuxer.gave_up
                del held[len(held) - int(partial) :]
            elif has(held[0][1], bits.CORRUPT)[0] and len(held) <= JOIN_DISTANCE:
                continue
            lost = lost_bytes(np.concatenate([rows for _, rows in held])) if len(held) > 1 else [False] * len(held)
            yield from ((batch, rows, bool(flag)) for (batch, rows), flag in zip(held, lost, strict=True))
            held = []

    def _open(self) -> None:
        hardware = self._backend.choose(self._section).hardware
        self._engine = None
        self._engine = self._backend.open(self._section, hardware=hardware, threads=self._threads, index=None)
        self._engine.decoder.start()
        self._entering = True

    def _current(self) -> Engine:
        if self._process != os.getpid():
            raise NotSeekableError(f"{self._name} can't seek, so a forked process can't read on; open it there")
        _ = self._demuxer.container  # raises if closed
        assert self._engine is not None
        return self._engine

    def _next_packet(self) -> int | None:
        """Decode up to the next frame, and return the number of its packet."""
        while True:
            engine = self._current()
            packet, status = engine.decoder.peek()
            self._note_faults(engine)
            if status == native.FILLED and packet in self._fed:
                return packet
            if status == native.FILLED:
                engine.decoder.drop()
            elif status == native.HUNGRY:
                self._feed(engine)
            elif status == native.MISSING and self._waiting is None:
                return None
            elif status == native.MISSING:
                self._open()

    def _note_faults(self, engine: Engine) -> None:
        for tag in engine.decoder.take_faults():
            packet = tag if tag >= 0 else native.UNSHOWN - tag
            # With frame threads, the report is about any of the packets in flight.
            for suspect in range(packet - engine.threads + 1, packet + 1):
                if suspect in self._fed:
                    self._fed[suspect].faulty = True

    def _feed(self, engine: Engine) -> None:
        self._waiting = self._waiting or next(self._packets, None)
        if self._waiting is None:
            engine.decoder.end()
            return
        batch, rows, corrupt = self._waiting
        section = next((s for s in self._inspector.sections if s.first_packet == self._count), self._section)
        previous, self._section = self._section, section
        # FFmpeg follows a change of format by itself. NVDEC is drained, and chosen afresh.
        if engine.hardware and _geometry(section) != _geometry(previous):
            engine.decoder.end()
            return
        if self._entering and section.enterable:
            section.prime(self._demuxer.codec.name, batch, rows)
        undecodable = engine.hardware and self._leads_the_start(rows)
        self._waiting, self._entering = None, False

        packet, shown = self._count, not (has(rows, bits.HIDDEN | bits.DISCARD)[0] or undecodable)
        self._entry = packet if has(rows, bits.ENTRY)[0] else self._entry
        ticks, length = float(self.clock.stamps(rows)[0]), float(rows["duration"][0])
        half = has(rows, bits.TOP_FIELD | bits.BOTTOM_FIELD)[0] and not has(rows, bits.TWO_PICTURES)[0]
        second_field, self._open_field = half and self._open_field, half and not self._open_field
        placeholder = has(rows, bits.IRREGULAR)[0] and rows["size"][0] <= _LARGEST_PLACEHOLDER
        awaited = shown and not second_field and not placeholder
        disposable = bool(section.disposable(rows)[0])
        self._fed[packet] = _Fed(ticks, length * (1 + half), self._entry, disposable, section, awaited, corrupt)
        old = self._fed.pop(packet - _MEMORY, None)
        if old is not None and old.faulty and not old.disposable:
            self._taint = packet - _MEMORY + 1
        self._count += 1
        engine.decoder.push(batch, np.array([packet if shown else native.UNSHOWN - packet]))

    def _leads_the_start(self, rows: Rows) -> bool:
        """On entering an open GOP, FFmpeg drops the pictures shown before its keyframe. NVDEC shows them garbled."""
        codec, order = self._demuxer.codec.name, int(rows["order"][0])
        if self._entering:
            self._open_start = None if codec == "hevc" or has(rows, bits.RESTART)[0] else order
            return False
        if self._open_start is not None and not has(rows, bits.HIDDEN)[0]:
            if order < self._open_start if codec == "h264" else has(rows, bits.BIDIRECTIONAL)[0]:
                return True
            if not self._open_field:
                self._open_start = None
        return False

    def arrivals(self) -> Iterator[Arrival]:
        """Each frame in turn. One that is not `lost` must be given to `write` before the next is asked for."""
        packet = self._first
        while packet is not None:
            fed = self._fed[packet]
            fed.awaited = False
            yield from self._lost_before(fed.ticks)
            self._take_earliest_time(packet, fed)
            self._last_ticks, self._packet = fed.ticks, packet
            yield Arrival(fed.ticks, fed.length)
            packet = self._next_packet()
        yield from self._lost_before(math.inf)

    def _lost_before(self, ticks: float) -> Iterator[Arrival]:
        late = [
            f for f in self._fed.values() if f.awaited and f.faulty and -math.inf < self._last_ticks < f.ticks < ticks
        ]
        for fed in sorted(late, key=lambda fed: fed.ticks):
            fed.awaited = False
            yield Arrival(fed.ticks, fed.length, lost=True)

    def _take_earliest_time(self, packet: int, fed: _Fed) -> None:
        """Where a container has only decode times, a frame that overtakes others takes the earliest of theirs."""
        for number in range(packet - 1, packet - MOST_REORDER - 1, -1):
            other = self._fed.get(number)
            if other and other.awaited and -math.inf < self._last_ticks < other.ticks < fed.ticks:
                fed.ticks, other.ticks = other.ticks, fed.ticks

    def _is_damaged(self, packet: int, fed: _Fed) -> bool:
        entry = self._fed.get(fed.entry)
        leading = entry is not None and entry.awaited and fed.entry - 1 in self._fed
        start = self._fed[fed.entry - 1].entry if leading else fed.entry
        if fed.faulty or self._taint > start:
            return True
        return any(
            other.faulty
            and not other.disposable
            and start <= number < packet
            # What leads the entry point is no reference for what follows it.
            and (leading or entry is None or not other.ticks < entry.ticks)
            for number, other in self._fed.items()
        )

    def write(self, conversion: Conversion, address: int) -> bool:
        """Convert the frame that has arrived. Returns whether it is damaged."""
        engine, fed = self._current(), self._fed[self._packet]
        engine.decoder.set_colour(*self._backend.colour(fed.section, engine.hardware))
        while not engine.fill(conversion, _ANY, np.array([address], np.uint64))[0]:
            pass
        self._note_faults(engine)
        return self._is_damaged(self._packet, fed)


def _geometry(section: Section) -> tuple[object, ...]:
    return section.format.height, section.format.width, section.format.pixel_format, section.extradata
