"""Delivers frames by number from an indexed stream: all at once, or block by block with read-ahead."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Generator

import numpy as np

from mediaio._arrays.device import Array
from mediaio._decode import idle_decoders
from mediaio._decode.decode_job import DecodeJob
from mediaio._decode.decoder_factory import DecoderFactory
from mediaio._decode.frame_targets import FrameTarget, States
from mediaio._decode.plan import Run, divide, plan
from mediaio._decode.spreading import Allowance, Spread, spread
from mediaio._errors import ClosedError, LimitError
from mediaio._index.frame_index import Index
from mediaio._index.video_track import StaleIndex, VideoTrack
from mediaio._runtime import scheduler
from mediaio._types import Ints

# Read-ahead is earned: it reaches at most this many times as far as the loop has come.
_RAMP = 16
# A GOP is shared among idle engines if so many of its pixels are wanted: about 10 ms of work.
_WORTH_DIVIDING, _MOST_PARTS = 16_000_000, 3


class IndexedFrames:
    def __init__(self, track: VideoTrack, factory: DecoderFactory) -> None:
        self.track = track
        self._factory = factory
        self._device = factory.device
        self._threads = factory.options.threads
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
        self, index: Index, frames: Ints, target: FrameTarget, block: int = 0, memory: int = 0
    ) -> tuple[DecodeJob, Spread, int]:
        """A job, how it is spread, and the memory of each of its decoders. `block` is 0 without read-ahead."""
        section = index.sections[index.section_of(index.layout.entry_packet_of(frames[-1]))]
        backend, codec = self._factory.backend(section), self._factory.codec.name
        hardware, pool, most = backend.hardware, backend.pool(), backend.width(codec, section.format)
        most = min(most, self._threads or most)
        runs = plan(index, frames, most)
        pixels = section.format.height * section.format.width
        alone = hardware and pool.idle and scheduler.openings().idle
        if alone and not block and (parts := min(most // len(runs), _MOST_PARTS)) > 1:
            runs = [
                part
                for run in runs
                for part in (divide(index, run, parts) if len(run.frames) * pixels >= _WORTH_DIVIDING else [run])
            ]
        decoder_bytes = backend.decoder_bytes(codec, section.format)
        allowance = Allowance(memory, target.frame_bytes, decoder_bytes, block) if block else None
        shared = spread(runs, pixels, most, hardware, allowance)
        if self._threads is not None:
            shared = Spread(shared.width, max(min(shared.threads, most // shared.width), 1), shared.ahead)
        job = DecodeJob(self.track, index, self._factory, target, frames, runs, pool, shared.width, shared.threads)
        if not block:
            self._follow_on(job, runs[0])
        self._jobs.add(job)
        if self._closed:
            raise ClosedError(f"{self.track.name}: the reader is closed")
        pool.add(job)
        return job, shared, decoder_bytes

    def _follow_on(self, job: DecodeJob, run: Run) -> None:
        """When requests move forwards within a GOP, keep the decoder between them instead of draining it."""
        last, self._last_frame = self._last_frame, int(job.frames[-1])
        feeder = idle_decoders.take(self._ticket)
        if feeder is not None and feeder.index is job.index and feeder.can_continue(run):
            job.continue_from(feeder)
        elif feeder is not None:
            feeder.close()
        job.open_ended = last is not None and run.first_frame - 1 <= last < run.frames[0]

    def read(self, frames: Ints, slots: Ints, target: FrameTarget, out: Array) -> States:
        """Write each frame, of some that rise strictly, to its slot in `out`."""
        addresses = np.asarray(slots * target.frame_bytes + self._device.address(out), np.uint64)
        while True:
            index = self.track.index
            job, _, _ = self._job(index, frames, target)
            try:
                job.provide([(out, addresses)], self._device.fence())
                job.wait(len(frames))
            except StaleIndex:
                pass
            else:
                if job.last_feeder is not None and not self._closed:
                    idle_decoders.park(self._ticket, job.last_feeder)
                return job.states
            finally:
                job.cancel(wait=True)
                self._jobs.discard(job)
            self.track.rescan(index)

    def blocks(
        self, frames: Ints, size: int, target: FrameTarget, memory: float
    ) -> Generator[tuple[Array, States], None, None]:
        """Arrays of `size` frames each, of some that rise strictly."""
        done = 0
        while done < len(frames):
            done += yield from self._blocks(self.track.index, frames[done:], size, target, memory)

    def _blocks(
        self, index: Index, frames: Ints, size: int, target: FrameTarget, memory: float
    ) -> Generator[tuple[Array, States], None, int]:
        """Returns how many frames it delivered: fewer than all after a rescan, or in a forked child."""
        budget, account = self._device.budget, object()
        job = None
        try:
            job, shared, decoder_bytes = self._job(index, frames, target, size, int(min(budget.join(account), memory)))
            reserved = False
            ready: deque[tuple[Array, int]] = deque()  # each with what it costs the budget
            for start in range(0, len(frames), size):
                if job.pool.inherited:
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
        target, budget = job.target, self._device.budget
        parts = []
        for start in range(job.room, reach, size):
            count = min(size, len(job.frames) - start)
            cost = count * target.frame_bytes if ready else 0
            if cost and not budget.take(account, cost):
                break
            try:
                array, addresses = target.allocate(self._device, count, self.track.name)
            except LimitError:
                if not ready:
                    raise
                budget.give_back(account, cost)
                break
            ready.append((array, cost))
            parts.append((array, addresses))
        if parts:
            job.provide(parts, self._device.fence())
