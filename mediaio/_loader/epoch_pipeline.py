"""One pass over a rank's share of an epoch.

One thread plans. It opens a group of files in one native call, queues their clips, and sleeps until a group has been
decoded, so it takes the GIL a few times for each batch. What may block goes to a helper thread: a source that is not a
local file, a scan, the caller's own code, audio, and the mending of damage.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from mediaio import samplers
from mediaio._arrays.device import Device, Fence
from mediaio._demux.mp4_packets import needs_demuxer
from mediaio._errors import ClosedError, LimitError, SourceTimeoutError
from mediaio._io.ffmpeg_errors import forward_log
from mediaio._io.local_sources import UnopenedFile
from mediaio._loader import failures
from mediaio._loader.batch import Assembly, Batch, Loaded, Readers
from mediaio._loader.clip_routing import ClipRouter
from mediaio._loader.epoch_order import Order
from mediaio._loader.failures import Failure, Tally
from mediaio._loader.file_opening import FileOpener
from mediaio._loader.helper_threads import THREAD_NAME, HelperThreads
from mediaio._loader.open_clip import OpenClip, Reading
from mediaio._loader.place import NOT_FETCHED, Place
from mediaio._loader.prefetch_window import Window
from mediaio._loader.source_list import Listed, label
from mediaio._read.read_clip import spooled
from mediaio._runtime import scheduler, tracing
from mediaio._runtime.exit_hooks import end_thread_if_exiting, stop_at_exit
from mediaio_ext.core.scheduler import Occupancy, is_in_task
from mediaio_ext.decode.decoder_cache import Owner

# Clips in progress for each decoder. A core is several times slower than an engine, so it needs later ones.
_CLIPS_PER_DECODER = 4
# Even one core is worth keeping fed from slow sources. Each clip in progress holds a file open.
_FEWEST_CLIPS, _MOST_WAITING = 8, 192
# The planner wakes when such a part of them is done.
_GROUPS = 4
# The consumer wakes this often, so that signals reach it on every platform.
_PATIENCE = 0.2
# A thread that is still connecting to a server can't be interrupted. It ends by itself, and writes nothing.
_LONGEST_STOP = 0.5
_QUICK_SAMPLERS = (
    samplers.All, samplers.At, samplers.Indices, samplers.Uniform, samplers.Fps, samplers.RandomClips,
    samplers.RegularClips,
)  # fmt: skip
_NO_CORE = contextlib.nullcontext()

Stage = Callable[[Place], None]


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
        self._sources, self._order, self._reading, self._tally = sources, order, reading, tally
        self._device, self._readers, self._router, self._queue = device, readers, router, router.queue
        most = min(_CLIPS_PER_DECODER * router.decoders, router.decoders + _MOST_WAITING)
        self._most_clips = max(most, _FEWEST_CLIPS)
        self._window = Window(prefetch, math.ceil(self._most_clips / order.batch_size) + 2, device.budget)
        # Any other sequence may fetch its items from anywhere.
        at_hand = type(sources) in (list, tuple, np.ndarray, Listed)
        plain = at_hand and not needs_demuxer(reading.video.opening, reading.video.stream)
        self._files = FileOpener(reading.video.opening) if plain else None
        # A filter takes long to set up, `Keyframes` may scan, and a sampler of the caller's may do anything.
        self._quick = reading.video.filter is None and type(reading.sampler) in _QUICK_SAMPLERS
        self._owner, self._helpers = Owner(), HelperThreads()
        self._planner = threading.Thread(target=self._run, name=THREAD_NAME, daemon=True)
        self._unopenable: dict[int, Failure] = {}
        self._opened = self._timeouts = self._consumed = 0
        self._stopped = self._ended = False
        self._returned: deque[Callable[[], None]] = deque()  # what helpers have left for the planner to do
        self._delivered: SimpleQueue[tuple[Assembly, list[Place]] | BaseException | None] = SimpleQueue()

        # The planner's own. A place that is in progress is in at most one of the next three, or with a helper.
        self._in_progress: dict[int, Place] = {}
        self._to_open: list[Place] = []
        self._to_queue: dict[int, Place] = {}
        self._decoding: dict[int, Place] = {}
        self._settled: dict[int, Place] = {}
        self._batch: list[Place] = []
        self._assemblies: dict[int, Assembly] = {}
        self._taken = self._gathered = 0
        _running.add(self)

    @property
    def inherited(self) -> bool:
        return self._queue.inherited

    def next(self) -> tuple[Batch, list[str]]:
        """The next batch, and what decoded each of its clips."""
        if not self._consumed:
            self._planner.start()
        delivered = None
        while delivered is None and not self._stopped:
            try:
                delivered = self._delivered.get(timeout=_PATIENCE)
            except Empty:
                continue
        if isinstance(delivered, BaseException):
            raise delivered
        if delivered is None or self._stopped:
            end_thread_if_exiting()
            raise ClosedError("the ClipLoader was closed during this loop; start another loop to use it again")
        clips = [*map(self._outcome, delivered[1])]
        batch = delivered[0].finish(clips, self._reading)
        self._consumed += 1
        self._queue.wake()
        return batch, [clip.decoder for clip in clips]

    def _outcome(self, place: Place) -> Loaded:
        if place.error is not None:
            raise place.error
        if self._tally is not None:
            self._tally.add(place.failures, None if place.loaded is None else place.index)
        if place.loaded is None:
            raise place.failures[0].error
        return place.loaded

    def stop(self) -> None:
        """Have all work cancelled and every source closed, and wait a moment for the threads to end."""
        if self.inherited or self._stopped:
            return
        self._stopped = True
        self._window.close()
        self._queue.wake()
        self._drop_batches()
        if is_in_task() or threading.current_thread().name.startswith("mediaio-"):
            return  # the garbage collector's call: this thread may hold what closing would wait for
        deadline = time.monotonic() + _LONGEST_STOP
        for thread in itertools.chain([self._planner], self._helpers.threads):
            if thread.is_alive():
                thread.join(max(deadline - time.monotonic(), 0))

    def _drop_batches(self) -> None:
        with contextlib.suppress(Empty):
            while True:
                self._delivered.get_nowait()
        self._delivered.put(None)  # to wake the consumer

    # The planner's thread.

    def _run(self) -> None:
        try:
            while not self._stopped and self._gathered < self._order.places:
                self._plan()
        except BaseException as error:
            self._delivered.put(error)
        finally:
            self._clean_up()

    def _plan(self) -> None:
        while self._window.head < self._consumed:
            self._window.advance()
        while self._returned:
            self._returned.popleft()()
        self._collect()
        if self._gathered in self._settled:
            self._deliver()
        self._take_places()
        if self._to_open:
            self._open_group()
        if self._to_queue:
            self._queue_clips()
        if not (self._to_open or self._gathered in self._settled or self._gathered == self._order.places):
            self._queue.wait(self._next_group())

    def _clean_up(self) -> None:
        self._ended = True
        for place in self._decoding.values():
            assert place.clip is not None
            place.clip.cancel(wait=False)
        for place in self._in_progress.values():
            place.close()
        self._helpers.dismiss()
        self._owner.close()
        self._assemblies.clear()
        if self._stopped:
            self._drop_batches()

    def _take_places(self) -> None:
        order, first = self._order, self._taken
        room = self._most_clips - len(self._in_progress)
        self._taken = min(first + room, self._window.reach * order.batch_size, order.places)
        tries = 1 if self._tally is None else failures.MOST_TRIES
        for number in range(first, self._taken):
            step = number // order.batch_size
            if not number % order.batch_size:
                self._assemblies[step] = Assembly(len(order.places_of(step)), self._device, self._readers)
            place = Place(number, step, itertools.islice(order.candidates(number), tries))
            self._in_progress[number] = place
            self._route(place)

    def _route(self, place: Place) -> None:
        """On to whatever is next for it."""
        if place.clip is not None:
            self._to_queue[place.number] = place
            return
        # Waiting out every try would take hours when a server is down.
        hopeless = place.failures and self._timeouts >= failures.MOST_TIMEOUTS_IN_A_ROW
        for index, seed in place.candidates if not (place.loaded or place.error or hopeless) else ():
            if index not in self._unopenable:
                place.index, place.seed, place.name, place.opened_before = index, seed, "", self._opened
                return self._to_open.append(place)
            place.failures.append(self._unopenable[index])
        self._settled[place.number] = self._in_progress.pop(place.number)

    def _open_group(self) -> None:
        size = self._most_clips // _GROUPS
        group, self._to_open = self._to_open[:size], self._to_open[size:]
        files: dict[Place, UnopenedFile] = {}
        for place in group:
            if self._files is not None:
                place.given = self._sources[place.index]
                if (file := self._files.prepare(place.given)) is not None:
                    files[place] = file
                    continue
            self._hand_over(self._open, place)
        opened = self._files.open([*files.values()]) if self._files is not None and files else ()
        for place, (source, tables) in zip(files, opened, strict=True):
            place.source, place.tables = source, tables if tables.examined else None
            if tables.trusted and self._quick:
                self._attempt(self._choose, place)
                self._route(place)
            else:
                self._hand_over(self._open, place)

    def _queue_clips(self) -> None:
        """Give the opened clips their memory and their jobs."""
        fenced: dict[Fence | None, list[Place]] = {}
        for number in sorted(self._to_queue):
            place = self._to_queue[number]
            assert place.clip is not None
            if self._window.afford(place.step, self._order.batch_size * place.clip.size):
                del self._to_queue[number]
                self._attempt(self._make_jobs, place)
                if place.clip is None:
                    self._route(place)
                else:
                    fenced.setdefault(place.clip.fence, []).append(place)
        for fence, places in fenced.items():
            if fence is None or fence.has_passed():
                self._start(places)
            else:
                self._helpers.submit(partial(self._await_fence, fence, places))

    def _make_jobs(self, place: Place) -> None:
        order, clip = self._order, place.clip
        assert clip is not None
        left = order.places - self._window.head * order.batch_size
        among = min(self._window.width(order.batch_size * clip.size) * order.batch_size, left)
        number = place.number % order.batch_size
        try:
            out, clip.fence = self._assemblies[place.step].slot(number, clip.shape, clip.dtype, place.name)
        except LimitError as error:
            if order.batch_size == 1:
                raise
            place.error = LimitError(f"A batch of {order.batch_size} does not fit; lower batch_size. {error}")
            return place.close()
        clip.make_jobs(out, self._router, among)

    def _start(self, places: list[Place]) -> None:
        for place in places:
            assert place.clip is not None
            self._decoding[place.number] = place
            self._queue.add(place.clip.jobs, False, place.number)
            if not place.clip.jobs:
                self._queue.wake()  # It is done already.
        self._queue.add(())

    def _next_group(self) -> int:
        """How many of the queue's first jobs to wait for: no more than those of the first batch."""
        numbers, jobs = sorted(self._decoding)[: self._most_clips // _GROUPS], 0
        for number in numbers:
            place = self._decoding[number]
            if place.clip is not None and place.step == self._decoding[numbers[0]].step:
                jobs += len(place.clip.jobs)
        return jobs

    def _collect(self) -> None:
        for place in [*self._decoding.values()]:
            clip = place.clip
            assert clip is not None
            for job in clip.jobs:
                if not job.is_finished:
                    break
            else:
                del self._decoding[place.number]
                if clip.conclude(self._router) and self._reading.audio is None:
                    self._attempt(self._finish, place)
                    self._route(place)
                else:
                    self._hand_over(self._finish_apart, place)

    def _deliver(self) -> None:
        """Whole batches; and at once a place that ends the epoch."""
        while self._gathered in self._settled:
            self._batch.append(place := self._settled.pop(self._gathered))
            self._gathered = self._gathered + 1 if place.loaded else self._order.places
            if self._gathered == self._order.places or not self._gathered % self._order.batch_size:
                forward_log()
                self._delivered.put((self._assemblies.pop(place.step), self._batch))
                self._batch = []
        if self._gathered == self._order.places:
            self._taken, self._to_open, self._to_queue = self._order.places, [], {}

    def _hand_over(self, stage: Stage, place: Place) -> None:
        self._helpers.submit(partial(self._help, stage, place))

    # The helpers' threads.

    def _help(self, stage: Stage, place: Place) -> None:
        if not self._ended:
            self._attempt(stage, place)
        self._returned.append(partial(self._route, place))
        if self._ended:
            place.close()
        self._queue.wake()

    def _await_fence(self, fence: Fence, places: list[Place]) -> None:
        try:
            fence.wait()
        except BaseException as error:
            self._delivered.put(error)
        else:
            self._returned.append(partial(self._start, places))
            self._queue.wake()

    def _open(self, place: Place) -> None:
        if place.source is None:
            given = self._sources[place.index] if place.given is NOT_FETCHED else place.given
            place.name = label(given, place.index)
            place.source = self._reading.open(given)
        if not self._ended:  # From here on, the planner would close the source under us.
            with self._core(place):
                self._choose(place)

    def _core(self, place: Place) -> AbstractContextManager[None]:
        """Waiting for a remote source takes no core."""
        if place.source is None or place.source.remote:
            return _NO_CORE
        return Occupancy(scheduler.cores(), queue=self._queue)

    def _finish_apart(self, place: Place) -> None:
        with self._device.apart():
            self._finish(place)

    # Either.

    def _attempt(self, stage: Stage, place: Place) -> None:
        """After an error, the place is ready for its next source."""
        try:
            return stage(place)
        except Exception as error:
            name = place.name or label(None, place.index)
            failure = Failure(place.index, name, error if self._tally is None else failures.lighten(error))
        except BaseException as error:
            place.error = error
            return place.close()
        if isinstance(failure.error, SourceTimeoutError) and self._opened == place.opened_before:
            self._timeouts += self._is_padded(place)
        if place.clip is None:  # no seed has had a say, so another try would end the same way
            self._unopenable[place.index] = failure
        place.failures.append(failure)
        place.close()

    def _is_padded(self, place: Place) -> bool:
        return bool(place.failures) or self._order.is_spare(place.number)

    def _choose(self, place: Place) -> None:
        if (source := place.source) is None:
            return
        began, place.name = time.monotonic(), place.name or source.name
        place.clip = clip = OpenClip(spooled(source), place.tables, self._reading, self._owner)
        clip.choose(place.seed)
        tracing.record("open", place.name, "mediaio", began)
        self._opened, self._timeouts = self._opened + 1, 0

    def _finish(self, place: Place) -> None:
        if (clip := place.clip) is None:
            return
        frames, sound = clip.frames(), None
        if self._reading.audio is not None:
            with self._core(place), tracing.Span("audio", place.name):
                sound = clip.sound(frames, self._reading.audio)
        place.loaded = Loaded(place.index, place.name, self._is_padded(place), frames, clip.decoder, sound)
        place.close()


_running: weakref.WeakSet[EpochPipeline] = weakref.WeakSet()


def _stop_all() -> None:
    for pipeline in list(_running):
        pipeline.stop()


stop_at_exit(_stop_all)
