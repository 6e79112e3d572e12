"""Delivers frames by number from an indexed stream: all at once, or block by block with read-ahead."""

from __future__ import annotations

import os
import weakref
from collections import deque
from collections.abc import Generator

import numpy as np

from mediaio._arrays.device import Array
from mediaio._convert import Conversion
from mediaio._decode import idle_decoders
from mediaio._decode.decode_job import DecodeJob
from mediaio._decode.decoder_factory import Addresses, Backend
from mediaio._decode.plan import Run, divide, plan
from mediaio._decode.run_feeder import States
from mediaio._decode.spreading import Allowance, Spread, decoder_slots, spread
from mediaio._errors import ClosedError, LimitError
from mediaio._index.frame_index import Index, Ints
from mediaio._index.video_track import StaleIndex, VideoTrack
from mediaio._runtime import machine, scheduler
from mediaio._runtime.turns import OPENING

# Read-ahead is earned: it reaches at most this many times as far as the loop has come.
_RAMP = 16
# A GOP is shared among idle engines if so many of its pixels are wanted: about 10 ms of work.
_WORTH_DIVIDING, _MOST_PARTS = 16_000_000, 3


class IndexedFrames:
    def __init__(self, track: VideoTrack, backend: Backend, threads: int | None) -> None:
        self.track = track
        self._backend = backend
        self._device = backend.device
        self._threads = threads
        self._jobs: set[DecodeJob] = set()
        self._closed = False
        self._last_frame: int | None = None
        self._ticket = object()
        self._unpark = weakref.finalize(self, idle_decoders.drop, self._ticket)
        self._unpark.atexit = False

    def close(self) -> None:
        self._closed = True
        for job in self._jobs.copy():
            job.cancel(wait=True)
        self._unpark()

    def limit_threads(self, threads: int) -> None:
        self._threads = min(threads, self._threads or threads)

    def _job(
        self, index: Index, frames: Ints, conversion: Conversion, block: int = 0, memory: int = 0
    ) -> tuple[DecodeJob, Spread, int]:
        """A job, how it is spread, and the memory of each of its decoders. `block` is 0 without read-ahead."""
        layout = index.layout
        section = index.sections[index.section_of(layout.entry_packets[layout.entry_of(frames[-1:])[0]])]
        hardware = self._backend.choose(section).hardware
        most = self._backend.engines(section) if hardware else machine.cores()
        if hardware:
            lane = scheduler.lane(self._device.name, decoder_slots(self._backend.engines()))
        else:
            lane = scheduler.lane("cpu", most)
        most = min(most, self._threads or most)
        runs = plan(index, frames, most)
        pixels = section.format.height * section.format.width
        alone = lane.idle and not OPENING.taken
        if hardware and not block and alone and (parts := min(most // len(runs), _MOST_PARTS)) > 1:
            runs = [
                part
                for run in runs
                for part in (divide(index, run, parts) if len(run.frames) * pixels >= _WORTH_DIVIDING else [run])
            ]
        decoder_bytes = self._backend.decoder_bytes(section, hardware)
        allowance = Allowance(memory, conversion.frame_bytes, decoder_bytes, block) if block else None
        shared = spread(runs, pixels, most, hardware, allowance)
        if self._threads is not None:
            shared = Spread(shared.width, max(min(shared.threads, most // shared.width), 1), shared.ahead)
        job = DecodeJob(self.track, index, self._backend, conversion, frames, runs, lane, shared.width, shared.threads)
        if not block:
            self._follow_on(job, runs[0])
        self._jobs.add(job)
        if self._closed:
            raise ClosedError(f"{self.track.name}: the reader is closed")
        lane.add(job)
        return job, shared, decoder_bytes

    def _follow_on(self, job: DecodeJob, run: Run) -> None:
        """When requests move forwards within a GOP, keep the decoder between them instead of draining it."""
        last, self._last_frame = self._last_frame, int(job.frames[-1])
        cursor = idle_decoders.take(self._ticket)
        if cursor is not None and cursor.index is job.index and cursor.can_continue(run):
            job.continue_from(cursor)
        elif cursor is not None:
            cursor.close()
        job.open_ended = last is not None and run.first_frame - 1 <= last < run.frames[0]

    def _addresses(self, array: Array, slots: Ints, conversion: Conversion) -> Addresses:
        return np.asarray(slots * conversion.frame_bytes + self._device.address(array), np.uint64)

    def read(self, frames: Ints, slots: Ints, conversion: Conversion, out: Array) -> States:
        """Write each frame, of some that rise strictly, to its slot in `out`."""
        while True:
            index = self.track.index
            job, _, _ = self._job(index, frames, conversion)
            try:
                job.provide([(out, self._addresses(out, slots, conversion))], self._device.fence())
                job.wait(len(frames))
            except StaleIndex:
                pass
            else:
                if job.last_cursor is not None and not self._closed:
                    idle_decoders.park(self._ticket, job.last_cursor)
                return job.states
            finally:
                job.cancel(wait=True)
                self._jobs.discard(job)
            self.track.rescan(index)

    def blocks(self, frames: Ints, size: int, conversion: Conversion) -> Generator[tuple[Array, States], None, None]:
        """Arrays of `size` frames each, of some that rise strictly."""
        done = 0
        while done < len(frames):
            done += yield from self._blocks(self.track.index, frames[done:], size, conversion)

    def _blocks(
        self, index: Index, frames: Ints, size: int, conversion: Conversion
    ) -> Generator[tuple[Array, States], None, int]:
        """Returns how many frames it delivered: fewer than all after a rescan, or in a forked child."""
        budget, account, process = self._device.budget, object(), os.getpid()
        job = None
        try:
            job, shared, decoder_bytes = self._job(index, frames, conversion, size, budget.join(account))
            reserved = False
            ready: deque[tuple[Array, int]] = deque()  # each with what it costs the budget
            for start in range(0, len(frames), size):
                if process != os.getpid():
                    return start
                stop = min(start + size, len(frames))
                reach = min(stop + min(shared.ahead, _RAMP * start), len(frames))
                reserved = reserved or (start > 0 and budget.take(account, (shared.width - 1) * decoder_bytes))
                # Small blocks are allocated several at a time, to save on fences and on waking workers.
                if job.room < stop or 8 * (reach - job.room) >= reach - stop or reach == len(frames):
                    self._allocate(job, ready, size, reach if reserved else stop, account)
                try:
                    job.wait(stop)
                except StaleIndex:
                    job.cancel(wait=True)
                    self.track.rescan(index)
                    return start
                budget.give_back(account, ready[0][1])
                if stop == len(frames):
                    job.cancel(wait=True)
                    budget.leave(account)
                yield ready.popleft()[0], job.states[start:stop]
            return len(frames)
        finally:
            budget.leave(account)
            if job is not None:
                job.cancel(wait=False)
                self._jobs.discard(job)

    def _allocate(
        self, job: DecodeJob, ready: deque[tuple[Array, int]], size: int, reach: int, account: object
    ) -> None:
        """Give the job blocks up to frame `reach`. All but the one that is due count against the budget."""
        conversion, budget = job.conversion, self._device.budget
        parts = []
        for start in range(job.room, reach, size):
            count = min(size, len(job.frames) - start)
            cost = count * conversion.frame_bytes if ready else 0
            if cost and not budget.take(account, cost):
                break
            try:
                array = self._device.empty((count, *conversion.shape), conversion.dtype, self.track.name)
            except LimitError:
                if not ready:
                    raise
                budget.give_back(account, cost)
                break
            ready.append((array, cost))
            parts.append((array, self._addresses(array, np.arange(count), conversion)))
        if parts:
            job.provide(parts, self._device.fence())
