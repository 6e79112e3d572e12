"""State that does not survive a fork.

A forked child has only the forking thread. A lock may be held for ever, a native object be in mid-call, and a
connection be shared with the parent. So all such state is kept in a `PerProcess`.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")

# How many forks lie behind this process. Unlike a process id, it costs no system call and is never reused.
_generation = 0


def _count_fork() -> None:
    global _generation
    _generation += 1


os.register_at_fork(after_in_child=_count_fork)


class PerProcess(Generic[T]):
    """A value that each process makes for itself on first use. An inherited one is kept, and never touched."""

    __slots__ = ("_born", "_make", "_values")

    def __init__(self, make: Callable[[], T]) -> None:
        self._make, self._born = make, _generation
        self._values: dict[int, T] = {}

    def get(self) -> T:
        try:
            return self._values[_generation]
        except KeyError:
            pass
        return self._values.setdefault(_generation, self._make())

    def set(self, value: T) -> None:
        self._values[_generation] = value

    @property
    def inherited(self) -> bool:
        """Whether this is a forked child of the process that made the object."""
        return self._born != _generation


class lazy_property(Generic[T]):
    """`functools.cached_property` without the lock that it has in Python 3.11, which all instances share."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute

    def __get__(self, owner: Any, kind: type | None = None) -> T:
        if owner is None:
            return self  # type: ignore[return-value]
        value: T = vars(owner).setdefault(self._compute.__name__, self._compute(owner))
        return value
