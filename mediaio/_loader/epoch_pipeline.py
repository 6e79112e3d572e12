"""One pass over a rank's share of an epoch, as its consumer sees it."""

from __future__ import annotations

import itertools
import threading
import time
import weakref
from collections.abc import Sequence
from queue import Empty
from typing import Any

from mediaio._errors import ClosedError
from mediaio._loader.batch_filling import PendingBatch
from mediaio._loader.epoch_order import Order
from mediaio._loader.failures import Tally
from mediaio._loader.helper_threads import THREAD_NAME
from mediaio._loader.planner import Planner
from mediaio._loader.source_pool import SourcePool
from mediaio._loader.visit import Medium
from mediaio._runtime.exit_hooks import end_thread_if_exiting, stop_at_exit
from mediaio_ext.core.scheduler import is_in_task

# The consumer wakes this often, so that signals reach it on every platform.
_PATIENCE = 0.2
# A thread that is still connecting to a server can't be interrupted. It ends by itself, and writes nothing.
_LONGEST_STOP = 0.5


class EpochPipeline:
    def __init__(
        self,
        items: Sequence[Any],
        order: Order,
        medium: Medium,
        tally: Tally | None,
        prefetch: int | None,
        keep_open: int | SourcePool,
    ) -> None:
        """Without a `tally`, the first failure is raised. A caller's own pool stays open if the pass is completed."""
        self._queue, self._tally = medium.queue, tally
        self._planner = Planner(items, order, medium, tally is not None, prefetch, keep_open)
        self._thread = threading.Thread(target=self._planner.run, name=THREAD_NAME, daemon=True)
        _running.add(self)

    @property
    def inherited(self) -> bool:
        return self._queue.inherited

    def next(self) -> PendingBatch | None:
        """The next batch, or None after the last."""
        if not self._planner.consumed:
            self._thread.start()
        delivered: PendingBatch | BaseException | bool = False
        while delivered is False and not self._planner.stopped:
            try:
                delivered = self._planner.delivered.get(timeout=_PATIENCE)
            except Empty:
                continue
        if isinstance(delivered, BaseException):
            raise delivered
        if delivered is False or self._planner.stopped:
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
                if (failure := place.failures[0]).source not in str(failure.error):  # A sampler knows no names.
                    failure.error.add_note(f"The source is {failure.source}")
                raise failure.error
            if place.failures:
                place.padded = True
        delivered.result = delivered.gathering.finish(delivered.places)
        self._planner.consumed += 1
        self._queue.wake()
        return delivered

    def stop(self) -> None:
        """Have all work cancelled and every source closed, and wait a moment for the threads to end."""
        if self.inherited or self._planner.stopped:
            return
        helpers = self._planner.stop()
        if is_in_task() or threading.current_thread().name.startswith("mediaio-"):
            return  # the garbage collector's call: this thread may hold what closing would wait for
        deadline = time.monotonic() + _LONGEST_STOP
        for thread in itertools.chain([self._thread], helpers):
            if thread.is_alive():
                thread.join(max(deadline - time.monotonic(), 0))


_running: weakref.WeakSet[EpochPipeline] = weakref.WeakSet()


def _stop_all() -> None:
    for pipeline in list(_running):
        pipeline.stop()


stop_at_exit(_stop_all)
