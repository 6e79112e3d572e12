"""What the pipeline needs of a medium. Video and audio each supply a `Medium`, a `Visit` and a `Gathering`."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from mediaio._arguments import generator
from mediaio._arrays.device import HOST, Array, Device, Fence
from mediaio._arrays.foreign_arrays import as_array
from mediaio._decode.decode_job import DecodeJob
from mediaio._errors import ArgumentError, ArgumentTypeError
from mediaio._io.named_sources import find_demuxer
from mediaio._io.source import Source, SourceOptions
from mediaio._io.source_opening import open_source
from mediaio._loader.place import Place, WantedClip
from mediaio._loader.source_pool import PooledSource
from mediaio._read.frames import Frames
from mediaio._read.samples import Samples
from mediaio._runtime import scheduler
from mediaio_ext.core.scheduler import Occupancy, RunQueue
from mediaio_ext.core.sequences import mix

_NO_CORE = contextlib.nullcontext()


class _Held(threading.local):
    core: Occupancy | None = None


_held = _Held()


@contextlib.contextmanager
def _holding(core: Occupancy) -> Iterator[None]:
    with core:
        _held.core = core
        try:
            yield
        finally:
            _held.core = None


@contextlib.contextmanager
def callers_code() -> Iterator[None]:
    """It may read a video itself, and would wait for ever for a core if it and its like held them all.

    So this thread's core goes back to the process meanwhile. It still counts among the loader's `workers`.
    """
    if (core := _held.core) is not None:
        core.lend(1)
    try:
        yield
    finally:
        if core is not None:
            core.lend(-1)


class Mistake(Exception):
    """Carries an error that is the caller's and no source's, so that no stand-in would help. It ends the epoch."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def check_opening(opening: SourceOptions) -> None:
    open_source(b"", replace(opening, container=None)).close()
    if opening.container is not None:
        find_demuxer(opening.container)


def call_fn(fn: Callable[[Any, np.random.Generator], Any], clip: Frames | Samples, seed: int, device: Device) -> Array:
    """What the caller's function makes of a clip. Its generator is not the one that chose the clip."""
    with callers_code():
        result = fn(clip, generator(mix(seed)))
    if device is not HOST and type(result) is type(clip.data):  # `as_array` would widen bfloat16.
        return result
    try:
        array, gpu = as_array(result, "what fn returns")
    except ArgumentError as error:
        raise Mistake(error) from None
    if (where := "cpu" if gpu is None else f"cuda:{gpu}") != device.name:
        raise Mistake(ArgumentError(f"fn must return an array on {device.name}, not on {where}"))
    if array.dtype.kind in "OSUT" or array.dtype.hasobject:  # A batch's memory is raw bytes.
        raise Mistake(ArgumentTypeError(f"fn must return an array of numbers, not of {array.dtype}"))
    return array


class Gathering(Protocol):
    """A batch while its clips are being loaded."""

    def finish(self, places: Sequence[Place]) -> Any:
        """What the consumer gets. It is called on the consumer's thread."""


class Medium(Protocol):
    """How one loop reads its sources."""

    device: Device
    queue: RunQueue
    decoders: int
    """How many clips can be decoded at once."""
    opening: SourceOptions
    visits_per_decoder: int
    """So many in progress keep each decoder busy."""
    opens_files: bool
    """Whether local files are opened in groups by native code, with any MP4 tables."""
    pools_all: bool
    """Whether plain sources are pooled too, and not only those of Segments and Groups."""
    visit: type[Visit]
    row: type[Visit] | None
    """While it is set, one such visit takes many of a batch's items, each with a source of its own."""

    def gathering(self, size: int) -> Gathering: ...

    def close(self) -> None: ...


class Visit:
    """All the clips that one batch wants of one source. One thread works on it at a time, until `conclude`.

    Its methods are called in the order in which they stand. What they raise is the failure of all its clips.
    """

    pooled: PooledSource
    tables: Any = None
    """The Mp4Track or PictureHeader that was read when its file was opened."""
    is_brief = False
    """Whether it is over so soon that the planner had better take many such at once."""
    size: int | None = None
    """The bytes of a place like those of its clips, while they have yet to be decoded."""
    jobs: Sequence[DecodeJob] = ()
    fences: tuple[Fence, ...] = ()
    """What its jobs must wait for before they are queued."""
    chores = 0
    """How many helpers are at work on it."""
    opens = False
    """Whether it is the one to open its source."""
    is_row = False
    keeps_files_open = True
    """A row that does not has no need to end before its batch does."""
    sources = 1
    """How many it may hold open, which is more only for a row."""
    strays: Sequence[tuple[WantedClip, object]] = ()
    """The clips that a row has given up, with their items. Each gets a visit of its own."""

    def __init__(self, medium: Any, gathering: Any, step: int, given: Any, key: Hashable) -> None:
        self.medium, self.gathering, self.step, self.given, self.key = medium, gathering, step, given, key
        self.clips: list[WantedClip] = []

    @staticmethod
    def takes(item: object) -> bool:
        """For a row: whether this item may join it."""
        return False

    def is_quick(self) -> bool:
        """Whether `choose` is sure not to block, so that the planner may call it."""
        return False

    def open(self, source: Source) -> Any:
        """What the pool is to keep."""
        raise NotImplementedError

    def choose(self) -> None:
        """Decide what each clip holds. If it sets `size`, the steps below follow; otherwise its clips are over."""
        raise NotImplementedError

    def make_jobs(self, among: int) -> None:
        """Give the clips their memory and their jobs, of so many places that are in progress together."""

    def conclude(self) -> Sequence[Callable[[], None]]:
        """Take its finished jobs out of the queue. Returns what is left for helpers to do, side by side."""
        return ()

    def cancel(self, *, wait: bool) -> None:
        for job in self.jobs:
            job.cancel(wait=wait)

    def fail(self, error: BaseException) -> None:
        self.size = None
        self.cancel(wait=True)
        for clip in self.clips:
            if clip.error is None:
                clip.error, clip.unopenable = error, error is self.pooled.error

    def core(self, *, reads: bool = True) -> AbstractContextManager[None]:
        """One of the loader's. Waiting for a remote source takes none."""
        if reads and ((source := self.pooled.source) is None or source.remote):
            return _NO_CORE
        return _holding(Occupancy(scheduler.cores(), queue=self.medium.queue))
