"""One pass over a rank's share of an epoch.

Each thread takes the next place and sees it through: it opens the source, waits in the queue for a decoder, and reads
the clip into the batch. Most of them are asleep in the queue, which is what gives the router clips to choose from.
"""

from __future__ import annotations

import itertools
import math
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from mediaio._arrays.device import Device
from mediaio._errors import ClosedError, LimitError, SourceTimeoutError
from mediaio._io.source import Source
from mediaio._loader import failures
from mediaio._loader.batch import Assembly, Batch, Loaded, Readers
from mediaio._loader.clip_queue import ClipQueue, Stopped
from mediaio._loader.clip_routing import ClipRequest, ClipRouter
from mediaio._loader.epoch_order import Order
from mediaio._loader.failures import Failure, Tally
from mediaio._loader.open_clip import OpenClip, Reading
from mediaio._loader.prefetch_window import Window
from mediaio._loader.source_list import label
from mediaio._read.frames import Frames
from mediaio._read.read_clip import spooled
from mediaio._runtime import scheduler
from mediaio._runtime.exit_hooks import end_thread_if_exiting, stop_at_exit
from mediaio._runtime.fork import PerProcess
from mediaio._runtime.tracing import Span

# Threads for each decoder. A core is several times slower than an engine, so it needs clips that are due much later.
_THREADS, _THREADS_TO_MIX = 2, 3
# Even one core is worth keeping fed from slow sources. Each thread holds a file open.
_FEWEST_THREADS, _MOST_SLEEPING = 8, 192
# The consumer wakes this often, so that signals reach it on every platform.
_PATIENCE = 0.2
# A thread that is still connecting to a server can't be interrupted. It ends by itself, and writes nothing.
_LONGEST_STOP = 0.5

Closable = TypeVar("Closable", Source, OpenClip)


@dataclass
class _PlaceOutcome:
    """The clip that was loaded into a place of a batch, and the sources that failed before it."""

    clip: Loaded | None = None
    failures: list[Failure] = field(default_factory=list)
    error: BaseException | None = None  # no source's fault


class _Fatal(Exception):
    """An error that is not a source's fault, and so ends the epoch."""


class EpochPipeline:
    def __init__(
        self,
        sources: Sequence[Any],
        order: Order,
        reading: Reading,
        device: Device,
        readers: Readers,
        router: ClipRouter,
        tally: Tally | None,
        prefetch: int | None,
    ) -> None:
        """Without a `tally`, the first failure is raised."""
        self._lock = PerProcess(threading.RLock)
        self._sources, self._order, self._reading, self._tally = sources, order, reading, tally
        self._device, self._readers, self._queue = device, readers, ClipQueue(router)
        mixing = router.engines > 0 and reading.video.decoder == "auto"
        decoders = router.slots + (router.cores if mixing or not router.engines else 0)
        threads = min(decoders * (_THREADS_TO_MIX if mixing else _THREADS), decoders + _MOST_SLEEPING)
        self._most_threads = max(threads, _FEWEST_THREADS)
        self._window = Window(prefetch, math.ceil(1.5 * self._most_threads / order.batch_size) + 1, device.budget)
        # Reentrant, since the garbage collector may stop a loader while the lock is held.
        lock = self._lock.get()
        self._room, self._progress = threading.Condition(lock), threading.Condition(lock)
        self._threads: list[threading.Thread] = []
        self._open: set[Source | OpenClip] = set()
        self._assemblies: dict[int, Assembly] = {}
        self._outcomes: dict[int, _PlaceOutcome] = {}
        self._unopenable: dict[int, Failure] = {}
        self._taken = self._awaited = self._opened = self._timeouts = 0
        self._stopped = False
        _running.add(self)

    @property
    def inherited(self) -> bool:
        return self._lock.inherited

    def next(self) -> tuple[Batch, list[str]]:
        """The next batch, and what decoded each of its clips."""
        step = self._window.head
        if not self._threads:
            self._start_thread()
        clips = [self._await(place) for place in self._order.places_of(step)]
        with self._room:
            self._require_running()
            assembly = self._assemblies.pop(step)
            self._window.advance()
            self._room.notify_all()
        return assembly.finish(clips, self._reading), [clip.decoder for clip in clips]

    def _require_running(self) -> None:
        if self._stopped:
            end_thread_if_exiting()
            raise ClosedError("the ClipLoader was closed during this loop; start another loop to use it again")

    def _await(self, place: int) -> Loaded:
        with self._progress:
            self._awaited = place
            while place not in self._outcomes:
                self._require_running()
                self._progress.wait(_PATIENCE)
            outcome = self._outcomes.pop(place)
        if outcome.error is not None:
            raise outcome.error
        if self._tally is not None:
            self._tally.add(outcome.failures, None if outcome.clip is None else outcome.clip.index)
        if outcome.clip is None:
            raise outcome.failures[0].error
        return outcome.clip

    def stop(self) -> None:
        """Cancel all work, close every source, and let the threads end."""
        if self.inherited:
            return
        with self._room:
            if self._stopped:
                return
            self._stopped = True
            held, threads = tuple(self._open), tuple(self._threads)
            self._window.close()
            self._assemblies.clear()
            self._outcomes.clear()
            self._room.notify_all()
            self._progress.notify_all()
        self._queue.shut()
        if threading.current_thread().name.startswith("mediaio-"):
            return  # the garbage collector's call: this thread may hold what closing would wait for
        # Clips first: their decoders must be cancelled before their sources fail.
        for each in sorted(held, key=lambda each: isinstance(each, Source)):
            each.close()
        deadline = time.monotonic() + _LONGEST_STOP
        for thread in threads:
            if thread.is_alive():
                thread.join(max(deadline - time.monotonic(), 0))

    def _start_thread(self) -> None:
        thread = threading.Thread(target=self._serve, name="mediaio-loader", daemon=True)
        with self._room:
            if self._stopped or len(self._threads) >= min(self._most_threads, self._taken + 1, self._order.places):
                return
            self._threads.append(thread)
        try:
            thread.start()  # without the lock, as it waits for the GIL to come round
        except RuntimeError:
            if thread is self._threads[0]:
                raise
            self._most_threads = 0  # no more are to be had

    def _serve(self) -> None:
        while (place := self._take()) is not None:
            self._start_thread()
            outcome = _PlaceOutcome()
            try:
                self._fill(place, outcome)
            except Stopped:
                return
            except BaseException as error:
                outcome.error = error.__cause__ if isinstance(error, _Fatal) else error
            with self._progress:
                if not self._stopped:
                    self._outcomes[place] = outcome
                if place == self._awaited:
                    self._progress.notify_all()

    def _take(self) -> int | None:
        order = self._order
        with self._room:
            while not self._stopped and self._taken < order.places:
                place, step = self._taken, self._taken // order.batch_size
                if not self._window.reaches(step):
                    self._room.wait()
                    continue
                self._taken += 1
                if step not in self._assemblies:
                    self._assemblies[step] = Assembly(len(order.places_of(step)), self._device, self._readers)
                return place
        return None

    def _fill(self, place: int, outcome: _PlaceOutcome) -> None:
        tries = 1 if self._tally is None else failures.MOST_TRIES
        for index, seed in itertools.islice(self._order.candidates(place), tries):
            padded = self._order.is_spare(place) or bool(outcome.failures)
            result = self._unopenable.get(index) or self._load(place, index, seed, padded)
            if isinstance(result, Loaded):
                outcome.clip = result
                return
            outcome.failures.append(result)
            # Waiting out every try would take hours when a server is down.
            if self._stopped or self._timeouts >= failures.MOST_TIMEOUTS_IN_A_ROW:
                return

    @contextmanager
    def _holding(self, held: Closable) -> Iterator[Closable]:
        """So that `stop` can close it under a thread that is using it."""
        with closing(held):
            try:
                with self._room:
                    if self._stopped:
                        raise Stopped
                    self._open.add(held)
                yield held
            finally:
                with self._room:
                    self._open.discard(held)

    def _load(self, place: int, index: int, seed: int, padded: bool) -> Loaded | Failure:
        step, name, clip = place // self._order.batch_size, label(None, index), None
        opened_before = self._opened
        try:
            with ExitStack() as stack:
                given = self._sources[index]
                name = label(given, index)
                source = stack.enter_context(self._holding(self._reading.open(given)))
                with (
                    self._core(source, ClipRequest(place, step, opening=True)),
                    self._device.apart(),
                    Span("open", name),
                ):
                    clip = stack.enter_context(self._holding(OpenClip(spooled(source), self._reading)))
                    clip.choose(seed)
                self._opened, self._timeouts = self._opened + 1, 0
                frames, decoder = self._decode(place, clip, name)
                sound = None
                if self._reading.audio is not None:
                    with self._core(source, ClipRequest(place, step)), Span("audio", name):
                        sound = clip.sound(frames, self._reading.audio)
                return Loaded(index, name, padded, frames, decoder, sound)
        except _Fatal:
            raise
        except Exception as error:
            failure = Failure(index, name, error if self._tally is None else failures.lighten(error))
        self._timeouts += padded and self._opened == opened_before and isinstance(failure.error, SourceTimeoutError)
        if clip is None:  # no seed has had a say, so another try would end the same way
            self._unopenable[index] = failure
        return failure

    @contextmanager
    def _core(self, source: Source, request: ClipRequest) -> Iterator[None]:
        """Waiting for a remote source takes no core."""
        with ExitStack() as stack:
            if not source.remote:
                stack.enter_context(self._queue.admit(request))
                stack.enter_context(scheduler.Occupancy(scheduler.cores()))
            yield

    def _decode(self, place: int, clip: OpenClip, name: str) -> tuple[Frames, str]:
        order = self._order
        step, number = divmod(place, order.batch_size)
        size = order.batch_size * math.prod(clip.shape) * clip.dtype.itemsize
        with self._room:
            while not self._stopped and not self._window.afford(step, size):
                self._room.wait()
            if self._stopped:
                raise Stopped
            assembly = self._assemblies[step]
            left = order.places - self._window.head * order.batch_size
            among = min(self._window.width(size) * order.batch_size, left)
        try:
            out = assembly.slot(number, clip.shape, clip.dtype, name)
        except LimitError as error:
            if order.batch_size == 1:
                raise
            raise _Fatal from LimitError(f"A batch of {order.batch_size} does not fit; lower batch_size. {error}")
        request = ClipRequest(place, step, clip.work, clip.may_use_cores, clip.may_use_engines, among)
        with self._queue.admit(request), self._device.apart():
            return clip.decode(out, hardware=request.hardware, threads=request.threads)


_running: weakref.WeakSet[EpochPipeline] = weakref.WeakSet()


def _stop_all() -> None:
    for pipeline in list(_running):
        pipeline.stop()


stop_at_exit(_stop_all)
