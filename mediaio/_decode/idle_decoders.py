"""Decoders that wait in mid-stream for their reader's next request. Only a few may, however many readers are open."""

from __future__ import annotations

import threading

from mediaio._decode.run_feeder import RunFeeder
from mediaio._runtime.fork import PerProcess

MOST_PARKED = 16

# Reentrant, since the garbage collector may close a reader while the lock is held.
_lock = PerProcess(threading.RLock)
_parked: PerProcess[dict[object, RunFeeder]] = PerProcess(dict)  # the least recently used first


def park(owner: object, feeder: RunFeeder) -> None:
    with _lock.get():
        parked = _parked.get()
        evicted = [parked.pop(owner)] if owner in parked else []
        parked[owner] = feeder
        if len(parked) > MOST_PARKED:
            evicted.append(parked.pop(next(iter(parked))))
    for old in evicted:
        old.close()


def take(owner: object) -> RunFeeder | None:
    with _lock.get():
        return _parked.get().pop(owner, None)


def drop(owner: object) -> None:
    if (feeder := take(owner)) is not None:
        feeder.close()


def drop_hardware() -> None:
    for owner, feeder in list(_parked.get().items()):
        if feeder.on_hardware:
            drop(owner)
