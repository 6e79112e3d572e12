"""When each frame is on screen, and the rules by which times become frames.

Containers round times to their clock's tick, and callers round them to float32. So a time that differs from a frame's
by no more than that counts as the frame's own: see `Timeline.snap`, through which every lookup goes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mediaio._errors import ArgumentError, LimitError, OutOfRangeError
from mediaio._sets import distinct
from mediaio._types import Floats, Ints
from mediaio_ext.demux import snapping

# Times that are equal on paper, such as 3 / 30 and 3 * (1 / 30), differ in their last bits.
TOLERANCE = 1e-9
LONG_WAIT = 0.25
"""Seconds. Rather than wait longer for its first frame, a trim or a rate-based sampler takes the one on screen."""
_MILLISECOND = 1e-3
# A clock that ticks more slowly than this counts frames, as IVF's and Ogg's do.
_COARSEST_CLOCK = 1 / 48
# Over a month of video at 30 frames/s. A larger request is a mistake, and its indices alone would fill gigabytes.
MAX_INDICES = 100_000_000


def check_count(count: float) -> None:
    """Refuse a request for absurdly many frames before anything is allocated for it."""
    if count > MAX_INDICES:
        raise LimitError(
            f"The request is for more than {MAX_INDICES:,} frames. Lower the rate or the count, or read a shorter span."
        )


def clock_slack(steps: Collection[int], tick: float, usual_step: float = 0.0) -> float:
    """By how many seconds a container's rounding may have moved one frame against another.

    `steps` are the distinct distances between frames, and `usual_step` is the header's, all in ticks of `tick` seconds.
    """
    steps = [step for step in steps if step > 0]
    if not steps or tick > _COARSEST_CLOCK:
        return 0.0
    least = min(steps)
    if math.gcd(*steps) == least and (len(steps) == 1 or least * tick > 2 * _MILLISECOND):
        # The frames stand on an even grid, unless there are too few to show that the header's rate does not fit it.
        misfit = abs(math.remainder(least, usual_step)) if usual_step > 1 and least > 1 else 0
        if not 0.01 < misfit < 1:
            return 0.0
    if tick < _MILLISECOND / 5:  # What was remuxed from Matroska or FLV keeps their rounding, on a finer clock.
        whole = [round(step * tick / _MILLISECOND) for step in steps]
        if math.gcd(*whole) == 1 and all(abs(math.remainder(step * tick, _MILLISECOND)) < tick for step in steps):
            return 0.999 * _MILLISECOND
    # Each of two times is off by up to half a tick. A time that is a whole tick early is truly early.
    return min(0.999 * tick, max(least * tick / 3, _MILLISECOND))


def float32_error(seconds: ArrayLike) -> NDArray[np.float64]:
    """How far times may be from those that were meant. Only its value shows that a number has been a float32."""
    times = np.abs(np.asarray(seconds, np.float64))
    single = np.minimum(times, 2.0**100).astype(np.float32) == times
    # Arithmetic such as `i * (1 / 30)` rounds twice. Whole seconds are most likely exact, and get the least.
    return np.where(single, times * np.where(times == np.floor(times), 2.0**-24, 2.0**-23), 0.0)


def rate_error(fps: float) -> float:
    """The relative error of a rate, such as 30000 / 1001, that has been a float32."""
    return float(float32_error(fps)) / fps if fps % 2.0**-8 else 0.0


@dataclass(frozen=True, eq=False)
class Timeline:
    """The times of a video's frames, in seconds.

    Attributes:
        timestamps: When each frame appears. Strictly increasing, and not empty.
        end: When the last frame stops showing.
        keyframes: Returns the keyframes' indices. It is a function because it may have to read the file.
        slack: Returns how far the container's clock may have rounded the timestamps. Every method allows for that.
    """

    timestamps: NDArray[np.float64]
    end: float
    keyframes: Callable[[], NDArray[np.int64]]
    slack: Callable[[], float] = float
    _costs: Callable[[], tuple[Floats, Ints]] | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.timestamps)

    def at(self, seconds: ArrayLike) -> NDArray[np.int64]:
        """The frames on screen at these times. Times outside the video give its first or last frame."""
        return self._at(seconds, 0.0)

    def _at(self, seconds: ArrayLike, error: float | NDArray[np.float64]) -> NDArray[np.int64]:
        after = self.timestamps.searchsorted(self._snap(seconds, error), "right")
        return np.asarray(np.maximum(after - 1, 0), np.int64)

    def nearest(self, seconds: ArrayLike) -> NDArray[np.int64]:
        """The frames whose own times are closest to these. Of two that are as close, the earlier."""
        times, stamps = np.asarray(seconds, np.float64), self.timestamps
        later = np.minimum(stamps.searchsorted(times), len(stamps) - 1)
        earlier = np.maximum(later - 1, 0)
        return np.where(times <= (stamps[earlier] + stamps[later] + TOLERANCE) / 2, earlier, later).astype(np.int64)

    def snap(self, seconds: ArrayLike) -> NDArray[np.float64]:
        """These times, with each that is a frame's but for rounding replaced by that frame's timestamp."""
        return self._snap(seconds, 0.0)

    def _snap(self, seconds: ArrayLike, error: float | NDArray[np.float64]) -> NDArray[np.float64]:
        """`error` is what the times have inherited from those that they were computed from."""
        times = np.asarray(seconds, np.float64)
        own = self.timestamps[self.nearest(times)]
        return np.where(np.abs(own - times) <= self._allowance(times) + error, own, times)

    def _allowance(self, seconds: ArrayLike) -> NDArray[np.float64]:
        return float32_error(seconds) + (self.slack() + TOLERANCE)

    def between(self, start: float | None, stop: float | None) -> range:
        """The frames that appear at or after `start` and before `stop`."""
        first, last = self.timestamps.searchsorted(self.snap(bounds(start, stop))).tolist()
        return range(first, max(first, last))

    def trim(self, start: float | None, stop: float | None) -> range:
        """As `between`, but from the frame on screen at `start` if the next is over 0.25 s away.

        A frame that lasts longer than that is also taken if no other appears in the span.
        """
        span, (low, high) = self.between(start, stop), bounds(start, stop)
        if not span.start or low >= high:
            return span
        change = float(self.timestamps[span.start]) if span.start < len(self) else self.end
        wait, allowance = change - low, float(self._allowance(low))
        if not span and wait > allowance:
            wait = change - float(self.timestamps[span.start - 1])
        return range(span.start - (wait > LONG_WAIT + allowance), span.stop)

    def _after(self, seconds: float) -> float:
        """A `start` that leaves out the frame of this time, and all before it."""
        following = int(self.timestamps.searchsorted(self.snap(seconds), "right"))
        return float(self.timestamps[following]) if following < len(self) else self.end + 2 * LONG_WAIT

    def grid(self, start: float | None, stop: float | None, fps: float) -> NDArray[np.int64]:
        """The frames on screen at `start + k / fps`, before `stop`. Both are first clamped to the video."""
        low, offsets = self._grid(start, stop, fps)
        return self._at(low + offsets, float32_error(low) + offsets * rate_error(fps))

    def _grid(self, start: float | None, stop: float | None, fps: float) -> tuple[float, Floats]:
        """Its first time, and how much later each is."""
        check_count(count := self.grid_length(start, stop, fps))
        return self._clamp(start, stop)[0], np.arange(count) / float(fps)

    def grid_length(self, start: float | None, stop: float | None, fps: float) -> int:
        """The length of `grid(start, stop, fps)`, without building it."""
        if not 0 < fps < math.inf:
            raise ArgumentError(f"fps must be a positive, finite number, not {fps!r}.")
        low, high = self._clamp(start, stop)
        if high - low <= TOLERANCE:
            return 0
        margin = self._end_slack if high >= self.end else self.slack() + float(float32_error(high))
        length = (high - low) * (1 - rate_error(fps)) - margin - float(float32_error(low)) - TOLERANCE
        return max(1, math.ceil(min(max(length, 0) * fps, 2.0**63)))

    @property
    def _end_slack(self) -> float:
        """The last frame's duration is rounded as well as its time."""
        return 1.5 * self.slack()

    def window(self, frames: range) -> Timeline:
        """The timeline of some consecutive frames. They keep their times, and are numbered from 0."""
        first, stop = frames.start, frames.stop
        if frames.step != 1 or not 0 <= first < stop <= len(self):
            raise OutOfRangeError(f"{frames} is not one or more consecutive frames of a video that has {len(self)}.")

        def keyframes() -> NDArray[np.int64]:
            every = self.keyframes()
            return every[(every >= first) & (every < stop)] - first

        def costs() -> tuple[Floats, Ints]:
            times, table = self._times_and_costs()
            return times[first:stop], table[first:stop]

        end = float(self.timestamps[stop]) if stop < len(self) else self.end
        return Timeline(self.timestamps[first:stop], end, keyframes, self.slack, costs)

    def _times_and_costs(self) -> tuple[Floats, Ints]:
        """The times are the frames' own, where a trim has changed the first. Without an index, keyframes tell."""
        if self._costs is not None:
            return self._costs()
        entries = distinct([0, *self.keyframes()])
        return np.asarray(self.timestamps, np.float64), snapping.costs(np.arange(len(self)), entries, entries, False)

    def _cheapest(self, clips: Ints, seconds: float, *, by_time: bool = False) -> Ints:
        """These clips, each moved whole by at most `seconds` to where it costs least to decode.

        With `by_time`, a clip's frames also stay as far apart in time as they are, to within half a frame.
        """
        times, table = self._times_and_costs()
        warp = (self.end - times[0]) / len(times) / 2 if by_time else math.inf
        return snapping.snap(clips, times, table, seconds + TOLERANCE, warp)

    def _trimmed(self, frames: range, start: float | None, stop: float | None) -> Timeline:
        """The window of `trim(start, stop)`, with long frames at its ends cut to the span."""
        window, (low, high) = self.window(frames), bounds(start, stop)
        end = high if window.end - high > LONG_WAIT else window.end
        if frames.start == self.between(start, stop).start and end == window.end:
            return window
        times = np.concatenate([[max(window.timestamps[0], float(self.snap(low)))], window.timestamps[1:]])
        slack = self.slack() + float(float32_error([low, end]).sum())
        return replace(window, timestamps=times, end=end, slack=lambda: slack)

    def _clamp(self, start: float | None, stop: float | None) -> tuple[float, float]:
        low, high = bounds(start, stop)
        # A last frame that has no duration, as in a single image, still shows for an instant.
        end = max(self.end, float(self.timestamps[-1]) + 2 * TOLERANCE)
        return max(low, float(self.timestamps[0])), min(high, end)


def part_within(
    times: ArrayLike, end: float, slack: float, start: float, stop: float, *, trim: bool = False, last: bool = False
) -> tuple[int, int, bool]:
    """`Timeline.between`, or `trim`, for one who sees only some consecutive frames and when the last of them ends.

    Returns the span's bounds among them, and whether no later frame is in it. `last` says that none follows.
    """
    own = np.asarray(times, np.float64)
    if start <= own[0] and end + LONG_WAIT < stop and not last:
        return 0, len(own), False
    line = Timeline(own if last else np.append(own, end), end, lambda: np.empty(0, np.int64), lambda: slack)
    span = line.trim(start, stop) if trim else line.between(start, stop)
    return min(span.start, len(own)), min(span.stop, len(own)), line.between(None, stop).stop <= len(own)


def bounds(start: float | None, stop: float | None) -> tuple[float, float]:
    low = -math.inf if start is None else float(start)
    high = math.inf if stop is None else float(stop)
    if math.isnan(low) or math.isnan(high):
        raise ArgumentError(f"start and stop must be seconds or None, not {start!r} and {stop!r}.")
    return low, high
