"""A plan in progress: its runs, the memory that they write to, and how far they have come."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

import numpy as np

from mediaio._arrays.device import Array, Fence
from mediaio._decode.decoder_factory import DecoderFactory
from mediaio._decode.frame_targets import FrameTarget
from mediaio._decode.plan import Run
from mediaio._decode.run_feeder import RunFeeder
from mediaio._errors import ClosedError, DecodeError
from mediaio._index.frame_index import Index
from mediaio._index.video_track import VideoTrack
from mediaio._io.ffmpeg_errors import translated
from mediaio._runtime.exit_hooks import end_thread_if_exiting
from mediaio._runtime.scheduler import SlotPool
from mediaio._types import Addresses, Ints

# A waiting thread hears of a worker's progress after at most this many frames.
_STEP = 32


class RunTask:
    """A run that has been started."""

    def __init__(self, job: DecodeJob, run: Run, feeder: RunFeeder, threads: int) -> None:
        self.run = run
        self.feeder = feeder
        self.at = run.offset
        # FFmpeg's frame threads spend much of their time waiting for each other.
        self.slots = (threads + 1) // 2
        self.working = self.reading = False
        self.error: BaseException | None = None
        self._job = job

    def work(self, until: int | None) -> None:
        job = self._job
        try:
            with translated(job.track.name, DecodeError):
                while not job.cancelled and self.at < (stop := min(self.run.end, until or job.room, job.room)):
                    part = slice(self.at, stop if until else min(stop, self.at + _STEP))
                    job.await_memory()
                    done = self.feeder.step(
                        job.target, job.frames[part], job.addresses[part], job.states[part], self._reading
                    )
                    self.at += done
                    if done and self.at >= job.wanted > self.at - done and not until:
                        with job.progress:
                            job.progress.notify_all()
        except BaseException as error:
            self.error = error
            if not isinstance(error, Exception) and until:
                raise
        finally:
            if self.error is not None or (self.at == self.run.end and self.feeder.on_hardware and not job.open_ended):
                self.feeder.close()

    def _reading(self) -> AbstractContextManager[object]:
        return self._waiting_for_source() if self._job.track.stream.source.remote else nullcontext()

    @contextmanager
    def _waiting_for_source(self) -> Iterator[None]:
        self.reading = True
        self._job.pool.lend(self.slots)
        try:
            yield
        finally:
            self._job.pool.lend(-self.slots)
            self.reading = False


class DecodeJob:
    """A request's runs, as a job of the scheduler.

    `frames` rise strictly. They are decoded as far as `provide` has given them memory.

    At most `width` runs are in progress at once, each on up to `threads` threads.
    """

    def __init__(
        self,
        track: VideoTrack,
        index: Index,
        factory: DecoderFactory,
        target: FrameTarget,
        frames: Ints,
        runs: list[Run],
        pool: SlotPool,
        width: int,
        threads: int,
    ) -> None:
        self.track, self.index, self.target, self.frames, self.pool = track, index, target, frames, pool
        self.addresses = np.zeros(len(frames), np.uint64)
        self.states = np.zeros(len(frames), np.uint8)
        self.progress = threading.Condition(pool.lock)
        self.room = self.wanted = 0
        self.cancelled = self.open_ended = False
        self.last_feeder: RunFeeder | None = None
        """An open-ended job's decoder, left after its last frame."""
        self._factory, self._width, self._threads = factory, width, threads
        self._runs = deque(runs)
        self._tasks: list[RunTask] = []  # in order; none is finished
        self._spare: list[RunFeeder] = []
        self._memory: deque[tuple[int, Array]] = deque()
        self._fence: Fence | None = None

    def continue_from(self, feeder: RunFeeder) -> None:
        """Take the first run with a decoder that is already on its way there."""
        run = self._runs.popleft()
        feeder.extend(run)
        self._tasks.append(RunTask(self, run, feeder, 1))

    def provide(self, parts: list[tuple[Array, Addresses]], fence: Fence | None) -> None:
        """Give the next frames their addresses. Each array is kept alive while a worker may write to it."""
        with self.progress:
            self._fence = fence
            for array, addresses in parts:
                self.addresses[self.room : self.room + len(addresses)] = addresses
                self.room += len(addresses)
                self._memory.append((self.room, array))

    def await_memory(self) -> None:
        if (fence := self._fence) is not None:
            fence()
            with self.progress:
                if self._fence is fence:
                    self._fence = None

    def wait(self, frames: int) -> None:
        """Until the first `frames` frames are settled. A later run's failure is raised only when it is reached."""
        self.pool.drive(self, frames)
        with self.progress:
            if self.cancelled:
                end_thread_if_exiting()
                raise ClosedError(f"{self.track.name}: the reader was closed while it was being read")
            if (error := self._failure(frames)) is not None:
                raise error
            while self._memory and self._memory[0][0] <= frames:
                self._memory.popleft()

    def _failure(self, frames: int) -> BaseException | None:
        return next((task.error for task in self._tasks if task.error is not None and task.at < frames), None)

    def finished(self, frames: int) -> bool:
        head = self._tasks[0] if self._tasks else None
        if head is not None and head.working and frames == len(self.frames):
            settled = 0  # its decoder is to be given back, or parked, before the request returns
        else:
            unsettled = (task.at for task in self._tasks if task.at < task.run.end)
            settled = next(unsettled, self._runs[0].offset if self._runs else len(self.frames))
        return settled >= frames or self.cancelled or self._failure(frames) is not None

    def _resumable(self, until: int) -> RunTask | None:
        return next((task for task in self._tasks if not task.working and not task.error and task.at < until), None)

    def _can_start(self, until: int) -> bool:
        return bool(self._runs) and self._runs[0].offset < until and len(self._tasks) < self._width

    @property
    def working(self) -> int:
        return sum(task.working for task in self._tasks)

    def claimable(self) -> bool:
        return not self.cancelled and (self._resumable(self.room) is not None or self._can_start(self.room))

    def claim(self, slots: int, until: int | None) -> RunTask | None:
        if self.cancelled:
            return None
        until = min(until or self.room, self.room)
        task = self._resumable(until)
        if task is None and self._can_start(until):
            run, threads = self._runs.popleft(), min(self._threads, 2 * slots if slots > 1 else 1)
            feeder = self._spare.pop() if self._spare else RunFeeder(self.track, self.index, self._factory)
            feeder.begin(run, threads, open_ended=self.open_ended and not self._runs)
            task = RunTask(self, run, feeder, threads)
            self._tasks.append(task)
        if task is not None:
            task.working = True
        return task

    def release(self, task: RunTask) -> None:
        task.working = False
        if self.cancelled:
            self._tasks.remove(task)
            task.feeder.close()
        elif task.at == task.run.end:
            self._tasks.remove(task)
            if self.open_ended and task.at == len(self.frames):
                self.last_feeder = task.feeder
            else:
                self._spare.append(task.feeder)
        if self.cancelled or self.finished(self.wanted):
            self.progress.notify_all()

    def cancel(self, *, wait: bool) -> None:
        """Stop the work and free the decoders. After waiting, nothing more is written."""
        self.cancelled = True
        if self.pool.inherited or self.pool.deferred(partial(self.cancel, wait=False)):
            return
        with self.progress:
            self.pool.remove(self)
            idle = self._spare + [task.feeder for task in self._tasks if not task.working]
            self._spare, self._tasks = [], [task for task in self._tasks if task.working]
            for task in self._tasks:
                task.feeder.cancel()
            self.progress.notify_all()
            # One that is stuck in its source will see the flag before it decodes again.
            while wait and any(not task.reading for task in self._tasks):
                self.progress.wait(0.05)
            if not self._tasks:
                self._memory.clear()
        for feeder in idle:
            feeder.close()
