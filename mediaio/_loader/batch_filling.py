"""From an epoch's order to visits, and from their outcomes to whole batches: items, failures and stand-ins."""

from __future__ import annotations

import heapq
import itertools
import os
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import PosixPath
from typing import Any

import numpy as np

from mediaio._errors import ArgumentTypeError, SourceTimeoutError
from mediaio._io.source import may_pass
from mediaio._io.source_opening import unwrapped
from mediaio._io.waiting import until_abandoned
from mediaio._loader import failures
from mediaio._loader.epoch_order import NOT_FETCHED, Candidate, Order, Step
from mediaio._loader.failures import Failure
from mediaio._loader.helper_threads import HelperThreads
from mediaio._loader.lazy_orders import StreamOrder
from mediaio._loader.place import Place, WantedClip
from mediaio._loader.prefetch_window import Window
from mediaio._loader.source_list import Listed, label
from mediaio._loader.source_pool import key_of
from mediaio._loader.visit import Gathering, Medium, Mistake, Visit
from mediaio._read.segments import Group, Segment, check_item

# A helper fetches as many items in a row as take about so many seconds. Waking one for each would cost more.
_WORTH_A_THREAD = 0.002
# A row is at most such a part of the places that keep the decoders busy. A short one is not worth its helper.
_ROWS, _SHORTEST_ROW = 4, 8
_WHOLE = Segment(b"")
_NO_PARTS = frozenset[str]()
_NONE_LEFT: Iterator[Candidate] = iter(())


class PendingBatch:
    result: Any
    """What the consumer gets."""

    def __init__(self, places: list[Place], size: int, gathering: Gathering, position: int) -> None:
        self.places, self.gathering, self.position = places, gathering, position
        self.unfetched = self.size = size
        self.shared: dict[Hashable, Visit] = {}
        """The visits that more of its items may yet join."""
        self.row: Visit | None = None
        """Likewise."""
        self.gathered = self.visits = 0
        """How many of its first places are filled, and how many sources its visits in progress have."""


class BatchFiller:
    """The planner's. It leaves `visits` to be carried out, and is told of each that is over."""

    def __init__(
        self, items: Sequence[Any], order: Order, medium: Medium, window: Window, helpers: HelperThreads, skips: bool
    ) -> None:
        self._items, self._medium, self._window, self._helpers, self._skips = items, medium, window, helpers, skips
        self._steps, self._is_lazy = order.walk(), order.is_lazy
        # Any other sequence may fetch its items from anywhere.
        self._at_hand = type(items) in (list, tuple, np.ndarray, Listed) and not isinstance(order, StreamOrder)
        self._to_fetch: deque[Place] = deque()
        self._fetching, self._in_a_row = 0, 1
        self._asking = self._exhausted = self._cleared = False
        self._unopenable: dict[int, Failure] = {}
        self.opened = self.timeouts = 0
        """How many sources have answered, and how many stand-ins have timed out since. Any thread may count one."""
        self._made = 0
        self.visits: list[tuple[int, int, Visit]] = []
        """A heap, of those that are due first."""
        self.batches: dict[int, PendingBatch] = {}
        self.due = 0
        """The first step that is not yet whole."""
        self.is_over = self.has_settled = False
        """Whether all is delivered; and whether a batch may have become whole."""
        self.error: BaseException | None = None
        """What the order has raised. It comes after the batches before it."""

    def advance(self) -> None:
        """Begin the steps that the window allows, and fetch their items as far as those are needed."""
        while not (self._asking or self._exhausted) and self._window.has_room:
            if self._is_lazy:
                self._asking = True
                self._helpers.submit(self._ask)
            else:
                self._begin(next(self._steps, None))
        waiting, most = self._to_fetch, self._window.useful
        while waiting and self._fetching + len(self.visits) < most:
            if self._at_hand:
                self._fetch(place := waiting.popleft())
                self._fetched(place)
            else:
                places = [waiting.popleft()]
                while waiting and len(places) < self._in_a_row and waiting[0].step == places[0].step:
                    places.append(waiting.popleft())
                self._fetch_apart(places)

    @property
    def can_fetch(self) -> bool:
        return bool(self._to_fetch) and self._fetching + len(self.visits) < self._window.useful

    def _ask(self) -> Callable[[], None]:
        try:
            with until_abandoned(lambda: self._cleared):
                return partial(self._begin, next(self._steps, None))
        except BaseException as error:
            return partial(self._begin, None, error)

    def _begin(self, step: Step | None, error: BaseException | None = None) -> None:
        self._asking = False
        if step is None:
            self._exhausted, self.error, self.is_over = True, error, not self.batches
            return
        number, size, tries = self._window.reach, len(step.places), failures.MOST_TRIES if self._skips else 1
        places = []
        for at, candidates in enumerate(step.places):
            places += [Place(number, at, at >= size - step.spare, itertools.islice(candidates, tries))]
        self.batches[number] = PendingBatch(places, size, self._medium.gathering(size), step.position)
        self._window.begin(size)
        self._to_fetch += places

    def _fetch_apart(self, places: list[Place]) -> None:
        def fetch() -> Callable[[], None]:
            began = time.monotonic()
            with until_abandoned(lambda: self._cleared):
                for place in places:
                    self._fetch(place)
            return partial(take, time.monotonic() - began)

        def take(seconds: float) -> None:
            self._fetching -= len(places)
            self._in_a_row = max(
                min(int(len(places) * _WORTH_A_THREAD / (seconds or 1e-9)), 2 * self._in_a_row, 256), 1
            )
            for place in places:
                self._fetched(place)

        self._fetching += len(places)
        self._helpers.submit(fetch)

    def _fetch(self, place: Place) -> None:
        """On any thread: the place's next item, if one is left."""
        for place.index, place.seed, item in place.candidates:  # noqa: B020
            if self._cleared:
                return
            if place.index in self._unopenable:
                place.failures.append(self._unopenable[place.index])
                continue
            try:
                item = self._items[place.index] if item is NOT_FETCHED else item
            except Exception as error:
                self._record(place, label(None, place.index), error, unopenable=True)
                continue
            except BaseException as error:
                place.error = error
                return
            try:
                if not self._at_hand:  # Those have been checked.
                    check_item(item, label(None, place.index))
                place.item = item
            except ArgumentTypeError as error:
                place.error = error
            return

    def _fetched(self, place: Place, *, alone: bool = False) -> None:
        batch, item, place.item = self.batches[place.step], place.item, NOT_FETCHED
        batch.unfetched -= 1
        if item is NOT_FETCHED:
            place.settled = self.has_settled = True
        elif (row := self._medium.row) is not None and not alone and batch.size >= _SHORTEST_ROW and row.takes(item):
            self._join_row(batch, place, item, row)
        else:
            self._ask_for_clips(batch, place, item)
        if batch.row is not None and (not batch.unfetched or batch.row.sources * _ROWS >= self._window.useful):
            self._offer(batch.row)
            batch.row = None
        if batch.shared and not batch.unfetched:
            for visit in batch.shared.values():
                self._offer(visit)
            batch.shared = {}

    def _join_row(self, batch: PendingBatch, place: Place, item: Any, kind: type[Visit]) -> None:
        if (row := batch.row) is None:
            row = batch.row = kind(self._medium, batch.gathering, place.step, [], None)
        place.extra, place.parts, place.pending = item.extra if item.__class__ is Segment else None, _NO_PARTS, 1
        place.clips = (WantedClip(place, None, _WHOLE, True),)
        row.clips += place.clips
        row.given += (item,)
        if row.keeps_files_open:
            row.sources = len(row.clips)

    def take_strays(self, row: Visit) -> None:
        batch, strays, row.strays = self.batches[row.step], row.strays, ()
        batch.unfetched += len(strays)
        for clip, item in strays:
            (place := batch.places[clip.number]).item = item
            self._fetched(place, alone=True)

    def _ask_for_clips(self, batch: PendingBatch, place: Place, item: Any) -> None:
        kind, medium = item.__class__, self._medium
        is_plain = kind is str or kind is PosixPath or not isinstance(item, Segment | Group)
        parts: Iterable[tuple[str | None, Any]] = ((None, item),)
        place.extra, place.parts, place.clips, place.pending, place.opened_before = None, _NO_PARTS, (), 1, self.opened
        if not is_plain:
            place.extra = item.extra
            if isinstance(item, Group):
                parts, place.parts, place.pending = item.parts.items(), frozenset(item.parts), len(item.parts)
        for name, part in parts:
            segment = part if not is_plain and isinstance(part, Segment) else _WHOLE
            given = part if segment is _WHOLE else segment.source
            if is_plain and not medium.pools_all:
                self._offer(visit := medium.visit(medium, batch.gathering, place.step, given, None))
            elif (key := given if type(given) is str else key_of(unwrapped(given))) in batch.shared:
                visit = batch.shared[key]
            else:
                visit = batch.shared[key] = medium.visit(medium, batch.gathering, place.step, given, key)
            clip = WantedClip(place, name, segment, not place.clips)
            place.clips += (clip,)
            visit.clips += (clip,)

    def _offer(self, visit: Visit) -> None:
        self._made += 1
        heapq.heappush(self.visits, (visit.step, self._made, visit))

    def settle(self, visit: Visit) -> None:
        """Its clips are over. An item is over with its last, as its stand-in would write to the same memory."""
        batch = self.batches[visit.step]
        for clip in visit.clips:
            place, clip.name = batch.places[clip.number], visit.pooled.name or clip.name
            if clip.error is not None and not (clip.name and isinstance(visit.given, str | os.PathLike)):
                clip.name = label(None if isinstance(visit.given, os.PathLike) else visit.given, clip.index)
            if clip.error is not None and self._skips and isinstance(clip.error, Exception):
                failures.lighten(clip.error)
            place.pending -= 1
            if place.pending:
                continue
            self.has_settled = True
            for failed in place.clips:
                if failed.error is not None:
                    self._replace(batch, place, failed)
                    break
            else:
                place.settled = place.loaded = True
                place.candidates = _NONE_LEFT  # A stream's lead to all its later items.

    def _replace(self, batch: PendingBatch, place: Place, failed: WantedClip) -> None:
        if isinstance(failed.error, Mistake) or not isinstance(failed.error, Exception):
            place.error, place.settled = failed.error.error if isinstance(failed.error, Mistake) else failed.error, True
            return
        if isinstance(failed.error, SourceTimeoutError) and self.opened == place.opened_before:
            self.timeouts += place.padded or bool(place.failures)
        self._record(place, failed.name, failed.error, unopenable=failed.unopenable)
        place.clips = ()
        # Waiting out every try would take hours when a server is down.
        if self.timeouts >= failures.MOST_TIMEOUTS_IN_A_ROW:
            place.settled = True
            return
        batch.unfetched += 1
        if self._at_hand:
            self._fetch(place)
            self._fetched(place)
        else:
            self._fetch_apart([place])

    def _record(self, place: Place, name: str, error: Exception, *, unopenable: bool) -> None:
        place.failures.append(failure := Failure(place.index, name, failures.lighten(error) if self._skips else error))
        if unopenable and not may_pass(error):
            self._unopenable[place.index] = failure

    def clear(self) -> None:
        """Let go of the batches' memory, and of the items."""
        self.batches, self.visits, self._steps, self._cleared = {}, [], iter(()), True
        self._to_fetch.clear()

    def whole_batch(self) -> PendingBatch | None:
        """The one that is due, once all its places are filled; or at once, if it has a place that ends the epoch."""
        if self.is_over or self.due not in self.batches:
            return None
        batch = self.batches[self.due]
        while batch.gathered < batch.size:
            if not (place := batch.places[batch.gathered]).settled:
                return None
            batch.gathered += 1
            if not place.loaded:
                self.is_over, self.error = True, None
                return batch
        del self.batches[self.due]
        self.due, self.is_over = self.due + 1, self._exhausted and not self.batches
        return batch
