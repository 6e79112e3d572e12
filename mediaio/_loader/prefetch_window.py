"""How far a loader runs ahead of its consumer."""

from __future__ import annotations

import math
from collections import deque

from mediaio._arrays import host_memory
from mediaio._arrays.device import HOST
from mediaio._runtime.memory_budget import Budget

# The batch that is due and the next are loaded whatever their size; otherwise decoders would idle between batches.
_ALWAYS = 2
# One step's share of the budget passes to the next. It goes back this often, so that other loops can get theirs.
_SETTLING = 8


class Window:
    """The steps that may be in progress. Unless `prefetch` fixes their number, they share the device's budget.

    One thread uses it, though any may widen or close it.
    """

    def __init__(self, prefetch: int | None, useful: int, budget: Budget) -> None:
        self.head = self.reach = 0
        """The next step to be delivered, and the first that has not begun."""
        self.useful = useful
        """So many places keep the decoders busy."""
        self._free, self._fixed = prefetch or _ALWAYS, prefetch is not None
        self._sizes: deque[int] = deque()
        self._places = 0
        self._budget = budget
        self._share = budget.join(self)
        self._held: dict[int, int] = {}
        self._spare = 0
        # The largest batch whose memory is sure to serve a later one. CuPy has a pool of its own.
        self._reused = host_memory.MOST_KEPT // 2 if budget is HOST.budget else math.inf
        self._closed = False

    @property
    def has_room(self) -> bool:
        """Whether another step may begin."""
        if self.reach - self.head < self._free:
            return True
        return not self._fixed and self._places - self._sizes[0] - self._sizes[1] < self.useful

    def widen(self, useful: int) -> None:
        self.useful = max(self.useful, useful)

    def begin(self, places: int) -> None:
        self._sizes += (places,)
        self.reach, self._places = self.reach + 1, self._places + places

    def afford(self, step: int, size: int) -> bool:
        """Whether a batch of so many bytes may have its memory now."""
        if size > self._reused:
            self._reused = size
            host_memory.keep_more(self, size)
            if self._closed:
                self.close()
        if step not in self._held and step >= self.head + self._free:
            if size <= self._spare:
                self._held[step], self._spare = size, self._spare - size
            elif self._budget.take(self, size - self._spare):
                self._held[step], self._spare = size, 0
        return step in self._held or step < self.head + self._free

    def width(self, places: int, size: int) -> int:
        """How many places are in progress together, if a batch has so many and takes so many bytes."""
        return min((self._free + self._share // (size or 1)) * places, self._places)

    def advance(self) -> None:
        self.head, self._places = self.head + 1, self._places - self._sizes.popleft()
        if self._held:
            self._spare += self._held.pop(self.head + self._free - 1, 0)
        if self._spare and not self.head % _SETTLING:
            self._budget.give_back(self, self._spare)
            self._spare = 0

    def close(self) -> None:
        self._closed = True
        self._budget.leave(self)
        host_memory.keep_more(self, 0)
