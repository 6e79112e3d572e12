"""Samplers choose which frames to read: pass one to `VideoReader.sample` or `read_video`.

They hold no state, so one can be shared between videos, threads and processes. The seed belongs to the call.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from mediaio._errors import ArgumentError, ArgumentTypeError, OutOfRangeError
from mediaio._index.timeline import TOLERANCE, Timeline, check_count

__all__ = ["All", "Fps", "Keyframes", "RandomClips", "RegularClips", "Sampler", "Timeline", "Uniform"]

_Policy = Literal["repeat_last", "wrap", "error"]


class Sampler(ABC):
    """The base of every sampler. To write your own, derive from it and define `indices`."""

    @abstractmethod
    def indices(self, timeline: Timeline, rng: np.random.Generator) -> NDArray[np.int64]:
        """The frames to read, with shape (frames,) or (clips, frames). Random choices come from `rng` alone."""

    def _require_count(self, name: str) -> None:
        value = getattr(self, name)
        message = f"{type(self).__name__}: {name} must be an integer of at least 1, not {value!r}."
        if isinstance(value, bool) or not isinstance(value, Integral):
            raise ArgumentTypeError(message)
        if value < 1:
            raise ArgumentError(message)
        # NumPy's small integers would overflow in the arithmetic that follows.
        object.__setattr__(self, name, int(value))

    def _require_rate(self, name: str) -> None:
        value = getattr(self, name)
        message = f"{type(self).__name__}: {name} must be a positive, finite number, not {value!r}."
        if isinstance(value, bool) or not isinstance(value, Real):
            raise ArgumentTypeError(message)
        if not 0 < float(value) < math.inf:
            raise ArgumentError(message)
        object.__setattr__(self, name, float(value))


@dataclass(frozen=True)
class All(Sampler):
    """Every frame."""

    def indices(self, timeline: Timeline, rng: np.random.Generator) -> NDArray[np.int64]:
        return np.arange(len(timeline), dtype=np.int64)


@dataclass(frozen=True)
class Keyframes(Sampler):
    """The keyframes, which are the cheapest frames to decode."""

    def indices(self, timeline: Timeline, rng: np.random.Generator) -> NDArray[np.int64]:
        return np.array(timeline.keyframes(), np.int64)


@dataclass(frozen=True)
class Uniform(Sampler):
    """`n` evenly spaced frames from the first to the last: frames `k * (len - 1) // (n - 1)`.

    If `n` is 1 it is the middle frame, `len // 2`. A video with fewer than `n` frames repeats some.
    """

    n: int

    def __post_init__(self) -> None:
        self._require_count("n")

    def indices(self, timeline: Timeline, rng: np.random.Generator) -> NDArray[np.int64]:
        return _spread(self.n, len(timeline))


@dataclass(frozen=True)
class Fps(Sampler):
    """The frame on screen every `1 / fps` seconds, from the first frame on. A slower video repeats frames.

    If that is more than `max_frames`, the rate is lowered to give that many over the whole video.
    """

    fps: float
    max_frames: int | None = None

    def __post_init__(self) -> None:
        self._require_rate("fps")
        if self.max_frames is not None:
            self._require_count("max_frames")

    def indices(self, timeline: Timeline, rng: np.random.Generator) -> NDArray[np.int64]:
        if self.max_frames is None or timeline.grid_length(None, None, self.fps) <= self.max_frames:
            return timeline.grid(None, None, self.fps)
        check_count(self.max_frames)
        return timeline.at(np.linspace(timeline.timestamps[0], timeline.end, self.max_frames, endpoint=False))


@dataclass(frozen=True)
class _Clips(Sampler):
    """What the clip samplers share: they differ only in where their clips start."""

    num_frames: int
    stride: int = 1
    num_clips: int | None = None
    fps: float | None = None
    policy: _Policy = "repeat_last"

    def __post_init__(self) -> None:
        self._require_count("num_frames")
        self._require_count("stride")
        if self.num_clips is not None:
            self._require_count("num_clips")
        if self.fps is not None:
            self._require_rate("fps")
        if self.policy not in get_args(_Policy):
            raise ArgumentError(
                f"{type(self).__name__}: policy must be 'repeat_last', 'wrap' or 'error', not {self.policy!r}."
            )

    @abstractmethod
    def _starts(self, count: int, candidates: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.int64]:
        """Choose `count` first frames, given the times of the frames from which a whole clip fits."""

    def indices(self, timeline: Timeline, rng: np.random.Generator) -> NDArray[np.int64]:
        count = self.num_clips or 1
        check_count(max(count, self.stride) * self.num_frames)
        steps = np.arange(self.num_frames, dtype=np.int64) * self.stride
        if self.fps is None:
            clips = self._by_index(timeline, count, steps, rng)
        else:
            clips = self._by_time(timeline, count, steps / self.fps, rng)
        return clips[0] if self.num_clips is None else clips

    def _by_index(
        self, timeline: Timeline, count: int, steps: NDArray[np.int64], rng: np.random.Generator
    ) -> NDArray[np.int64]:
        length = timeline.timestamps.size
        fitting = length - int(steps[-1])
        if fitting > 0:
            return self._starts(count, timeline.timestamps[:fitting], rng)[:, None] + steps
        self._allow_short(f"spans {steps[-1] + 1} frames, and the video has {length}")
        return np.tile(steps % length if self.policy == "wrap" else np.minimum(steps, length - 1), (count, 1))

    def _by_time(
        self, timeline: Timeline, count: int, offsets: NDArray[np.float64], rng: np.random.Generator
    ) -> NDArray[np.int64]:
        times = timeline.timestamps
        fitting = len(timeline) if self.num_frames == 1 else len(timeline.between(None, timeline.end - offsets[-1]))
        if fitting:
            return timeline.at(times[self._starts(count, times[:fitting], rng), None] + offsets)
        duration = timeline.end - times[0]
        self._allow_short(f"ends {offsets[-1]:g} s after it starts, and the video lasts {duration:g} s")
        if self.policy == "wrap" and duration > 0:
            # Without the tolerance, rounding could leave a whole number of laps just short of the end.
            offsets = offsets - np.floor((offsets + TOLERANCE) / duration) * duration
        return np.tile(timeline.at(times[0] + offsets), (count, 1))

    def _allow_short(self, why: str) -> None:
        if self.policy == "error":
            raise OutOfRangeError(
                f"A clip of {self!r} {why}. Ask for a shorter clip, or use policy='repeat_last' or 'wrap'."
            )


@dataclass(frozen=True)
class RandomClips(_Clips):
    """Clips that each start at a random frame, among those from which a whole clip fits.

    Attributes:
        num_frames: The frames in each clip.
        stride: The distance between a clip's frames: in frames, or with `fps` in steps of `1 / fps` seconds.
        num_clips: None gives one clip. Any integer gives that many, along a leading axis.
        fps: Space a clip's frames by time, so that motion has the same speed whatever the video's rate.
        policy: What fills a clip that is longer than the video. "repeat_last" repeats the last frame, "wrap" goes on
            from the start, and "error" raises `OutOfRangeError`.
    """

    def _starts(self, count: int, candidates: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.int64]:
        return rng.integers(len(candidates), size=count if count > 1 else None, dtype=np.int64).reshape(count)


@dataclass(frozen=True)
class RegularClips(_Clips):
    """Evenly spaced clips, the first at the video's start and the last at its end. A single clip is in the middle.

    The arguments are those of `RandomClips`. The spacing is even in frames, or with `fps` in time.
    """

    def _starts(self, count: int, candidates: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.int64]:
        if self.fps is None:
            return _spread(count, len(candidates))
        first, last = candidates[0], candidates[-1]
        wanted = np.linspace(first, last, count) if count > 1 else np.array([(first + last) / 2])
        return np.searchsorted(candidates, wanted + TOLERANCE, side="right").astype(np.int64) - 1


def _spread(count: int, length: int) -> NDArray[np.int64]:
    """`count` of the numbers below `length`, evenly from the first to the last; the middle one if `count` is 1."""
    check_count(count)
    if count == 1:
        return np.array([length // 2], np.int64)
    return np.arange(count, dtype=np.int64) * (length - 1) // (count - 1)
