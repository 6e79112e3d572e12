"""A forked child has only the forking thread. Locks may be held for ever, and native objects be mid-call."""

from __future__ import annotations

import os
import weakref
from typing import Protocol


class Renewable(Protocol):
    def _after_fork(self) -> None: ...


_objects: weakref.WeakSet[Renewable] = weakref.WeakSet()


def renew_in_child(owner: Renewable) -> None:
    """Have `owner._after_fork()` called in every forked child, for as long as it lives."""
    _objects.add(owner)


def _renew() -> None:
    for owner in list(_objects):
        owner._after_fork()


os.register_at_fork(after_in_child=_renew)
