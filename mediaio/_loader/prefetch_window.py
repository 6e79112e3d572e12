"""How far a loader runs ahead of its consumer."""

from __future__ import annotations

from mediaio._runtime.memory_budget import Budget

# The batch that is due and the next are loaded whatever their size; otherwise decoders would idle between batches.
_ALWAYS = 2


class Window:
    """The steps that may be in progress. Unless `prefetch` fixes their number, they share the device's budget.

    One thread uses it, though any may close it.
    """

    def __init__(self, prefetch: int | None, useful: int, budget: Budget) -> None:
        self.head = 0
        """The next step to be delivered."""
        self._steps = prefetch or max(useful, _ALWAYS)
        self.reach = self._steps
        """The first step that may not begin yet."""
        self._free = prefetch or _ALWAYS
        self._budget = budget
        self._share = budget.join(self)
        self._held: dict[int, int] = {}

    def afford(self, step: int, size: int) -> bool:
        """Whether a batch of so many bytes may have its memory now."""
        if step not in self._held and step >= self.head + self._free and self._budget.take(self, size):
            self._held[step] = size
        return step in self._held or step < self.head + self._free

    def width(self, size: int) -> int:
        """How many batches of so many bytes are in progress together."""
        return min(self._free + self._share // (size or 1), self._steps)

    def advance(self) -> None:
        self.head, self.reach = self.head + 1, self.reach + 1
        if size := self._held.pop(self.head + self._free - 1, 0):
            self._budget.give_back(self, size)

    def close(self) -> None:
        self._budget.leave(self)
