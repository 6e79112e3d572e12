"""Hardware decoders kept for reuse. Free of the driver: how to make a session is passed in."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mediaio._public import public_in_cuda

if TYPE_CHECKING:
    from mediaio_ext.cuda.session import NvdecSession

Kind = tuple[str, str, int]
"""A codec, a chroma format and a bit depth."""

MOST_IDLE = 16
MOST_IDLE_BYTES = 2 << 30
_SAMPLES_PER_PIXEL = {"gray": 1.5, "4:2:0": 1.5, "4:2:2": 2.0, "4:4:4": 3.0}


@public_in_cuda
@dataclass(frozen=True)
class CacheInfo:
    """The NVDEC decoders of one GPU."""

    decoders: int = 0
    """Idle, and kept for reuse."""
    in_use: int = 0
    capacity: int = MOST_IDLE
    """The most that are kept idle."""
    bytes: int = 0
    """An estimate of the GPU memory that the idle ones hold."""
    created: int = 0
    """How often, since the process began, a decoder had to be created."""
    reconfigured: int = 0
    """How often one was changed to another size."""
    reused: int = 0
    """How often one was taken from the cache."""


def surface_bytes(kind: Kind, height: int, width: int, surfaces: int) -> int:
    return int(surfaces * height * width * _SAMPLES_PER_PIXEL[kind[1]] * (2 if kind[2] > 8 else 1))


@dataclass
class Lease:
    session: NvdecSession
    kind: Kind
    size: tuple[int, int]

    @property
    def bytes(self) -> int:
        session = self.session
        return surface_bytes(self.kind, session.max_height, session.max_width, session.max_surfaces + 1)


class SessionCache:
    def __init__(self, new_session: Callable[[Kind], NvdecSession]) -> None:
        self._new_session = new_session
        # Reentrant, since the garbage collector may release a lease while the lock is held.
        self._lock = threading.RLock()
        self._idle: list[Lease] = []  # the least recently used first
        self._in_use = self._created = self._reconfigured = self._reused = 0

    def acquire(self, kind: Kind, height: int, width: int) -> Lease:
        """Best is a decoder already set to this size; next one that can be reconfigured to it."""
        with self._lock:
            fitting = [
                lease
                for lease in self._idle
                if lease.kind == kind and lease.session.max_height >= height and lease.session.max_width >= width
            ]
            exact = [lease for lease in fitting if lease.size == (height, width)]
            if fitting:
                lease = exact[-1] if exact else fitting[0]
                self._idle.remove(lease)
                self._reused += 1
                lease.size = height, width
            else:
                lease = Lease(self._new_session(kind), kind, (height, width))
            self._in_use += 1
        return lease

    def release(self, lease: Lease, healthy: bool) -> None:
        created, reconfigured = lease.session.take_counts()
        surplus: list[Lease] = []
        with self._lock:
            self._in_use -= 1
            self._created += created
            self._reconfigured += reconfigured
            (self._idle if healthy and lease.session.max_surfaces else surplus).append(lease)
            while len(self._idle) > MOST_IDLE or sum(idle.bytes for idle in self._idle) > MOST_IDLE_BYTES:
                surplus.append(self._idle.pop(0))
        for evicted in surplus:
            evicted.session.close()

    def clear(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for lease in idle:
            lease.session.close()

    def info(self) -> CacheInfo:
        with self._lock:
            held = sum(lease.bytes for lease in self._idle)
            return CacheInfo(
                len(self._idle), self._in_use, MOST_IDLE, held, self._created, self._reconfigured, self._reused
            )
