"""The memory that all the read-ahead on one device may hold."""

from __future__ import annotations

import threading
from collections.abc import Callable

from mediaio._runtime.fork import renew_in_child


class Budget:
    def __init__(self, measure: Callable[[], int]) -> None:
        self._measure = measure
        self._after_fork()
        renew_in_child(self)

    def _after_fork(self) -> None:
        # Reentrant, since the garbage collector may close an account while the lock is held.
        self._lock = threading.RLock()
        self._held: dict[object, int] = {}
        self.limit = 0

    @property
    def held(self) -> int:
        with self._lock:
            return sum(self._held.values())

    def join(self, owner: object) -> int:
        """Open an account, and return its fair share. Free memory is measured only while we hold none of it."""
        with self._lock:
            if not self._held:
                self.limit = self._measure()
            self._held[owner] = 0
            return self.limit // len(self._held)

    def take(self, owner: object, size: int) -> bool:
        with self._lock:
            fits = self._held[owner] + size <= self.limit // len(self._held) and self.held + size <= self.limit
            self._held[owner] += size if fits else 0
            return fits

    def give_back(self, owner: object, size: int) -> None:
        with self._lock:
            self._held[owner] -= size

    def leave(self, owner: object) -> None:
        with self._lock:
            self._held.pop(owner, None)
