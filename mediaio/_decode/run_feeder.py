"""Carries out a planned run: feeds a decoder its packets, and accounts for frames that come out wrong or not at all."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager

import numpy as np

from mediaio._decode.damage import Fault, Faults
from mediaio._decode.decoder_factory import DecoderFactory, OpenDecoder
from mediaio._decode.frame_targets import DAMAGED, LOST, FrameTarget, States
from mediaio._decode.plan import Run, packet_of_tag, plan, tag_packets
from mediaio._index.frame_index import Index
from mediaio._index.video_track import RunPackets, StaleIndex, VideoTrack
from mediaio._runtime import tracing
from mediaio._types import Addresses, Bools, Ints
from mediaio_ext.core.errors import DriverError
from mediaio_ext.decode import decoder as native

# Past its last wanted frame, an open-ended run reads only this many packets at a time.
_READ_ON = 8


class RunFeeder:
    """A decoder at some place in an indexed stream. It is used by one thread at a time."""

    def __init__(self, track: VideoTrack, index: Index, factory: DecoderFactory) -> None:
        self.index = index
        self._track = track
        self._factory = factory
        self._decoder: OpenDecoder | None = None
        self._cancelled = False

    def begin(self, run: Run, threads: int, *, open_ended: bool = False, careful: bool = False) -> None:
        """Go to a run's entry point. An open-ended run never drains the decoder, so that it can be continued."""
        self._run, self._threads, self._open_ended, self._careful = run, threads, open_ended, careful
        self._packets = RunPackets(self._track.stream, self.index, run.first)
        self._alone: int | None = None
        self._ended = self._placed = self._cancelled = False
        self._disposable: set[int] = set()
        self._faults = Faults()

    def can_continue(self, run: Run) -> bool:
        """Whether going on to this run costs no more than starting it afresh."""
        return (
            self._placed
            and self._open_ended
            and self._alone is None
            and run.section == self._run.section
            and run.frames[0] > self._run.frames[-1]
            and run.first <= self._packets.next
            and (not self._ended or run.stop <= self._packets.next)
        )

    def extend(self, run: Run) -> None:
        self._run = dataclasses.replace(run, first=self._run.first, first_frame=self._run.first_frame)

    def cancel(self) -> None:
        """From any thread: make the current and all later steps return at once."""
        self._cancelled = True
        if (decoder := self._decoder) is not None:
            decoder.native.cancelled = True

    def close(self) -> None:
        decoder, self._decoder, self._placed = self._decoder, None, False
        if decoder is not None:
            decoder.close()

    @property
    def on_hardware(self) -> bool:
        return self._decoder is not None and self._decoder.hardware

    def step(
        self,
        target: FrameTarget,
        frames: Ints,
        addresses: Addresses,
        states: States,
        reading: Callable[[], AbstractContextManager[object]],
    ) -> int:
        """Work for a moment on the run's next frames, and return how many are settled. I/O goes in `reading()`."""
        if self._alone is not None and frames[0] != self._alone:
            self._start_again(frames, careful=self._careful)
        decoder, count = self._place(), len(frames) if self._alone is None else 1
        try:
            done, status = decoder.fill(target, frames[:count], addresses[:count])
        except DriverError as error:
            if not decoder.hardware:
                raise
            self._factory.give_up_hardware(decoder, error)
            return self._start_again(frames, careful=False)

        faults = {packet_of_tag(self.index, tag) for tag in decoder.native.take_faults()}
        faults = {packet for packet in faults if not self._is_expected(packet)}
        if (faults or status == native.MISSING) and self._factory.can_be_more_careful(decoder):
            return self._start_again(frames, careful=True)
        self._blame(faults)
        if self._faults and done:
            self._faults.forget_before(int(self.index.layout.entry_packet_of(frames[0])))
            states[:done][self._spoiled(frames[:done])] = DAMAGED
        if status == native.MISSING and self.index.method == "tables" and not self._faults:
            raise StaleIndex  # nothing is damaged, so the pictures come in another order than the tables say
        if status == native.MISSING and self._may_come_alone(frames[done : done + 1]):
            return done + self._start_again(frames[done:], careful=self._careful, alone=True)
        if status == native.MISSING:
            states[done] = LOST
            return done + 1
        if status == native.HUNGRY and not self._cancelled:
            self._feed(decoder, reading)
        return done

    def _place(self) -> OpenDecoder:
        if self._decoder is None or not self._placed:
            old, self._decoder, section = self._decoder, None, self.index.sections[self._run.section]
            decoder = self._factory.suitable(old, section, self._threads, self.index.reorder, careful=self._careful)
            decoder.native.shared_packets = self.index.layout.shared_packets
            self._decoder, self._placed = decoder, True
        return self._decoder

    def _feed(self, decoder: OpenDecoder, reading: Callable[[], AbstractContextManager[object]]) -> None:
        run, index, first = self._run, self.index, self._packets.next
        stop = run.stop
        if self._alone is not None:
            stop = plan(index, run.frames[:1])[0].stop
        elif self._open_ended:
            later = index.sections[run.section + 1 : run.section + 2]
            stop = max(stop, min(first + _READ_ON, later[0].first_packet if later else len(index.layout.leading)))
        if first >= stop:
            self._ended = True
            decoder.native.end()
            return
        with reading(), tracing.Span("demux", self._track.name):
            batch, rows = self._packets.read(stop)
        # Where the headers could not tell which packets are frames, they can't tell which are needless.
        disposable = index.sections[run.section].disposable(rows) & (index.method != "decode")
        self._disposable = {packet for packet in self._disposable if packet > first - 64}
        self._disposable.update((disposable.nonzero()[0] + first).tolist())
        decoder.native.push(batch, tag_packets(index, run, first, disposable, keep_later=self._open_ended))
        if len(index.corrupt):
            self._blame(index.corrupt[slice(*np.searchsorted(index.corrupt, [first, first + len(batch)]))].tolist())

    def _blame(self, packets: Iterable[int]) -> None:
        entries, leading = self.index.layout.entry_packets, self.index.layout.leading
        for packet in sorted(packets):
            place = int(entries.searchsorted(packet, "right")) - 1
            leads = int(entries[place]) if leading[packet] else None
            self._faults.add(Fault(packet, packet in self._disposable, leads), entries[max(place - leading[packet], 0)])

    def _spoiled(self, frames: Ints) -> Bools:
        layout = self.index.layout
        return np.asarray(self._faults.reach(layout.packet_of[frames], layout.entry_packet_of(frames)))

    def _is_expected(self, packet: int) -> bool:
        """The pictures that lead the entry point lack their references, and nothing wanted needs them."""
        layout = self.index.layout
        if not 0 <= packet < len(layout.leading):
            return True
        same_gop = np.searchsorted(layout.entry_packets, [self._run.first, packet], "right")
        undecodable = layout.frame_of[packet] < self._run.first_frame
        return bool(layout.leading[packet] and same_gop[0] == same_gop[1] and undecodable)

    def _may_come_alone(self, frame: Ints) -> bool:
        """Damage further on can make a decoder drop a sound frame that it was holding back."""
        further = self._packets.next > plan(self.index, frame)[0].stop
        return self._alone is None and not self._spoiled(frame)[0] and further

    def _start_again(self, frames: Ints, *, careful: bool, alone: bool = False) -> int:
        """From the entry point of the first of `frames`. With `alone`, only as far as that one needs."""
        remaining = self._run.frames[self._run.frames >= frames[0]]
        head = plan(self.index, remaining[:1])[0]
        run = dataclasses.replace(head, stop=self._run.stop, frames=remaining)
        cancelled = self._cancelled
        self.begin(run, self._threads, open_ended=self._open_ended, careful=careful)
        self._cancelled, self._alone = cancelled, int(frames[0]) if alone else None
        return 0
