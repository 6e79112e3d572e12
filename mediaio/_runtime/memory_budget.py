"""The memory that all the read-ahead on one device may hold."""

from __future__ import annotations

import threading
from collections.abc import Callable

from mediaio._runtime import machine
from mediaio._runtime.fork import PerProcess


class Budget:
    def __init__(self, measure: Callable[[], int]) -> None:
        self._measure = measure
        # Reentrant, since the garbage collector may close an account while the lock is held.
        self._lock = PerProcess(threading.RLock)
        self._held: PerProcess[dict[object, int]] = PerProcess(dict)
        self.limit = 0

    @property
    def held(self) -> int:
        return sum(self._held.get().copy().values())

    def join(self, owner: object) -> int:
        """Open an account, and return its fair share. Free memory is measured only while we hold none of it."""
        with self._lock.get():
            if not (held := self._held.get()):
                self.limit = self._measure()
            held[owner] = 0
            return self.limit // len(held)

    def take(self, owner: object, size: int) -> bool:
        with self._lock.get():
            held = self._held.get()
            fits = (
                owner in held
                and held[owner] + size <= self.limit // len(held)
                and sum(held.values()) + size <= self.limit
            )
            if fits:
                held[owner] += size
            return fits

    def give_back(self, owner: object, size: int) -> None:
        with self._lock.get():
            if owner in (held := self._held.get()):
                held[owner] -= size

    def leave(self, owner: object) -> None:
        with self._lock.get():
            self._held.get().pop(owner, None)

    def draw(self, owner: object, size: int) -> bool:
        """As `take`, for an owner whose account is open only while it holds something."""
        with self._lock.get():
            if owner not in self._held.get():
                self.join(owner)
            fits = self.take(owner, size)
            self.repay(owner, 0)
            return fits

    def repay(self, owner: object, size: int) -> None:
        with self._lock.get():
            self.give_back(owner, size)
            if not self._held.get().get(owner):
                self.leave(owner)


def host_limit() -> int:
    chosen = machine.megabytes_from_environment("MEDIAIO_READ_AHEAD_MB")
    return min(1 << 30, machine.available_memory() // 4) if chosen is None else chosen


HOST_BUDGET = Budget(host_limit)
