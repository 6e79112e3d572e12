"""Feeds a decoder a video stream's packets as they come: one pass, with no index, in bounded memory."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from mediaio._decode.decoder_factory import DecoderFactory, OpenDecoder
from mediaio._decode.frame_targets import DAMAGED, LOST, WHOLE, FrameTarget
from mediaio._decode.packets_in_flight import FEWEST_PACKETS, FedPacket, PacketsInFlight
from mediaio._demux.packet_inspector import Rows, Section
from mediaio._demux.picture_format import PictureFormat, check_refusal
from mediaio._errors import ClosedError, FormatError
from mediaio._index.packet_classifier import ClassifiedPacket, PacketClassifier
from mediaio._runtime import tracing
from mediaio_ext.core.errors import DriverError
from mediaio_ext.core.scheduler import Occupancy
from mediaio_ext.decode import decoder as native
from mediaio_ext.decode.software import HEVC_NEEDS_REFERENCES, SoftwareDecoder
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.packets import Packets

if TYPE_CHECKING:
    from mediaio_ext.cuda.driver import Context

# After so many packets without a fault, the careful decoder hands back to the fast one.
_CAREFUL_PACKETS = 64
_UNKNOWN = PictureFormat(0, 0, "yuv420p", 2, None, None, None, None, (0, 1), None, 0)


Destination: TypeAlias = "tuple[FrameTarget, int, Context | None]"
"""What converts a frame, the address that it goes to, and the GPU whose memory that is."""


@dataclass(slots=True)
class PipeFrame:
    """What is known of a frame so far. `time` and `end`, in seconds, are guesses until they are settled."""

    number: int
    time: float
    end: float
    settled: int = 0  # how many of those two are
    state: int | None = None  # None until it has been written


class PipeFeeder:
    """Decodes a stream without an index: `push` a packet, call `advance` until that gives nothing, and so on.

    As a planned run does, it goes back to the last entry point with another decoder when the hardware fails, at any
    sign of damage, and when pictures turn out to be reordered further. With `midway`, it starts at an entry point.
    """

    def __init__(
        self, factory: DecoderFactory, codec: Codec, threads: int, reorder: int, *, midway: bool, hint: str = ""
    ) -> None:
        """`hint` ends the error for a stream of which nothing can be decoded."""
        self.first = Section(0, _UNKNOWN, codec.extradata, enterable=False)
        """The first section. It is settled once a frame has arrived."""
        self.passed_over = 0
        """How many packets were left out before packet 0."""
        self.newly_fed: deque[FedPacket] = deque(maxlen=FEWEST_PACKETS)
        self.lost: list[FedPacket] = []
        """Those whose frames were due before the one that has arrived. The caller empties both."""
        self.truncated = self.finished = False
        self.options = factory.options
        self._factory, self._codec, self._hint = factory, codec.name, hint
        # With more threads, an MPEG-4 placeholder at the very end becomes a frame.
        self._threads = 1 if codec.name == "mpeg4" else threads
        # Nothing would come of what precedes the first keyframe but errors, which frame threads could blame on it.
        self._midway = midway or (codec.name == "hevc" and HEVC_NEEDS_REFERENCES)
        self._classifier = PacketClassifier(codec, factory.name)
        self._waiting: deque[ClassifiedPacket] = deque()
        self._in_flight = PacketsInFlight(codec.name)
        self._decoder: OpenDecoder | None = None
        self._owed: tuple[Sequence[Destination], PipeFrame] | None = None
        self._drain_at = self._rescued = self._splice = -1
        self._section = self.first
        self._next = self._start = self._replayed = self._careful_until = 0
        self._reorder = reorder if codec.name == "h264" else 0
        self._ended = self._closed = self._careful = self._draining = self._hungry = False

    def close(self) -> None:
        """The decoder is given back when its last user lets go, which may be another thread in mid-call."""
        self._closed, self._decoder = True, None

    def push(self, batch: Packets | None) -> None:
        """A batch of one packet, which is changed; or None at the end."""
        if batch is None:
            last, self.truncated = self._classifier.end()
            self._waiting += last
            self._ended = True
        else:
            self._waiting += self._classifier.add(batch)

    @property
    def last_rows(self) -> Rows:
        """Those of the latest packet that was pushed, whether or not it has a frame."""
        return self._classifier.last_rows

    @property
    def sees_damage(self) -> bool:
        return bool(self._in_flight.faults)

    @property
    def has_packets(self) -> bool:
        return bool(self._in_flight.count or self.passed_over)

    def check_not_empty(self) -> None:
        if self._in_flight.last is None:
            check_refusal(getattr(self._decoder and self._decoder.native, "last_error", ""), self._factory.name)
            raise FormatError(f"{self._factory.name}: no frame of its {self._codec} stream can be decoded{self._hint}")

    def advance(self) -> FedPacket | None:
        """Decode up to the next frame, which can then be written. None if that needs more packets, or at the end."""
        if self._decoder is None and not self._closed and not self._begin():
            return None
        self._current().drop()
        if self._owed is None and self._drain_at < 0:
            self._change_decoder_if_due()
        while (fed := self._decode()) is not None and self._owed is not None and fed is self._in_flight.last:
            self.write(*self._owed)
            self._current().drop()
        if self._owed is not None and (fed is not None or self.finished):
            self._owed[1].state, self._owed = LOST, None
        if fed is not None:
            self._arrive(fed)
        elif self.finished:
            self.lost += self._in_flight.lost_before(None)
        return fed

    def write(self, destinations: Sequence[Destination], frame: PipeFrame) -> None:
        """Convert the frame that has arrived, and set its state.

        NVDEC tells of damage, and may fail, only now. The frame is then written when the next decoder comes to it.
        """
        decoder, fed, self._owed = self._current(), self._in_flight.last, (destinations, frame)
        assert fed is not None
        decoder.native.set_colour(*self._factory.colour(fed.section, decoder.backend))
        try:
            for destination in destinations:
                decoder.show(*destination)
        except DriverError as error:
            return self._replace_failed(decoder, error)
        if not self._heed_faults(decoder):
            frame.state, self._owed = DAMAGED if self._in_flight.is_spoiled(fed) else WHOLE, None

    def _current(self) -> OpenDecoder:
        if (decoder := self._decoder) is None or self._closed:
            raise ClosedError(f"{self._factory.name}: the reader is closed")
        return decoder

    def _begin(self) -> bool:
        while self._midway and self._waiting and self._waiting[0].section is None:
            self._waiting.popleft()
            self.passed_over += 1
        if self._waiting:
            self.first = self._section = self._waiting[0].section or self.first
            self._start_at(0)
        self.finished = self._ended and not self._waiting
        return bool(self._waiting)

    def _start_at(self, number: int) -> None:
        old, self._decoder, fed = self._decoder, None, self._in_flight.fed.get(number)
        section = fed.section if fed else (self._waiting and self._waiting[0].section) or self._section
        self._reorder = max(self._reorder, self._waiting[0].reorder if self._waiting else 0)
        decoder = self._factory.suitable(old, section, self._threads, self._reorder, careful=self._careful)
        # FFmpeg's frame threads spend much of their time waiting for each other.
        self._occupancy = Occupancy(decoder.backend.pool(), (decoder.threads + 1) // 2)
        self._decoder, self._next, self._start, self._draining = decoder, number, number, False
        self._replayed, self._hungry = self._in_flight.count, False

    def _change_decoder_if_due(self) -> None:
        """Just after an entry point's frame, another decoder has the least to catch up on."""
        decoder, last = self._current(), self._in_flight.last
        if last is None or last.number != last.entry or self._start == last.number or not last.section.enterable:
            return
        was_careful, self._careful = self._careful, self._careful and last.number < self._careful_until
        outgrown = (self._reorder > decoder.reorder and decoder.backend.libavcodec) or not decoder.section.enterable
        other = self._factory.backend(last.section, careful=self._careful) is not decoder.backend
        if was_careful != self._careful or outgrown or other:
            self._start_at(last.number)

    def _decode(self) -> FedPacket | None:
        while not self.finished:
            if self._hungry and (self._next < self._in_flight.count or self._waiting):
                self._feed(self._current())
            elif self._hungry and self._ended:
                self._current().end()
            elif self._hungry:
                break
            decoder, self._hungry = self._current(), False
            try:
                with self._occupancy:
                    tag, status = self._peek(decoder)
            except DriverError as error:
                self._replace_failed(decoder, error)
                continue
            if self._heed_faults(decoder):
                continue
            if status == native.FILLED:
                if (fed := self._in_flight.fed.get(tag)) is not None and self._is_wanted(fed):
                    if not self._rescues_one_before(fed):
                        return fed
                else:
                    decoder.native.drop()
            elif status == native.HUNGRY:
                self._hungry = True
            elif status == native.MISSING and self._next == self._drain_at:
                self._drain_at = -1
                self._go_back()
            elif status == native.MISSING and self._draining:
                self._start_at(self._next)
            elif status == native.MISSING:
                self.finished = True
        return None

    def _peek(self, decoder: OpenDecoder) -> tuple[int, int]:
        with tracing.Span("decode", self._factory.name, decoder.backend.name if decoder.hardware else "software"):
            return decoder.native.peek()

    def _is_wanted(self, fed: FedPacket) -> bool:
        """A packet may hold several frames, but after going back it gives those again that have arrived."""
        again = self._owed is not None or fed.number >= self._replayed
        return not fed.arrived or (fed is self._in_flight.last and again)

    def _rescues_one_before(self, fed: FedPacket) -> bool:
        """Decode only as far as the sound frames need that damage has held up, and then start again."""
        held = self._in_flight.overtaken(fed)
        if held is None or held.number <= self._rescued or self._in_flight.restart is None:
            return False
        self._rescued, self._drain_at = held.number, held.number + held.packet.fields
        return self._go_back()

    def _arrive(self, fed: FedPacket) -> None:
        if self.first.format is _UNKNOWN and isinstance((decoder := self._current()).native, SoftwareDecoder):
            self.first = Section(0, PictureFormat.of(decoder.native) or _UNKNOWN, self.first.extradata, enterable=False)
        fed.arrived = True
        self.lost += self._in_flight.lost_before(fed)
        self._in_flight.arrive(fed)

    def _go_back(self) -> bool:
        """Start again at the last entry point, if the packets since then are still there."""
        if (number := self._in_flight.restart) is not None:
            self._start_at(number)
        return number is not None

    def _replace_failed(self, decoder: OpenDecoder, error: DriverError) -> None:
        if not decoder.hardware:
            raise error
        self._factory.give_up_hardware(decoder, error)
        if not self._go_back():
            self._in_flight.blame(range(oldest := next(iter(self._in_flight.fed)), self._in_flight.count))
            self._start_at(oldest)

    def _heed_faults(self, decoder: OpenDecoder) -> bool:
        """Whether a more careful decoder has taken over."""
        for tag in decoder.native.take_faults():
            number = tag if tag >= 0 else native.UNSHOWN - tag
            fed = self._in_flight.fed.get(number) if decoder.threads == 1 else None
            if fed is not None and self._lacks_references(fed):
                continue
            # Where an edit list jumps, a hidden keyframe may clash with the pictures that the decoder still has.
            if fed is not None and not fed.shown and self._start != number == fed.entry != self._splice:
                self._splice = number
                if self._go_back():
                    return True
            self._careful_until = self._next + _CAREFUL_PACKETS
            if self._factory.can_be_more_careful(decoder) and self._in_flight.restart is not None:
                self._careful = True
                return self._go_back()
            # With frame threads, the report is about any of the packets in flight.
            self._in_flight.blame(range(number - decoder.threads + 1, number + 1))
        return False

    def _feed(self, decoder: OpenDecoder) -> None:
        if self._next == self._drain_at:
            return decoder.native.end()
        fed = self._in_flight.fed.get(self._next)
        packet = self._waiting[0] if fed is None else fed.packet
        # FFmpeg follows a change of format by itself. Hardware is drained, and chosen afresh.
        changed = decoder.hardware and packet.section and _geometry(packet.section) != _geometry(decoder.section)
        if changed or self._start != self._next == self._splice:
            self._draining = True
            decoder.native.end()
            return
        if packet.reorder > self._reorder:
            self._reorder = packet.reorder
            if decoder.backend.libavcodec and packet.reorder > decoder.reorder and self._go_back():
                return
        fed = fed or self._take_waiting()
        batch, self._next = packet.batch, self._next + 1
        if fed.number == self._start and fed.section.enterable:
            bits.prime(self._codec, fed.section, batch := batch.slice(0, 1))
        skipped = packet.leading and fed.entry == self._start and (not fed.shown or self._has_shown(self._start))
        tag = native.SKIP if skipped else fed.number if fed.shown else native.UNSHOWN - fed.number
        decoder.native.push(batch, np.array([tag]))

    def _take_waiting(self) -> FedPacket:
        packet = self._waiting.popleft()
        self._section = packet.section or self._section
        fed = self._in_flight.add(packet, self._section)
        # On entering an open GOP, FFmpeg drops the pictures shown before its keyframe. NVDEC shows them garbled.
        # In HEVC both drop them, and know which can be decoded after all.
        fed.shown &= self._codec == "hevc" or not self._lacks_references(fed)
        self.newly_fed.append(fed)
        return fed

    def _lacks_references(self, fed: FedPacket) -> bool:
        """Whether it leads the open GOP at which this decoder has started."""
        entry = self._in_flight.fed.get(self._start) if fed.packet.leading and fed.entry == self._start else None
        return entry is not None and not entry.packet.traits & bits.RESTART

    def _has_shown(self, number: int) -> bool:
        return (fed := self._in_flight.fed.get(number)) is None or fed.arrived


def _geometry(section: Section) -> tuple[object, ...]:
    return section.format.height, section.format.width, section.format.pixel_format, section.extradata
