"""One scheduler for the process: it shares the CPU's cores, and each GPU's engines, among all readers' jobs.

A lane has a number of slots. A thread that waits for frames works on them itself if a slot is free, so a small
request involves no other thread; workers take up the rest.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from mediaio._runtime.exit_hooks import stop_at_exit

# A waiting thread wakes this often, so that signals reach it on every platform.
_PATIENCE = 0.2


class Task(Protocol):
    slots: int

    def work(self, until: int | None) -> None:
        """Without the lock: work until out of room, or the job has this many frames. Keeps errors for the job."""


class Job(Protocol):
    progress: threading.Condition
    wanted: int
    """How many frames a thread is waiting for."""

    def finished(self, frames: int) -> bool: ...

    def claim(self, slots: int, until: int | None) -> Task | None:
        """A task that can make progress now, with at most this many slots, on frames before `until`."""

    def release(self, task: Any) -> None: ...

    def claimable(self) -> bool: ...

    @property
    def working(self) -> int:
        """How many of its tasks hold slots."""

    def cancel(self, *, wait: bool) -> None: ...


class SlotPool:
    def __init__(self, name: str, capacity: int) -> None:
        self.name = name
        self.capacity = capacity
        # Reentrant, since the garbage collector may cancel a job while the lock is held.
        self.lock = threading.RLock()
        self.process = os.getpid()
        self._work = threading.Condition(self.lock)
        self._jobs: list[Job] = []
        self._busy = 0
        self._idle_workers = 0
        self._summoned = False  # a worker has been woken or started, and has not yet looked for work

    def add(self, job: Job) -> None:
        with self.lock:
            self._jobs.append(job)

    def remove(self, job: Job) -> None:
        with self.lock:
            if job in self._jobs:
                self._jobs.remove(job)

    @property
    def idle(self) -> bool:
        return not self._jobs

    def fair_share(self) -> int:
        """The slots that one more task may take."""
        with self.lock:
            hungry = sum(job.wanted > 0 for job in tuple(self._jobs))
            return max(min(self.capacity - self._busy, self.capacity // max(hungry, 1)), 1)

    def drive(self, job: Job, frames: int) -> None:
        """Return when the job's first `frames` frames are settled, or it has failed."""
        with self.lock:
            job.wanted = frames
            try:
                while not job.finished(frames):
                    task = job.claim(self.fair_share(), frames) if self._busy < self.capacity else None
                    if task is not None:
                        self._perform(job, task, frames)
                    else:
                        self.dispatch()
                        job.progress.wait(_PATIENCE)
            finally:
                job.wanted = 0
                self.dispatch()

    def dispatch(self) -> None:
        """With the lock: summon one worker if there is a slot and work for it. Each summons the next."""
        if self._summoned or self._busy >= self.capacity or not any(job.claimable() for job in tuple(self._jobs)):
            return
        if self._idle_workers:
            self._idle_workers -= 1
            self._work.notify()
        else:
            try:
                threading.Thread(target=self._serve, name=f"mediaio-{self.name}", daemon=True).start()
            except RuntimeError:
                return  # no more threads are to be had; those that wait do the work
        self._summoned = True

    @contextmanager
    def vacated(self, slots: int) -> Iterator[None]:
        """Lend a task's slots while it waits for a source, so that a slow one holds up nobody else."""
        with self.lock:
            self._busy -= slots
            self.dispatch()
        try:
            yield
        finally:
            with self.lock:
                self._busy += slots

    def _perform(self, job: Job, task: Task, until: int | None) -> None:
        self._busy += task.slots
        try:
            self.dispatch()
            self.lock.release()
            try:
                task.work(until)
            finally:
                self.lock.acquire()
        finally:
            self._busy -= task.slots
            job.release(task)

    def _serve(self) -> None:
        with self.lock:
            while True:
                self._summoned = False
                while self._busy < self.capacity and self._serve_one():
                    pass
                # Lending slots to slow sources can leave more workers than slots.
                if self._idle_workers >= self.capacity:
                    return
                self._idle_workers += 1
                self._work.wait()

    def _serve_one(self) -> bool:
        """Frames that a thread is waiting for come before read-ahead, and a job's first task before another's second.

        Among equals, jobs take turns.
        """
        jobs = sorted(self._jobs, key=lambda job: job.working)
        for urgent in (True, False):
            for job in jobs:
                if (job.wanted or not urgent) and (
                    task := job.claim(self.fair_share(), job.wanted if urgent else None)
                ):
                    self._jobs.remove(job)
                    self._jobs.append(job)
                    self._perform(job, task, None)
                    return True
        return False

    def stop(self) -> None:
        for job in tuple(self._jobs):
            job.cancel(wait=True)


_lanes: dict[str, SlotPool] = {}


def lane(name: str, capacity: int) -> SlotPool:
    found = _lanes.get(name) or _lanes.setdefault(name, SlotPool(name, capacity))
    found.capacity = capacity  # a process's affinity can change
    return found


def _stop() -> None:
    for each in list(_lanes.values()):
        each.stop()


stop_at_exit(_stop)
os.register_at_fork(after_in_child=_lanes.clear)
