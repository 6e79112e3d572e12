"""The process's pools of slots. The native scheduler shares them among all who decode."""

from __future__ import annotations

import sys

from mediaio._runtime import machine
from mediaio._runtime.exit_hooks import stop_at_exit
from mediaio._runtime.fork import PerProcess
from mediaio_ext.core.scheduler import Occupancy, Scheduler, SlotPool

# Opening a file on a network drive is all waiting.
_FILES_AT_ONCE = 16

_pools: PerProcess[tuple[Scheduler, dict[str, SlotPool]]] = PerProcess(lambda: (Scheduler(), {}))


def pool(name: str, capacity: int, width: int | None = None) -> SlotPool:
    scheduler, pools = _pools.get()
    found = pools.get(name) or pools.setdefault(name, SlotPool(scheduler))
    if (found.capacity, found.width) != (capacity, width or capacity):  # a process's affinity can change
        found.resize(capacity, width or capacity)
    return found


def cores() -> SlotPool:
    return pool("cpu", machine.cores())


def files() -> SlotPool:
    """For opening many local files together."""
    return pool("files", _FILES_AT_ONCE)


def openings() -> SlotPool:
    """One slot, for opening a file that a GPU is to decode.

    Opening is mostly Python, with many short calls that let go of the GIL. Left alone, such threads interleave and all
    finish last, while the engines idle. In turn, the first has its file decoding before the second has been opened.
    """
    return pool("opening", 1)


def turn_to_open() -> Occupancy:
    """A slow file holds up each thread behind it no longer than the interpreter lets one keep the GIL."""
    turns = openings()
    return Occupancy(turns, patience=sys.getswitchinterval() * (turns.queued + 1))


stop_at_exit(lambda: _pools.get()[0].stop())
