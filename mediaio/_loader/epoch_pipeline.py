"""One pass over a rank's share of an epoch.

One thread plans. It opens a group of files in one native call, queues their clips, and sleeps until a group has been
decoded, so it takes the GIL a few times for each batch. What may block goes to a helper thread: a source that is not a
local file, a scan, the caller's own code, audio, and the mending of damage.
"""

from __future__ import annotations

import contextlib
import heapq
import itertools
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from queue import Empty, SimpleQueue
from typing import Any

from mediaio._arrays.device import Fence
from mediaio._errors import ClosedError
from mediaio._io.block_cache import CachedSource
from mediaio._io.ffmpeg_errors import forward_log
from mediaio._io.local_sources import UnopenedFile
from mediaio._io.source_opening import open_source
from mediaio._loader.batch_filling import BatchFiller, PendingBatch
from mediaio._loader.epoch_order import Order
from mediaio._loader.failures import Tally
from mediaio._loader.file_opening import FileOpener
from mediaio._loader.helper_threads import THREAD_NAME, HelperThreads
from mediaio._loader.prefetch_window import Window
from mediaio._loader.source_list import label
from mediaio._loader.source_pool import PooledSource, SourcePool
from mediaio._loader.visit import Medium, Visit
from mediaio._runtime import tracing
from mediaio._runtime.exit_hooks import end_thread_if_exiting, stop_at_exit
from mediaio_ext.core.scheduler import is_in_task

# Even one core is worth keeping fed from slow sources. Each visit in progress holds a file open.
_FEWEST_VISITS, _MOST_WAITING = 8, 192
# So many more for each decoder wait for the network, once a source at a URL has answered.
_REMOTE_PER_DECODER, _FEWEST_REMOTE = 16, 32
# The planner wakes when such a part of them is done.
_GROUPS = 4
# A helper takes local files in a row up to so many bytes. Passing a core to another thread for each would cost a third.
_BYTES_IN_A_ROW = 2 << 20
# The consumer wakes this often, so that signals reach it on every platform.
_PATIENCE = 0.2
# A thread that is still connecting to a server can't be interrupted. It ends by itself, and writes nothing.
_LONGEST_STOP = 0.5
_STEP = attrgetter("step")


class EpochPipeline:
    def __init__(
        self,
        items: Sequence[Any],
        order: Order,
        medium: Medium,
        tally: Tally | None,
        prefetch: int | None,
        keep_open: int,
    ) -> None:
        """Without a `tally`, the first failure is raised."""
        self._medium, self._queue, self._tally = medium, medium.queue, tally
        most = min(medium.visits_per_decoder * medium.decoders, medium.decoders + _MOST_WAITING)
        self._window = Window(prefetch, max(most, _FEWEST_VISITS), medium.device.budget)
        more = max(_REMOTE_PER_DECODER * medium.decoders, _FEWEST_REMOTE)
        self._useful_if_remote = min(self._window.useful + more, medium.decoders + _MOST_WAITING)
        self._files = FileOpener(medium.opening) if medium.opens_files else None
        self._pool, self._helpers = SourcePool(keep_open), HelperThreads(self._queue.wake)
        self._filler = BatchFiller(items, order, medium, self._window, self._helpers, skips=tally is not None)
        self._planner = threading.Thread(target=self._run, name=THREAD_NAME, daemon=True)
        self._consumed = 0
        self._stopped = self._ended = False
        self._delivered: SimpleQueue[PendingBatch | BaseException | bool] = SimpleQueue()  # True is the end

        # The planner's own. A visit that is in progress is in at most one of the other two, or with a helper.
        self._in_progress: dict[Visit, None] = {}
        self._to_queue: list[Visit] = []
        self._decoding: list[Visit] = []
        self._moved = False  # whether a visit has begun or ended since the last look for one to begin
        _running.add(self)

    @property
    def inherited(self) -> bool:
        return self._queue.inherited

    def next(self) -> PendingBatch | None:
        """The next batch, or None after the last."""
        if not self._consumed:
            self._planner.start()
        delivered: PendingBatch | BaseException | bool = False
        while delivered is False and not self._stopped:
            try:
                delivered = self._delivered.get(timeout=_PATIENCE)
            except Empty:
                continue
        if isinstance(delivered, BaseException):
            raise delivered
        if delivered is False or self._stopped:
            end_thread_if_exiting()
            raise ClosedError("the loader was closed during this loop; start another loop to use it again")
        if delivered is True:
            return None
        for place in delivered.places:
            if place.error is not None:
                raise place.error
            if self._tally is not None:
                self._tally.add(place.failures, place.index if place.loaded else None)
            if not place.loaded:
                raise place.failures[0].error
            if place.failures:
                place.padded = True
        delivered.result = delivered.gathering.finish(delivered.places)
        self._consumed += 1
        self._queue.wake()
        return delivered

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
        self._delivered.put(False)  # to wake the consumer

    # The planner's thread.

    def _run(self) -> None:
        try:
            while not (self._stopped or self._filler.is_over):
                self._plan()
            self._delivered.put(self._filler.error or True)
        except BaseException as error:
            self._delivered.put(error)
        finally:
            self._clean_up()

    def _plan(self) -> None:
        filler, returned = self._filler, self._helpers.returned
        while self._window.head < self._consumed:
            self._window.advance()
        while returned:
            returned.popleft()()
        self._collect()
        if filler.has_settled:
            self._deliver()
        if filler.is_over:
            return
        filler.advance()
        self._moved = False
        if filler.visits:
            self._begin_group()
        if self._to_queue:
            self._queue_jobs()
        if filler.has_settled:  # Items may fail at once.
            self._deliver()
        if not (filler.is_over or (self._moved and (filler.visits or filler.can_fetch))):
            self._queue.wait(self._next_group())

    def _deliver(self) -> None:
        self._filler.has_settled = False
        while (batch := self._filler.whole_batch()) is not None:
            forward_log()
            self._delivered.put(batch)

    def _clean_up(self) -> None:
        self._ended = True
        for visit in self._decoding:
            visit.cancel(wait=False)
        # Decoders must be cancelled before their source fails, and several visits may have one source.
        for visit in self._in_progress:
            visit.cancel(wait=True)
        for visit in self._in_progress:
            visit.pooled.close()
        self._pool.close()
        self._helpers.dismiss()
        self._medium.close()
        self._in_progress, self._to_queue, self._decoding = {}, [], []
        self._filler.clear()
        if self._stopped:
            self._drop_batches()

    def _begin_group(self) -> None:
        """Take up some of the visits that are due first."""
        filler, most = self._filler, self._window.useful
        room, size, files = most - len(self._in_progress), most // _GROUPS, {}
        count = 0
        while filler.visits and count < size:
            batch = filler.batches[step := filler.visits[0][0]]
            # Later batches may fill all the room while they wait for memory, which only this one can free.
            if count >= room and (step > filler.due or batch.visits >= size):
                break
            visit = heapq.heappop(filler.visits)[2]
            self._in_progress[visit], batch.visits, count = None, batch.visits + 1, count + 1
            pooled = PooledSource() if visit.key is None else self._pool.take(visit.given, visit.key)
            visit.pooled = pooled
            if pooled.waiting is not None:
                pooled.waiting.append(visit)
            elif pooled.opened is not None:
                self._choose_or_hand_over(visit, quick=visit.is_quick())
            else:
                visit.opens, pooled.waiting = True, []
                if self._files is not None and (file := self._files.prepare(visit.given)) is not None:
                    files[visit] = file
                else:
                    self._choose_or_hand_over(visit, quick=False)
        self._moved = self._moved or count > 0
        if files:
            self._open_files(files)

    def _open_files(self, files: dict[Visit, UnopenedFile]) -> None:
        assert self._files is not None
        opened = self._files.open([*files.values()])
        for visit, (source, tables) in zip(files, opened, strict=True):
            visit.pooled.source, visit.tables = source, tables if tables.examined else None
        row: list[Visit] = []
        for visit, (source, tables) in zip(files, opened, strict=True):
            if source is None or (tables.trusted and visit.is_quick()):
                self._choose_or_hand_over(visit, quick=source is not None)
                continue
            if row and not self._fits_in(row, visit):
                self._helpers.submit(partial(self._choose_in_a_row, row))
                row = []
            row.append(visit)
        if row:
            self._helpers.submit(partial(self._choose_in_a_row, row))

    def _fits_in(self, row: list[Visit], visit: Visit) -> bool:
        """A row holds up no batch but its own, and leaves every core a share of that."""
        share = self._filler.batches[visit.step].size / self._medium.decoders
        size = sum(source.size or 0 for each in (*row, visit) if (source := each.pooled.source))
        return visit.step == row[0].step and len(row) < share and size <= _BYTES_IN_A_ROW

    def _choose_or_hand_over(self, visit: Visit, *, quick: bool) -> None:
        if not quick:
            return self._hand_over(visit, [partial(self._choose_apart, visit)])
        try:
            self._choose(visit)
        except BaseException as error:
            visit.fail(error)
        self._route(visit)

    def _route(self, visit: Visit) -> None:
        """On to whatever is next for it."""
        pooled, waiting = visit.pooled, None
        if visit.opens:
            visit.opens, waiting, pooled.waiting = False, pooled.waiting, None
            pooled.spoilt = pooled.spoilt or pooled.opened is None
        if visit.size is not None:
            self._to_queue += (visit,)
        else:
            del self._in_progress[visit]
            self._moved = True
            self._filler.batches[visit.step].visits -= 1
            if visit.key is None:
                pooled.close()
            else:
                self._pool.give_back(pooled)
            self._filler.settle(visit)
        for other in waiting or ():
            if pooled.error is None:
                self._choose_or_hand_over(other, quick=other.is_quick())
            else:
                other.fail(pooled.error)
                self._route(other)

    def _queue_jobs(self) -> None:
        """Give the chosen clips their memory and their jobs."""
        fenced: dict[tuple[Fence, ...], list[Visit]] = defaultdict(list)
        visits, self._to_queue = self._to_queue, []
        if visits[1:]:
            visits.sort(key=_STEP)
        for visit in visits:
            places = self._filler.batches[visit.step].size
            if not self._window.afford(visit.step, size := places * (visit.size or 0)):
                self._to_queue += (visit,)
                continue
            try:
                visit.size = None
                visit.make_jobs(self._window.width(places, size))
            except BaseException as error:
                visit.fail(error)
                self._route(visit)
            else:
                fenced[visit.fences] += (visit,)
        for fences, visits in fenced.items():
            if not fences or all(fence.has_passed() for fence in fences):
                self._start(visits)
            else:
                self._helpers.submit(partial(self._await_fences, fences, visits))

    def _start(self, visits: list[Visit]) -> None:
        for visit in visits:
            self._queue.add(visit.jobs, False, visit.step)
            if not visit.jobs:
                self._queue.wake()  # It is done already.
        self._queue.add(())
        self._decoding += visits
        self._decoding.sort(key=_STEP)  # as the queue has them

    def _next_group(self) -> int:
        """How many of the queue's first jobs to wait for: no more than those of the first batch."""
        jobs = 0
        for visit in self._decoding[: self._window.useful // _GROUPS]:
            if visit.step == self._decoding[0].step:
                jobs += len(visit.jobs)
        return jobs

    def _collect(self) -> None:
        left: list[Visit] = []
        for visit in self._decoding:
            for job in visit.jobs:
                if not job.is_finished:
                    left += (visit,)
                    break
            else:
                if chores := visit.conclude():
                    self._hand_over(visit, chores)
                else:
                    self._route(visit)
        self._decoding = left

    def _hand_over(self, visit: Visit, chores: Sequence[Callable[[], None]]) -> None:
        visit.chores = len(chores)
        for chore in chores:
            self._helpers.submit(partial(self._help, visit, chore))

    def _take_back(self, *visits: Visit) -> None:
        for visit in visits:
            visit.chores -= 1
            if visit.chores < 1:
                self._route(visit)

    # The helpers' threads.

    def _help(self, visit: Visit, chore: Callable[[], None]) -> Callable[[], None]:
        try:
            if not self._ended:
                chore()
        except BaseException as error:
            visit.fail(error)
        if self._ended:
            visit.pooled.close()
        return partial(self._take_back, visit)

    def _choose_in_a_row(self, visits: list[Visit]) -> Callable[[], None]:
        with visits[0].core():
            for visit in visits:
                self._help(visit, partial(self._choose, visit))
        return partial(self._take_back, *visits)

    def _await_fences(self, fences: tuple[Fence, ...], visits: list[Visit]) -> Callable[[], None]:
        for fence in fences:
            fence.wait()
        return partial(self._start, visits)

    def _choose_apart(self, visit: Visit) -> None:
        if visit.opens and (pooled := visit.pooled).source is None:
            try:
                pooled.name = label(visit.given, visit.clips[0].index)
                pooled.source = open_source(visit.given, self._medium.opening)
            except BaseException as error:
                pooled.error = error
                raise
            if isinstance(pooled.source, CachedSource):
                self._window.useful = self._useful_if_remote
        if not self._ended:  # From here on, the planner would close the source under us.
            with visit.core():
                self._choose(visit)

    # Either.

    def _choose(self, visit: Visit) -> None:
        began, pooled = time.monotonic(), visit.pooled
        if visit.opens and (source := pooled.source) is not None:
            try:
                pooled.name = pooled.name or source.name
                pooled.opened = visit.open(source)
            except BaseException as error:
                pooled.error = error
                raise
            self._filler.opened, self._filler.timeouts = self._filler.opened + 1, 0
            tracing.record("open", pooled.name, "mediaio", began)
        visit.choose()


_running: weakref.WeakSet[EpochPipeline] = weakref.WeakSet()


def _stop_all() -> None:
    for pipeline in list(_running):
        pipeline.stop()


stop_at_exit(_stop_all)
