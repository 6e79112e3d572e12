"""Delivers frames by number from an indexed stream: all at once, or block by block with read-ahead."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator

import numpy as np

from mediaio._arrays.device import Array
from mediaio._decode.decode_job import DecodeJob, TrackSetups
from mediaio._decode.decoder_factory import DecoderFactory
from mediaio._decode.frame_targets import FrameTarget, SeveralTargets, States
from mediaio._decode.spreading import Allowance, Spread, share_gop, spread
from mediaio._errors import ClosedError, LimitError
from mediaio._index.frame_index import Index
from mediaio._index.video_track import VideoTrack
from mediaio._runtime import scheduler
from mediaio._types import Ints
from mediaio_ext.core.errors import StaleIndex
from mediaio_ext.core.scheduler import RunQueue

# Read-ahead is earned: it reaches at most so many times as far as the loop has come. Engines take nothing from the
# caller, and each needs a GOP of its own, so they earn it sooner.
_RAMP, _ENGINES_RAMP = 16, 64
# A GOP is shared among idle engines if so many of its pixels are wanted: about 10 ms of work.
_WORTH_DIVIDING, _MOST_PARTS = 16_000_000, 3
# An engine idles while its decoder is set up or waits, unless another uses it meanwhile. So there are half as many
# decoders again, and twice as many for runs that are shorter than this.
_SHORT_RUN = 16


class IndexedFrames:
    def __init__(self, track: VideoTrack, factory: DecoderFactory) -> None:
        self.track = track
        self.setups = TrackSetups(track, factory)
        self._factory = factory
        self._device = factory.device
        self._threads = factory.options.threads
        self._jobs: set[DecodeJob] = set()
        self._closed = False
        self._last_frame: int | None = None

    def close(self) -> None:
        self._closed = True
        for job in self._jobs.copy():
            job.cancel(wait=True)
        self._factory.owner.close()

    def _job(
        self, index: Index, frames: Ints, target: FrameTarget, block: int = 0, memory: int = 0, loops: int = 1
    ) -> tuple[DecodeJob, Spread, int]:
        """A job in a queue of its own, how it is spread, and the memory of each of its decoders.

        `block` is 0 without read-ahead.
        """
        section = index.sections[index.section_of(index.layout.entry_packet_of(frames[-1]))]
        backend, codec = self._factory.backend(section), self._factory.codec.name
        hardware, pool, most = backend.hardware, backend.pool(), backend.width(codec, section.format)
        runs = self.track.table(index).plan(frames, min(most, self._threads or most))
        parts = min(min(most, self._threads or most) // len(runs), _MOST_PARTS)
        if hardware and loops > 1:
            # With more decoders than engines, later GOPs would slow those that the loops are waiting for.
            most = max(most // loops, min(most, 2))
        elif hardware:
            most = 2 * most if runs.packets < _SHORT_RUN * len(runs) and not block else 3 * most // 2
        most = min(most, self._threads or most)
        pixels = section.format.height * section.format.width
        # Only of NVDEC is it known how many engines would idle.
        if parts > 1 and backend.name == "nvdec" and not block and pool.idle and scheduler.openings().idle:
            runs.cut(
                offset + cut
                for first, stop, _, offset, end, _ in list(runs)
                if (end - offset) * pixels >= _WORTH_DIVIDING
                for cut in share_gop(index.layout, first, stop, frames[offset:end], parts)
            )
        decoder_bytes = backend.decoder_bytes(codec, section.format)
        allowance = Allowance(memory, target.frame_bytes, decoder_bytes, block) if block else None
        shared = spread(runs, pixels, most, hardware, allowance)
        if self._threads is not None:
            shared = Spread(shared.width, max(min(shared.threads, most // shared.width), 1), shared.ahead)
        # When requests move forwards within a GOP, the decoder is kept between them instead of being drained.
        last, self._last_frame = self._last_frame, self._last_frame if block else int(frames[-1])
        follows = not block and last is not None and runs[0][2] - 1 <= last < frames[0]
        targets = target.targets if isinstance(target, SeveralTargets) else (target,)
        choices = np.arange(len(frames)) % len(targets) if targets[1:] else None
        job = DecodeJob(self.setups, index, runs, *targets, choices=choices, open_ended=follows)
        job.admit(hardware, shared.width, shared.threads)
        (RunQueue(None, pool) if hardware else RunQueue(pool)).add([job], summon=False)
        self._jobs.add(job)
        if self._closed:
            job.cancel(wait=False)
            raise ClosedError(f"{self.track.name}: the reader is closed")
        return job, shared, decoder_bytes

    def read(self, frames: Ints, offsets: Ints, target: FrameTarget, out: Array) -> States:
        """Write each frame, of some that rise strictly, so many bytes into `out`."""
        addresses = offsets + self._device.address(out)
        while True:
            index, fence = self.track.index, self._device.fence()
            job, _, _ = self._job(index, frames, target)
            try:
                if fence is not None:
                    fence.wait()
                job.supply([(out, addresses)], None)
                job.wait(len(frames))
                return job.states
            except StaleIndex:
                pass
            finally:
                job.cancel(wait=True)
                self._jobs.discard(job)
            self.track.rescan(index)

    def blocks(
        self, frames: Ints, size: int, target: FrameTarget, memory: float, loops: int = 1
    ) -> Generator[tuple[Array, States], None, None]:
        """Arrays of `size` frames each, of some that rise strictly."""
        done = 0
        while done < len(frames):
            done += yield from self._blocks(self.track.index, frames[done:], size, target, memory, loops)

    def _blocks(
        self, index: Index, frames: Ints, size: int, target: FrameTarget, memory: float, loops: int
    ) -> Generator[tuple[Array, States], None, int]:
        """Returns how many frames it delivered: fewer than all after a rescan, or in a forked child."""
        budget, account = self._device.budget, object()
        job = None
        try:
            memory = int(min(budget.join(account), memory))
            job, shared, decoder_bytes = self._job(index, frames, target, size, memory, loops)
            reserved, ramp = False, _ENGINES_RAMP if job.on_engines else _RAMP
            ready: deque[tuple[Array, int]] = deque()  # each with what it costs the budget
            for start in range(0, len(frames), size):
                if job.queue.inherited:
                    return start
                stop = min(start + size, len(frames))
                reach = min(stop + min(shared.ahead, ramp * start), len(frames))
                reserved = reserved or (start > 0 and budget.take(account, (shared.width - 1) * decoder_bytes))
                # Small blocks are allocated several at a time, to save on fences and on waking workers.
                if job.room < stop or 8 * (reach - job.room) >= reach - stop or reach == len(frames):
                    self._allocate(job, target, ready, size, reach if reserved else stop, account)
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
        self,
        job: DecodeJob,
        target: FrameTarget,
        ready: deque[tuple[Array, int]],
        size: int,
        reach: int,
        account: object,
    ) -> None:
        """Give the job blocks up to frame `reach`. All but the one that is due count against the budget."""
        budget = self._device.budget
        parts = []
        for start in range(job.room, reach, size):
            count = min(size, len(job.states) - start)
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
            job.supply(parts, self._device.fence())
