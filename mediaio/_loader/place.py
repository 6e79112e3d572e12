"""A place in a batch, the clips that its item asks for, and what becomes of them."""

from __future__ import annotations

from collections.abc import Iterator, Set
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mediaio._loader.epoch_order import NOT_FETCHED, Candidate
from mediaio._loader.failures import Failure
from mediaio._read.frames import Frames
from mediaio._read.segments import Segment


class Sound(NamedTuple):
    """A clip's audio. `data` is None if its source has none, and `length` is what its place should hold."""

    data: NDArray[Any] | None
    length: int
    filled: NDArray[np.int64] | int
    start: float = 0.0
    batch: NDArray[Any] | None = None
    """The array in whose place it was decoded, with silence after it."""


class WantedClip:
    """What one part of an item asks of its source and, once that is over, its outcome."""

    frames: Frames | None = None
    """Without their data, if that is in the batch's memory."""
    sound: Sound | None = None
    decoder = "software"
    name = ""
    error: BaseException | None = None
    unopenable = False
    """Whether no seed has had a say in the error, so that another try would end the same way."""

    def __init__(self, place: Place, part: str | None, segment: Segment, is_first: bool) -> None:
        self.number, self.index, self.seed, self.siblings = place.number, place.index, place.seed, place.pending
        self.part, self.is_first = part, is_first
        """Its name in a Group, or None."""
        self.start, self.stop = segment.start, segment.stop
        self.sampler, self.transforms = segment.sampler, segment.transforms


class Place:
    """The planner's, except while a helper fetches its item."""

    # The item that is being tried.
    index = seed = 0
    item: object = NOT_FETCHED
    extra: object = None
    parts: Set[str] = frozenset()
    """The names in its Group."""
    clips: tuple[WantedClip, ...] = ()
    pending = 0
    """How many of its clips are not yet over."""
    opened_before = 0
    """How many sources the loader had opened when this try began."""

    settled = loaded = False
    error: BaseException | None = None
    """One that is no source's fault, and so ends the epoch."""

    def __init__(self, step: int, number: int, spare: bool, candidates: Iterator[Candidate]) -> None:
        self.step, self.number, self.padded, self.candidates = step, number, spare, candidates
        self.failures: list[Failure] = []
