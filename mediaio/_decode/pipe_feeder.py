"""Decodes a video stream from its packets as they come: one pass, with no index, in bounded memory."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Protocol

import numpy as np

from mediaio._decode.decoder_choice import DecoderInfo
from mediaio._decode.decoder_factory import Backend, Engine
from mediaio._decode.packets_in_flight import Arrival, Fed, PacketsInFlight
from mediaio._demux.packet_inspector import Section
from mediaio._demux.picture_format import PictureFormat, check_refusal, check_size
from mediaio._errors import ClosedError, FormatError
from mediaio._index.frame_clock import Clock
from mediaio._index.packet_classifier import ClassifiedPacket, PacketClassifier
from mediaio._runtime import machine, scheduler
from mediaio_ext.convert.sink import Sink
from mediaio_ext.decode import decoder as native
from mediaio_ext.decode.software import HEVC_NEEDS_REFERENCES, SoftwareDecoder
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.packets import Packets

if TYPE_CHECKING:
    from mediaio_ext.cuda.driver import Context

_MOST_THREADS = 8
_LARGEST_PLACEHOLDER = 16
_KEPT_SINKS = 32
_UNKNOWN = PictureFormat(0, 0, "yuv420p", 2, None, None, None, None, (0, 1), None, 0)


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
        self._intake = PacketClassifier(codec, self._name)
        self._waiting: deque[ClassifiedPacket] = deque()
        self._arrived: deque[Arrival] = deque()
        self._ledger = PacketsInFlight()
        self._sinks: dict[tuple[Target, int, int], Sink] = {}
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
                self._ledger.pass_over()
            if not self._waiting:
                self.finished = self._ended
                return False
            self._start()
        self._current().decoder.drop()
        while not self.finished:
            engine = self._current()
            packet, status = engine.decoder.peek()
            self._note_faults(engine)
            if status == native.FILLED and packet in self._ledger.fed:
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
                self._arrived += self._ledger.lost_before(math.inf)
                self.finished = True
        return bool(self._arrived)

    def _arrive(self, engine: Engine, packet: int) -> None:
        decoder = engine.decoder
        if self._packet < 0 and self.section.format is _UNKNOWN and isinstance(decoder, SoftwareDecoder):
            self.section = Section(0, PictureFormat.of(decoder) or _UNKNOWN, self._codec.extradata, enterable=False)
        self._arrived += self._ledger.arrive(packet, all_shown="skip_frame" not in self._backend.options)
        self._packet = packet
        decoder.set_colour(*self._backend.colour(self._ledger.fed[packet].section, engine.hardware))

    def _note_faults(self, engine: Engine) -> None:
        for tag in engine.decoder.take_faults():
            packet = tag if tag >= 0 else native.UNSHOWN - tag
            # With frame threads, the report is about any of the packets in flight.
            self._ledger.blame(range(packet - engine.threads + 1, packet + 1))

    def _feed(self, engine: Engine) -> None:
        batch, rows, traits, begun, spoiled = self._waiting[0]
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

        shown = not (traits & (bits.HIDDEN | bits.DISCARD) or undecodable)
        half = bool(traits & (bits.TOP_FIELD | bits.BOTTOM_FIELD)) and not traits & bits.TWO_PICTURES
        second_field, self._open_field = half and self._open_field, half and not self._open_field
        placeholder = traits & bits.IRREGULAR and row["size"] <= _LARGEST_PLACEHOLDER
        awaited = shown and not second_field and not placeholder
        disposable = bool(traits & bits.DISPOSABLE and section.disposable(rows)[0])
        ticks, length = self.clock.stamp(row), float(row["duration"]) * (1 + half)
        fed = Fed(ticks, length, self.clock.is_guess(row), disposable, section, awaited, spoiled)
        packet = self._ledger.add(fed, is_entry=bool(traits & bits.ENTRY))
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

    def is_damaged(self) -> bool:
        """Of the frame that has arrived. NVDEC knows only after it has been written."""
        return self._ledger.is_damaged(self._packet)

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
