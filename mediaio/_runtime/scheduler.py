"""The process's one scheduler: it shares the CPU's cores, and each GPU's engines, among all who decode.

A pool has a number of slots. A thread that waits for planned frames works on them itself if a slot is free, so a small
request involves no other thread; workers take up the rest. Other work, such as decoding a pipe, is done by its own
thread while that occupies slots.
"""

from __future__ import annotations

import _thread
import contextlib
import math
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

from mediaio._runtime import machine
from mediaio._runtime.exit_hooks import stop_at_exit
from mediaio._runtime.fork import PerProcess

# A waiting thread wakes this often, so that signals reach it on every platform.
_PATIENCE = 0.2
_KEPT_FOR = 0.005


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


class Occupancy:
    """A context in which this thread holds slots of a pool. It waits for them, for at most `patience` seconds.

    A pipe enters for each frame, where a job's turn is a whole run. So its own turn lasts as long as it has waited:
    until then, the slots are kept for it for a moment after it leaves.
    """

    __slots__ = ("_patience", "_pool", "granted", "slots", "turn_ends")

    def __init__(self, pool: SlotPool, slots: int = 1, patience: float = math.inf) -> None:
        self._pool, self.slots, self._patience = pool, slots, patience
        self.granted, self.turn_ends = False, 0.0

    def __enter__(self) -> None:
        self._pool.occupy(self, self._patience)

    def __exit__(self, *_: object) -> None:
        self._pool.leave(self)


class SlotPool:
    """The cores of the CPU, or the decoders that may work at once on one GPU."""

    def __init__(self, name: str, capacity: int) -> None:
        self.name = name
        self.capacity = capacity
        self.lock = threading.RLock()
        self._work, self._vacancy = threading.Condition(self.lock), threading.Condition(self.lock)
        self._jobs: list[Job] = []
        self._queued: deque[Occupancy] = deque()
        self._kept: dict[Occupancy, float] = {}  # each until a time
        self._jobs_turn = False
        self._busy, self._turns_end = 0, 0.0
        self._idle_workers = 0
        self._summoned = False  # a worker has been woken or started, and has not yet looked for work

    def add(self, job: Job) -> None:
        with self.lock:
            self._jobs.append(job)

    def remove(self, job: Job) -> None:
        with self.lock:
            if job in self._jobs:
                self._jobs.remove(job)

    def deferred(self, call: Callable[[], object]) -> bool:
        """Hand a call to another thread, and say so, if this one is in the middle of changing the pool.

        That is how a finaliser finds it: the garbage collector may run one at any allocation.
        """
        if not self.lock._is_owned():  # type: ignore[attr-defined]
            return False
        with contextlib.suppress(RuntimeError):  # at exit
            _thread.start_new_thread(call, ())  # `Thread.start` would wait, and take locks of its own
        return True

    @property
    def inherited(self) -> bool:
        """Whether this is a forked child, which has none of the pool's threads."""
        return _pools.get().get(self.name) is not self

    @property
    def idle(self) -> bool:
        return not self._jobs and self._busy == sum(occupancy.slots for occupancy in tuple(self._kept))

    @property
    def queued(self) -> int:
        """How many threads wait to occupy slots."""
        return len(self._queued)

    @property
    def _has_turns(self) -> bool:
        return time.monotonic() < self._turns_end + _KEPT_FOR

    def fair_share(self) -> int:
        """The slots that one more task may take."""
        with self.lock:
            hungry = sum(job.wanted > 0 for job in self._jobs) + len(self._queued)
            return max(min(self.capacity - self._busy, self.capacity // max(hungry, 1)), 1)

    def drive(self, job: Job, frames: int) -> None:
        """Return when the job's first `frames` frames are settled, or it has failed."""
        with self.lock:
            job.wanted = frames
            try:
                while not job.finished(frames):
                    self._admit()
                    task = job.claim(self.fair_share(), frames) if self._busy < self.capacity else None
                    if task is not None:
                        self._perform(job, task, frames)
                    else:
                        self._dispatch()
                        job.progress.wait(_KEPT_FOR if self._queued or self._has_turns else _PATIENCE)
            finally:
                job.wanted = 0
                self._dispatch()

    def occupy(self, occupancy: Occupancy, patience: float) -> None:
        with self.lock:
            if self._kept.pop(occupancy, None) is not None:
                return
            if not (self._queued or self._jobs) and self._busy < self.capacity:
                self._busy, occupancy.granted = self._busy + occupancy.slots, True
                return
            self._queued.append(occupancy)
            try:
                self._admit()
                deadline, behind_jobs = (began := time.monotonic()) + patience, bool(self._jobs)
                while not occupancy.granted and (left := deadline - time.monotonic()) > 0:
                    self._dispatch()
                    self._vacancy.wait(min(left, _KEPT_FOR if self._has_turns else _PATIENCE))
                if not occupancy.granted:
                    self._grant(occupancy)
                if behind_jobs:
                    occupancy.turn_ends = 2 * time.monotonic() - began
                    self._turns_end = max(self._turns_end, occupancy.turn_ends)
            except BaseException:
                self.leave(occupancy)
                raise

    def leave(self, occupancy: Occupancy) -> None:
        with self.lock:
            if occupancy.granted and (now := time.monotonic()) < occupancy.turn_ends:
                self._kept[occupancy] = now + _KEPT_FOR
                return
            if occupancy.granted:
                self._busy, occupancy.granted = self._busy - occupancy.slots, False
            elif occupancy in self._queued:
                self._queued.remove(occupancy)
            if self._queued or self._jobs:
                self._dispatch()

    def _admit(self) -> None:
        """Let queued threads in. They take turns with the runs that some thread is waiting for."""
        for occupancy, until in tuple(self._kept.items()):
            if until < time.monotonic():
                del self._kept[occupancy]
                self._busy, occupancy.granted = self._busy - occupancy.slots, False
        while self._queued and self._busy < self.capacity:
            if self._jobs_turn and any(job.wanted and job.claimable() for job in self._jobs):
                return
            self._grant(self._queued[0])

    def _grant(self, occupancy: Occupancy) -> None:
        self._queued.remove(occupancy)
        self._busy, occupancy.granted, self._jobs_turn = self._busy + occupancy.slots, True, True
        self._vacancy.notify_all()

    def _dispatch(self) -> None:
        """Summon one worker if there is a slot and work for it. Each summons the next."""
        self._admit()
        if self._summoned or self._busy >= self.capacity or not any(job.claimable() for job in self._jobs):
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

    def lend(self, slots: int) -> None:
        """Free a task's slots while it waits for a source, or with a negative number take them back."""
        with self.lock:
            self._busy -= slots
            self._dispatch()

    def _perform(self, job: Job, task: Task, until: int | None) -> None:
        self._busy, self._jobs_turn = self._busy + task.slots, False
        try:
            self._dispatch()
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
                while self._serve_one():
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
        self._admit()
        jobs = sorted(self._jobs, key=lambda job: job.working) if self._busy < self.capacity else []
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


_pools: PerProcess[dict[str, SlotPool]] = PerProcess(dict)


def pool(name: str, capacity: int) -> SlotPool:
    pools = _pools.get()
    found = pools.get(name) or pools.setdefault(name, SlotPool(name, capacity))
    found.capacity = capacity  # a process's affinity can change
    return found


def cores() -> SlotPool:
    return pool("cpu", machine.cores())


def openings() -> SlotPool:
    """One slot, for opening a file that a GPU is to decode.

    Opening is mostly Python, with many short calls that let go of the GIL. Left alone, such threads interleave and all
    finish last, while the engines idle. In turn, the first has its file decoding before the second has been opened.
    """
    return pool("opening", 1)


def turn_to_open() -> Occupancy:
    """A slow file holds up each thread behind it no longer than the interpreter lets one keep the GIL."""
    turns = openings()
    return Occupancy(turns, patience=sys.getswitchinterval() * (turns.queued + 1))


def _stop() -> None:
    for each in list(_pools.get().values()):
        each.stop()


stop_at_exit(_stop)
