"""The thread that carries a loop's visits from their sources to their batches.

It opens a group of files in one native call, queues their clips, and sleeps until a group has been decoded,
so it takes the GIL a few times for each batch. What may block goes to a helper thread: a source that is not a
local file, a scan, the caller's own code, audio, and the mending of damage.
"""

from __future__ import annotations

import contextlib
import heapq
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from queue import Empty, SimpleQueue
from typing import Any

from mediaio._arrays.device import Fence
from mediaio._io.block_cache import CachedSource
from mediaio._io.ffmpeg_errors import forward_log
from mediaio._io.local_sources import UnopenedFile
from mediaio._io.source_opening import open_source
from mediaio._io.waiting import until_abandoned
from mediaio._loader.batch_filling import BatchFiller, PendingBatch
from mediaio._loader.epoch_order import Order
from mediaio._loader.file_opening import FileOpener
from mediaio._loader.helper_threads import HelperThreads
from mediaio._loader.prefetch_window import Window
from mediaio._loader.source_list import label
from mediaio._loader.source_pool import PooledSource, SourcePool, descriptor_share
from mediaio._loader.visit import Medium, Visit
from mediaio._runtime import tracing

# Even one core is worth keeping fed from slow sources. Each visit in progress holds a file open.
_FEWEST_VISITS, _MOST_WAITING = 8, 192
# So many more for each decoder wait for the network, once a URL has answered; or make groups of brief visits.
_REMOTE_PER_DECODER, _FEWEST_REMOTE = 16, 32
# A row's files wait for each other to be opened, and then to be collected.
_IN_ROWS_PER_DECODER, _MOST_IN_ROWS = 32, 512
# The planner wakes when such a part of them is done.
_GROUPS = 4
# A helper takes local files in a row up to so many bytes. Passing a core to another thread for each would cost a third.
_BYTES_IN_A_ROW = 2 << 20
_STEP = attrgetter("step")


class Planner:
    """Other threads may only call `stop`, take what is `delivered`, and count that as `consumed`."""

    def __init__(
        self,
        items: Sequence[Any],
        order: Order,
        medium: Medium,
        skips: bool,
        prefetch: int | None,
        keep_open: int | SourcePool,
    ) -> None:
        self._medium, self._queue = medium, medium.queue
        ceiling = min(medium.decoders + _MOST_WAITING, 2 * descriptor_share())
        most = min(medium.visits_per_decoder * medium.decoders, ceiling)
        self._window = Window(prefetch, max(most, _FEWEST_VISITS), medium.device.budget)
        more = max(_REMOTE_PER_DECODER * medium.decoders, _FEWEST_REMOTE)
        self._widest = max(min(self._window.useful + more, ceiling), self._window.useful)
        in_rows = min(_IN_ROWS_PER_DECODER * medium.decoders, _MOST_IN_ROWS, 2 * descriptor_share())
        self._in_rows = max(in_rows, self._widest)
        self._files = FileOpener(medium.opening) if medium.opens_files else None
        self._pool = keep_open if isinstance(keep_open, SourcePool) else SourcePool(keep_open)
        self._borrows_pool, self._helpers = self._pool is keep_open, HelperThreads(self._queue.wake)
        self._filler = BatchFiller(items, order, medium, self._window, self._helpers, skips)
        self.consumed = 0
        self.stopped = self._ended = False
        self.delivered: SimpleQueue[PendingBatch | BaseException | bool] = SimpleQueue()  # True is the end

        # The planner's own. A visit that is in progress is in at most one of the other two, or with a helper.
        self._in_progress: dict[Visit, None] = {}
        self._sources = 0  # of those in progress
        self._to_queue: list[Visit] = []
        self._decoding: list[Visit] = []
        self._moved = False  # whether a visit has begun or ended since the last look for one to begin

    def stop(self) -> list[threading.Thread]:
        """Returns the helpers, which end after the planner has cancelled all work and closed every source."""
        self.stopped = True
        self._window.close()
        self._queue.wake()
        self._drop_batches()
        return self._helpers.threads

    def _drop_batches(self) -> None:
        with contextlib.suppress(Empty):
            while True:
                self.delivered.get_nowait()
        self.delivered.put(False)  # to wake the consumer

    # The planner's thread.

    def run(self) -> None:
        try:
            while not (self.stopped or self._filler.is_over):
                self._plan()
            self.delivered.put(self._filler.error or True)
        except BaseException as error:
            self.delivered.put(error)
        finally:
            self._clean_up()

    def _plan(self) -> None:
        filler, returned = self._filler, self._helpers.returned
        while self._window.head < self.consumed:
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
            self.delivered.put(batch)

    def _clean_up(self) -> None:
        self._ended = True
        for visit in self._decoding:
            visit.cancel(wait=False)
        # Decoders must be cancelled before their source fails, and several visits may have one source.
        for visit in self._in_progress:
            visit.cancel(wait=True)
        for visit in self._in_progress:
            visit.pooled.close()
        if self._in_progress or not self._borrows_pool:
            self._pool.close()
        self._helpers.dismiss()
        self._medium.close()
        self._in_progress, self._to_queue, self._decoding = {}, [], []
        self._filler.clear()
        if self.stopped:
            self._drop_batches()

    def _begin_group(self) -> None:
        """Take up some of the visits that are due first."""
        filler, most = self._filler, self._window.useful
        room, size, files = most - self._sources, most // _GROUPS, {}
        count = 0
        while filler.visits and count < size:
            batch = filler.batches[step := filler.visits[0][0]]
            # Later batches may fill all the room while they wait for memory, which only this one can free.
            if count >= room and (step > filler.due or batch.visits >= size):
                break
            visit = heapq.heappop(filler.visits)[2]
            self._in_progress[visit], batch.visits, count = None, batch.visits + visit.sources, count + visit.sources
            pooled = PooledSource() if visit.key is None else self._pool.take(visit.given, visit.key)
            visit.pooled = pooled
            if visit.is_row:
                if visit.keeps_files_open:  # Each of them counts as a visit, however brief.
                    self._window.widen(self._in_rows)
                self._choose_or_hand_over(visit, quick=False)
            elif pooled.waiting is not None:
                pooled.waiting.append(visit)
            elif pooled.opened is not None:
                self._choose_or_hand_over(visit, quick=visit.is_quick())
            else:
                visit.opens, pooled.waiting = True, []
                if self._files is not None and (file := self._files.prepare(visit.given)) is not None:
                    files[visit] = file
                else:
                    self._choose_or_hand_over(visit, quick=False)
        self._moved, self._sources = self._moved or count > 0, self._sources + count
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
            if pooled.opened is None:
                pooled.spoilt = True
            else:
                self._filler.opened, self._filler.timeouts = self._filler.opened + 1, 0
        elif visit.is_row and visit.clips:
            self._filler.opened, self._filler.timeouts = self._filler.opened + 1, 0
        if visit.strays:
            self._filler.take_strays(visit)
        if visit.size is not None:
            self._to_queue += (visit,)
        else:
            del self._in_progress[visit]
            self._moved, self._sources = True, self._sources - visit.sources
            self._filler.batches[visit.step].visits -= visit.sources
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
        overtakes = self._decoding and visits[0].step < self._decoding[-1].step
        self._decoding += visits
        if overtakes:
            self._decoding.sort(key=_STEP)  # as the queue has them

    def _next_group(self) -> int:
        """How many of the queue's first jobs to wait for: no more than those of the first batch."""
        jobs, left = 0, self._window.useful // _GROUPS
        for visit in self._decoding:
            if left < 1 or visit.step != self._decoding[0].step:
                break
            jobs, left = jobs + len(visit.jobs), left - visit.sources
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
                with until_abandoned(lambda: self._ended):
                    pooled.source = open_source(visit.given, self._medium.opening)
            except BaseException as error:
                pooled.error = error
                raise
            if isinstance(pooled.source, CachedSource):
                self._window.widen(self._widest)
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
            tracing.record("open", pooled.name, "mediaio", began)
            if visit.is_brief:
                self._window.widen(self._widest)
        visit.choose()
