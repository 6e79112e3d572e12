"""Samplers choose which frames to read: pass one to `VideoReader.sample` or `read_video`.

They hold no state, so one can be shared between videos, threads and processes. The seed belongs to the call.

`snap`, in seconds, lets each frame (or each clip, whole) move that far to where it costs least to decode. Frames keep
their order and stay in the span, and none is repeated that was not.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from mediaio._errors import ArgumentError, ArgumentTypeError, OutOfRangeError
from mediaio._index.timeline import TOLERANCE, Timeline, bounds, check_count, float32_error, rate_error
from mediaio._read.frame_requests import check_lookup, frame_numbers, frames_on_screen, times_of, whole_numbers

__all__ = ["All", "At", "Fps", "Indices", "Keyframes", "RandomClips", "RegularClips", "Sampler", "Timeline", "Uniform"]

_Policy = Literal["repeat_last", "wrap", "error"]


class Sampler(ABC):
    """The base of every sampler. To write your own, derive from it and define `indices`."""

    @abstractmethod
    def indices(self, timeline: Timeline, rng: np.random.Generator) -> NDArray[np.int64]:
        """The frames to read, with shape (frames,) or (clips, frames). Random choices come from `rng` alone."""

    @property
    def _by_rate(self) -> bool:
        """Whether it takes what is on screen at even times, rather than the frames that appear."""
        return False

    def _in_span(
        self,
        timeline: Timeline,
        start: float | None,
        stop: float | None,
        rng: np.random.Generator,
        between: range | None = None,
    ) -> NDArray[np.int64]:
        """`indices` for the part of a video from `start` until just before `stop`, in the whole video's numbers.

        `between` is what the timeline's method of that name gives, if the caller has it.
        """
        first, window = self._window(timeline, start, stop, between)
        if window is None:
            return self._of_nothing(f"no frame appears in {_span_text(timeline, start, stop)}")
        return self.indices(window, rng) + first

    def _window(
        self, timeline: Timeline, start: float | None, stop: float | None, between: range | None = None
    ) -> tuple[int, Timeline | None]:
        """A span's first frame, and its timeline if it has any frames."""
        span = timeline.trim(start, stop) if self._by_rate else between or timeline.between(start, stop)
        if not span:
            return 0, None
        return span.start, timeline._trimmed(span, start, stop) if self._by_rate else timeline.window(span)

    def _of_nothing(self, why: str) -> NDArray[np.int64]:
        return np.empty(0, np.int64)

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

    def _require_snap(self, value: object) -> None:
        if value is None:
            return
        message = f"{type(self).__name__}: snap must be None or seconds that are not negative, not {value!r}."
        if isinstance(value, bool) or not isinstance(value, Real):
            raise ArgumentTypeError(message)
        if not float(value) >= 0:
            raise ArgumentError(message)
        object.__setattr__(self, "snap", float(value))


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


class _Named(Sampler):
    """A sampler that is told its frames. Times and numbers are the whole video's, whatever span is read."""

    def _in_span(
        self,
        timeline: Timeline,
        start: float | None,
        stop: float | None,
        rng: np.random.Generator,
        between: range | None = None,
    ) -> NDArray[np.int64]:
        frames = self.indices(timeline, rng)
        if (outside := self._outside(frames, timeline, start, stop)).any():
            raise OutOfRangeError(
                f"{type(self).__name__}: frame {frames[outside][0]}, at {timeline.timestamps[frames[outside][0]]:g} s, "
                f"is asked for outside {_span_text(timeline, start, stop)}."
            )
        return frames

    def _outside(
        self, frames: NDArray[np.int64], timeline: Timeline, start: float | None, stop: float | None
    ) -> NDArray[np.bool_]:
        span = timeline.between(start, stop)
        return (frames < span.start) | (frames >= span.stop)

    def _freeze(self, name: str, values: NDArray[Any]) -> None:
        """Tuples keep a sampler hashable, and safe from later changes to the caller's array."""
        if values.ndim > 2:
            raise ArgumentError(
                f"{type(self).__name__}: {name} must be of shape (frames,) or (clips, frames), not {values.shape}."
            )
        rows = np.atleast_1d(values).tolist()
        object.__setattr__(self, name, tuple(map(tuple, rows) if values.ndim == 2 else rows))


@dataclass(frozen=True)
class At(_Named):
    """The frames at these times, as `VideoReader.frames_at` finds them.

    Attributes:
        seconds: A time, or times with shape (frames,) or (clips, frames), from the start of the file.
        nearest: Take the frame whose own time is closest, rather than the one on screen.
        tolerance: A frame that appears more seconds than this from its time raises `OutOfRangeError`.
    """

    seconds: Any
    nearest: bool = False
    tolerance: float | None = None

    def __post_init__(self) -> None:
        times = times_of(self.seconds, "At")
        if not np.isfinite(times).all():
            raise ArgumentError(f"At: seconds must be finite, not {times[~np.isfinite(times)][0]}.")
        self._freeze("seconds", times)
        object.__setattr__(self, "tolerance", check_lookup(self.nearest, self.tolerance, "At"))

    def indices(self, timeline: Timeline, rng: np.random.Generator) -> NDArray[np.int64]:
        return frames_on_screen(self.seconds, timeline, "At", self.nearest, self.tolerance)

    def _outside(
        self, frames: NDArray[np.int64], timeline: Timeline, start: float | None, stop: float | None
    ) -> NDArray[np.bool_]:
        """It is the times that must be in the span: the frame on screen at `start` may have appeared before."""
        times, (low, high) = timeline.snap(self.seconds), timeline.snap(bounds(start, stop))
        return np.asarray((times < low - float32_error(low) - float32_error(times) - TOLERANCE) | (times >= high))


@dataclass(frozen=True, init=False, repr=False)
class Indices(_Named):
    """The frames with these numbers, of shape (frames,) or (clips, frames). Negative ones count from the end."""

    numbers: Any  # `indices` is the name of every sampler's method

    def __init__(self, indices: Any) -> None:
        numbers = whole_numbers(indices, "Indices")
        self._freeze("numbers", numbers)

    def __repr__(self) -> str:
        return f"Indices({self.numbers!r})"

    def indices(self, timeline: Timeline, rng: np.random.Generator) -> NDArray[np.int64]:
        return frame_numbers(self.numbers, len(timeline), "Indices")


@dataclass(frozen=True)
class Uniform(Sampler):
    """`n` evenly spaced frames from the first to the last: frames `k * (len - 1) // (n - 1)`.

    If `n` is 1 it is the middle frame, `len // 2`. A video with fewer than `n` frames repeats some.
    With `snap`, each may move by so many seconds to where it costs least to decode.
    """

    n: int
    snap: float | None = None

    def __post_init__(self) -> None:
        self._require_count("n")
        self._require_snap(self.snap)

    def indices(self, timeline: Timeline, rng: np.random.Generator) -> NDArray[np.int64]:
        return _snapped(_spread(self.n, len(timeline)), timeline, self.snap)


@dataclass(frozen=True)
class Fps(Sampler):
    """The frame on screen every `1 / fps` seconds, from the first frame on. A slower video repeats frames.

    If that is more than `max_frames`, the rate is lowered to give that many over the whole video.
    With `snap`, each may move by so many seconds to where it costs least to decode.
    """

    fps: float
    max_frames: int | None = None
    snap: float | None = None

    def __post_init__(self) -> None:
        self._require_rate("fps")
        if self.max_frames is not None:
            self._require_count("max_frames")
        self._require_snap(self.snap)

    @property
    def _by_rate(self) -> bool:
        return True

    def indices(self, timeline: Timeline, rng: np.random.Generator) -> NDArray[np.int64]:
        if self.max_frames is None or timeline.grid_length(None, None, self.fps) <= self.max_frames:
            return _snapped(timeline.grid(None, None, self.fps), timeline, self.snap)
        check_count(self.max_frames)
        times = np.linspace(timeline.timestamps[0], timeline.end, self.max_frames, endpoint=False)
        return _snapped(timeline.at(times), timeline, self.snap)


@dataclass(frozen=True)
class _Clips(Sampler):
    """What the clip samplers share: they differ only in where their clips start."""

    num_frames: int
    stride: int = 1
    num_clips: int | None = None
    fps: float | None = None
    policy: _Policy = "repeat_last"
    snap: float | None = None

    def __post_init__(self) -> None:
        self._require_count("num_frames")
        self._require_count("stride")
        if self.num_clips is not None:
            self._require_count("num_clips")
        if self.fps is not None:
            self._require_rate("fps")
        self._require_snap(self.snap)
        if self.policy not in get_args(_Policy):
            raise ArgumentError(
                f"{type(self).__name__}: policy must be 'repeat_last', 'wrap' or 'error', not {self.policy!r}."
            )

    @property
    def _by_rate(self) -> bool:
        return self.fps is not None

    def _of_nothing(self, why: str) -> NDArray[np.int64]:
        if self.policy == "error":
            raise OutOfRangeError(f"{self!r} has no clip to give: {why}.")
        return np.empty(0 if self.num_clips is None else (0, self.num_frames), np.int64)

    @abstractmethod
    def _starts(self, count: int, fitting: int, timeline: Timeline, rng: np.random.Generator) -> NDArray[np.int64]:
        """Choose `count` first frames, given that a whole clip fits from each of the first `fitting`."""

    def indices(self, timeline: Timeline, rng: np.random.Generator) -> NDArray[np.int64]:
        count = self.num_clips or 1
        check_count(max(count, self.stride) * self.num_frames)
        steps = np.arange(self.num_frames, dtype=np.int64) * self.stride
        if self.fps is None:
            clips = self._by_index(timeline, count, steps, rng)
        else:
            clips = self._by_time(timeline, count, steps / self.fps, rate_error(self.fps), rng)
        if self.snap:
            clips = timeline._cheapest(clips, self.snap, by_time=self.fps is not None)
        return clips[0] if self.num_clips is None else clips

    def _by_index(
        self, timeline: Timeline, count: int, steps: NDArray[np.int64], rng: np.random.Generator
    ) -> NDArray[np.int64]:
        length = timeline.timestamps.size
        fitting = length - int(steps[-1])
        if fitting > 0:
            return self._starts(count, fitting, timeline, rng)[:, None] + steps
        self._allow_short(f"spans {steps[-1] + 1} frames, and the video has {length}")
        return np.tile(steps % length if self.policy == "wrap" else np.minimum(steps, length - 1), (count, 1))

    def _by_time(
        self, timeline: Timeline, count: int, offsets: NDArray[np.float64], drift: float, rng: np.random.Generator
    ) -> NDArray[np.int64]:
        times = timeline.timestamps
        latest = timeline.end - timeline._end_slack - offsets[-1] * (1 + drift) - TOLERANCE
        fitting = len(timeline) if self.num_frames == 1 else int(times.searchsorted(latest))
        if fitting:
            return timeline._at(times[self._starts(count, fitting, timeline, rng), None] + offsets, offsets * drift)
        duration = timeline.end - times[0]
        self._allow_short(f"ends {offsets[-1]:g} s after it starts, and the video lasts {duration:g} s")
        error = offsets * drift
        if self.policy == "wrap" and duration > 0:
            # The duration's rounding adds up, and could leave a whole number of laps just short of the end.
            error = error + timeline._end_slack * np.rint(offsets / duration)
            limit = np.minimum(error, duration / len(times) / 2)
            offsets = offsets - np.floor((offsets + limit + TOLERANCE) / duration) * duration
        return np.tile(timeline._at(times[0] + offsets, error), (count, 1))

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
        snap: Each clip may move, whole, by so many seconds to where it costs least to decode. Clips that overlap move
            together.
    """

    def _starts(self, count: int, fitting: int, timeline: Timeline, rng: np.random.Generator) -> NDArray[np.int64]:
        return rng.integers(fitting, size=count if count > 1 else None, dtype=np.int64).reshape(count)


@dataclass(frozen=True)
class RegularClips(_Clips):
    """Evenly spaced clips, the first at the video's start and the last at its end. A single clip is in the middle.

    The arguments are those of `RandomClips`. The spacing is even in frames, or with `fps` in time.
    """

    def _starts(self, count: int, fitting: int, timeline: Timeline, rng: np.random.Generator) -> NDArray[np.int64]:
        if self.fps is None:
            return _spread(count, fitting)
        first, last = timeline.timestamps[[0, fitting - 1]]
        wanted = np.linspace(first, last, count) if count > 1 else np.array([(first + last) / 2])
        return timeline.at(wanted)


def _span_text(timeline: Timeline, start: float | None, stop: float | None) -> str:
    until = "its end" if stop is None else f"{stop:g} s"
    return f"the span from {start or 0:g} s to {until}, of a video that ends at {timeline.end:g} s"


def _snapped(frames: NDArray[np.int64], timeline: Timeline, snap: float | None) -> NDArray[np.int64]:
    return timeline._cheapest(frames[:, None], snap)[:, 0] if snap else frames


def _spread(count: int, length: int) -> NDArray[np.int64]:
    """`count` of the numbers below `length`, evenly from the first to the last; the middle one if `count` is 1."""
    check_count(count)
    if count == 1:
        return np.array([length // 2], np.int64)
    return np.arange(count, dtype=np.int64) * (length - 1) // (count - 1)
