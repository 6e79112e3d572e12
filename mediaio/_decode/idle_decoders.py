"""Decoders that wait in mid-stream for their reader's next request. Only a few may, however many readers are open."""

from __future__ import annotations

import os
import threading

from mediaio._decode.run_feeder import RunFeeder

MOST_PARKED = 16

# Reentrant, since the garbage collector may close a reader while the lock is held.
_lock = threading.RLock()
_parked: dict[object, RunFeeder] = {}  # the least recently used first


def park(owner: object, cursor: RunFeeder) -> None:
    with _lock:
        evicted = [_parked.pop(owner)] if owner in _parked else []
        _parked[owner] = cursor
        if len(_parked) > MOST_PARKED:
            evicted.append(_parked.pop(next(iter(_parked))))
    for old in evicted:
        old.close()


def take(owner: object) -> RunFeeder | None:
    with _lock:
        return _parked.pop(owner, None)


def drop(owner: object) -> None:
    if (cursor := take(owner)) is not None:
        cursor.close()


def drop_hardware() -> None:
    with _lock:
        owners = [owner for owner, cursor in list(_parked.items()) if cursor.on_hardware]
    for owner in owners:
        drop(owner)


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    _parked.clear()


os.register_at_fork(after_in_child=_after_fork)
