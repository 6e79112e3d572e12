"""Who decodes a clip, and when. Free of the driver, of threads and of the clock, so that it can be simulated.

Engines take clips in the order in which they are due. Cores take those that they are least slow at, but only if they
will be done by the time that the engines would have finished the clip's batch.
"""

from __future__ import annotations

import bisect
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass
from statistics import median

# Seconds for a core and for an engine, until they have been measured. Only their proportions matter.
_CORE_PIXEL, _CORE_PACKET, _CORE_BYTE = 2.5e-9, 200e-6, 80e-9
_ENGINE_PIXEL, _ENGINE_PACKET = 0.32e-9, 120e-6
_REMEMBERED = 9
# Of the clips that wait for an engine, cores will take some too.
_LEFT_TO_ENGINES = 0.8
# Opening is mostly Python. More at once is no faster, and keeps the cores and the GIL from the threads that decode.
_OPENING_AHEAD = 2


@dataclass(frozen=True)
class Work:
    """The amount of video that must be decoded for a clip."""

    codec: Hashable
    pixels: int  # in one picture
    packets: int
    bytes: int

    @property
    def family(self) -> Hashable:
        """Clips that go at about the same pace: one codec, and pictures within a factor of two in area."""
        return self.codec, self.pixels.bit_length()

    def guess(self, hardware: bool) -> float:
        if hardware:
            return self.packets * (self.pixels * _ENGINE_PIXEL + _ENGINE_PACKET)
        return self.packets * (self.pixels * _CORE_PIXEL + _CORE_PACKET) + self.bytes * _CORE_BYTE


class Pace:
    """How long one kind of decoder takes. Medians, since creating a decoder or a slow disk makes outliers.

    Clips on NVDEC advance at the pace of the largest among them. So small ones measure as slow there, and rightly go
    to the cores first: they hold a slot for as long.
    """

    def __init__(self, hardware: bool) -> None:
        self._hardware = hardware
        self._samples: dict[Hashable, deque[float]] = {}
        self._factors: dict[Hashable, float] = {None: 1.0}  # None is for the families not yet measured

    def seconds(self, work: Work) -> float:
        return work.guess(self._hardware) * self._factors.get(work.family, self._factors[None])

    def record(self, work: Work, seconds: float) -> None:
        for family in (work.family, None):
            samples = self._samples.setdefault(family, deque([self._factors[None]] * 2, _REMEMBERED))
            samples.append(max(seconds, 1e-6) / work.guess(self._hardware))
            self._factors[family] = median(samples)


@dataclass(eq=False)
class ClipRequest:
    """A clip's request for a CPU core or an NVDEC engine. The router fills in `hardware` and `threads`."""

    place: int
    step: int
    work: Work | None = None  # None for what is not decoding video
    may_use_cores: bool = True
    may_use_engines: bool = False
    among: int = 1 << 30  # how many clips can be in progress together; where they are few, each gets several threads
    opening: bool = False
    hardware: bool = False
    threads: int = 0
    began: float = 0.0


class ClipRouter:
    """Shares clips between CPU cores and NVDEC engines. `slots` is how many clips the `engines` may have at once."""

    def __init__(self, cores: int, engines: int = 0, slots: int = 0, paces: tuple[Pace, Pace] | None = None) -> None:
        self.cores, self.engines, self.slots = cores, engines, slots
        self._core, self._engine = paces or (Pace(False), Pace(True))
        self._waiting: list[ClipRequest] = []  # in order of place
        self._on_engines: set[ClipRequest] = set()
        self._busy_cores = self._busy_slots = self._opening = 0
        # Clips on the engines are timed by a clock that slows down when they outnumber the engines.
        self._engine_clock = self._ticked = 0.0

    def submit(self, request: ClipRequest) -> None:
        bisect.insort(self._waiting, request, key=lambda each: each.place)

    def finish(self, request: ClipRequest, now: float, *, measure: bool) -> None:
        self._tick(now)
        if request.hardware:
            self._on_engines.remove(request)
            self._busy_slots -= request.threads
        else:
            self._busy_cores -= request.threads
            self._opening -= request.opening
        if measure and request.work is not None and request.threads == 1:
            pace, clock = (self._engine, self._engine_clock) if request.hardware else (self._core, now)
            pace.record(request.work, clock - request.began)

    def grant(self, now: float) -> list[ClipRequest]:
        """The requests that are to start now."""
        self._tick(now)
        granted = []
        while (request := self._next()) is not None:
            self._waiting.remove(request)
            granted.append(request)
            if request.hardware:
                request.threads = max(min(self.slots // request.among, self.slots - self._busy_slots), 1)
                request.began = self._engine_clock
                self._on_engines.add(request)
                self._busy_slots += request.threads
            else:
                free = self.cores - self._busy_cores - request.may_use_engines
                request.threads, request.began = max(min(self.cores // request.among, free), 1), now
                self._busy_cores += request.threads
                self._opening += request.opening
        return granted

    def _tick(self, now: float) -> None:
        if self._busy_slots:
            self._engine_clock += (now - self._ticked) * min(self.engines / self._busy_slots, 1)
        self._ticked = now

    def _next(self) -> ClipRequest | None:
        free_cores = self.cores - self._busy_cores
        may_open = not self.engines or self._opening < _OPENING_AHEAD + self.slots - self._busy_slots
        for request in self._waiting if free_cores > 0 else ():
            if not request.may_use_engines and (may_open or not request.opening):
                return request
        first = next((each for each in self._waiting if each.may_use_engines), None)
        if first is None:
            return None
        # An idle engine comes first. One core is left for opening sources and for feeding the engines.
        if self._busy_slots >= self.engines and free_cores > 1 and (best := self._best_for_a_core()):
            return best
        first.hardware = self._busy_slots < self.slots
        return first if first.hardware else None

    def _best_for_a_core(self) -> ClipRequest | None:
        queue = [(each, each.work) for each in self._waiting if each.may_use_engines and each.work is not None]
        engine_seconds = [self._engine.seconds(work) for _, work in queue]
        backlog = sum(
            max(self._engine.seconds(each.work) - (self._engine_clock - each.began), 0)
            for each in self._on_engines
            if each.work is not None
        )
        due: dict[int, float] = {}
        for (request, _), seconds in zip(queue, engine_seconds, strict=True):
            backlog += seconds * _LEFT_TO_ENGINES
            due[request.step] = backlog / self.engines
        best, lowest = None, float("inf")
        for (request, work), seconds in zip(queue, engine_seconds, strict=True):
            own = self._core.seconds(work)
            if request.may_use_cores and own <= due[request.step] + seconds and own / seconds < lowest:
                best, lowest = request, own / seconds
        return best
