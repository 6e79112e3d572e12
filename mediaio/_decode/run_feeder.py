"""Carries out a run: feeds a decoder its packets, and accounts for the frames that come out wrong or not at all."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np
from numpy.typing import NDArray

from mediaio._convert import Conversion
from mediaio._decode.decoder_factory import Addresses, Backend, Engine
from mediaio._decode.plan import Run, packet_of_tag, plan, tag_packets, tainted
from mediaio._demux.packet_inspector import Rows
from mediaio._index.frame_index import Index, Ints
from mediaio._index.video_track import StaleIndex, VideoTrack
from mediaio._runtime import tracing
from mediaio_ext.core.errors import DriverError
from mediaio_ext.decode import decoder as native

WHOLE, DAMAGED, LOST = 0, 1, 2
States = NDArray[np.uint8]
# Past its last wanted frame, an open-ended run reads only this many packets at a time.
_READ_ON = 8


class RunFeeder:
    """A decoder at some place in a stream. It is used by one thread at a time."""

    def __init__(self, track: VideoTrack, index: Index, backend: Backend) -> None:
        self.index = index
        self._track = track
        self._backend = backend
        self._engine: Engine | None = None
        self._section = -1
        self._cancelled = False

    def begin(self, run: Run, threads: int, *, open_ended: bool = False, careful: bool = False) -> None:
        """Go to a run's entry point. An open-ended run never drains the decoder, so that it can be continued."""
        self._run, self._threads, self._open_ended, self._careful = run, threads, open_ended, careful
        self._next = run.first
        self._last_rows: Rows | None = None
        self._alone: int | None = None
        self._ended = self._placed = self._cancelled = False
        self._disposable: set[int] = set()
        self._faults: set[int] = set()

    def can_continue(self, run: Run) -> bool:
        """Whether going on to this run costs no more than starting it afresh."""
        return (
            self._placed
            and self._open_ended
            and self._alone is None
            and run.section == self._section
            and run.frames[0] > self._run.frames[-1]
            and run.first <= self._next
            and (not self._ended or run.stop <= self._next)
        )

    def extend(self, run: Run) -> None:
        self._run = dataclasses.replace(run, first=self._run.first, first_frame=self._run.first_frame)

    def cancel(self) -> None:
        """From any thread: make the current and all later steps return at once."""
        self._cancelled = True
        if (engine := self._engine) is not None:
            engine.decoder.cancelled = True

    def close(self, *, healthy: bool = True) -> None:
        engine, self._engine, self._placed = self._engine, None, False
        if engine is not None:
            engine.close(healthy=healthy)

    @property
    def on_hardware(self) -> bool:
        return self._engine is not None and self._engine.hardware

    def step(
        self,
        conversion: Conversion,
        frames: Ints,
        addresses: Addresses,
        states: States,
        reading: Callable[[], AbstractContextManager[object]],
    ) -> int:
        """Work for a moment on the run's next frames, and return how many are settled. I/O goes in `reading()`."""
        if self._alone is not None and frames[0] != self._alone:
            self._start_again(frames, careful=self._careful)
        try:
            engine = self._place()
            count = len(frames) if self._alone is None else 1
            done, status = engine.fill(conversion, frames[:count], addresses[:count])
        except DriverError as error:
            if not self.on_hardware:
                raise
            self.close(healthy=False)
            self._backend.obstacle = f"NVDEC failed on this stream: {error}"
            return self._start_again(frames, careful=False)

        faults = {packet_of_tag(self.index, tag) for tag in engine.decoder.take_faults()}
        faults = {packet for packet in faults if not self._is_expected(packet)}
        if (faults or status == native.MISSING) and self._can_be_more_careful(engine):
            return self._start_again(frames, careful=True)
        self._faults |= faults
        if self._faults and done:
            self._mark(frames[:done], states[:done])
        if status == native.MISSING and self.index.method == "tables" and not self._faults:
            raise StaleIndex  # nothing is damaged, so the pictures come in another order than the tables say
        if status == native.MISSING and self._may_come_alone(frames[done : done + 1]):
            return done + self._start_again(frames[done:], careful=self._careful, alone=True)
        if status == native.MISSING:
            states[done] = LOST
            return done + 1
        if status == native.HUNGRY and not self._cancelled:
            self._feed(engine, reading)
        return done

    def _place(self) -> Engine:
        engine = self._engine
        if engine is not None and self._placed:
            return engine
        section = self.index.sections[self._run.section]
        hardware = self._backend.choose(section).hardware and not self._careful
        threads = 1 if hardware or self._careful else self._threads
        if engine is None or (self._section, engine.hardware, engine.threads) != (self._run.section, hardware, threads):
            self.close()
            engine = self._backend.open(section, hardware=hardware, threads=threads, index=self.index)
            self._engine, self._section = engine, self._run.section
        engine.decoder.start(*self._backend.colour(section, hardware))
        engine.decoder.shared_packets = self.index.layout.shared_packets
        self._placed = True
        return engine

    def _feed(self, engine: Engine, reading: Callable[[], AbstractContextManager[object]]) -> None:
        run, index, first = self._run, self.index, self._next
        stop = run.stop
        if self._alone is not None:
            stop = plan(index, run.frames[:1])[0].stop
        elif self._open_ended:
            later = index.sections[run.section + 1 : run.section + 2]
            stop = max(stop, min(first + _READ_ON, later[0].first_packet if later else len(index.layout.leading)))
        if first >= stop:
            self._ended = True
            engine.decoder.end()
            return
        with reading(), tracing.Span("demux", self._track.name):
            batch, rows = self._track.fetch(index, first, stop, self._last_rows)
        self._last_rows = rows
        # Where the headers could not tell which packets are frames, they can't tell which are needless.
        disposable = index.sections[run.section].disposable(rows) & (index.method != "decode")
        self._disposable = {packet for packet in self._disposable if packet > first - 64 or packet in self._faults}
        self._disposable.update((disposable.nonzero()[0] + first).tolist())
        engine.decoder.push(batch, tag_packets(index, run, first, disposable, keep_later=self._open_ended))
        self._next += len(batch)
        if len(index.corrupt):
            self._faults.update(index.corrupt[slice(*np.searchsorted(index.corrupt, [first, self._next]))].tolist())

    def _is_expected(self, packet: int) -> bool:
        """The pictures that lead the entry point lack their references, and nothing wanted needs them."""
        layout = self.index.layout
        if not 0 <= packet < len(layout.leading):
            return True
        same_gop = np.searchsorted(layout.entry_packets, [self._run.first, packet], "right")
        undecodable = layout.frame_of[packet] < self._run.first_frame
        return bool(layout.leading[packet] and same_gop[0] == same_gop[1] and undecodable)

    def _can_be_more_careful(self, engine: Engine) -> bool:
        """Only software on one thread says which packet is damaged, and conceals it the same way every time."""
        return not self._backend.selector.demands_hardware if engine.hardware else engine.threads > 1

    def _may_come_alone(self, frame: Ints) -> bool:
        """Damage further on can make a decoder drop a sound frame that it was holding back."""
        explained = any(tainted(self.index, frame, packet, packet in self._disposable)[0] for packet in self._faults)
        return self._alone is None and not explained and self._next > plan(self.index, frame)[0].stop

    def _start_again(self, frames: Ints, *, careful: bool, alone: bool = False) -> int:
        """From the entry point of the first of `frames`. With `alone`, only as far as that one needs."""
        remaining = self._run.frames[self._run.frames >= frames[0]]
        head = plan(self.index, remaining[:1])[0]
        run = dataclasses.replace(head, stop=self._run.stop, frames=remaining)
        cancelled = self._cancelled
        self.begin(run, self._threads, open_ended=self._open_ended, careful=careful)
        self._cancelled, self._alone = cancelled, int(frames[0]) if alone else None
        return 0

    def _mark(self, frames: Ints, states: States) -> None:
        layout = self.index.layout
        entry = layout.entry_packets[layout.entry_of(frames[:1])[0]]
        self._faults = {packet for packet in self._faults if packet >= entry}
        for packet in self._faults:
            states[tainted(self.index, frames, packet, packet in self._disposable)] = DAMAGED
