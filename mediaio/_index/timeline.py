"""When each frame is on screen: all that is needed to turn times into frame indices."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mediaio._errors import ArgumentError, LimitError, OutOfRangeError

# Times that are equal on paper, such as 3 / 30 and 3 * (1 / 30), differ in their last bits.
TOLERANCE = 1e-9
# Over a month of video at 30 frames/s. A larger request is a mistake, and its indices alone would fill gigabytes.
MAX_INDICES = 100_000_000


def check_count(count: float) -> None:
    """Refuse a request for absurdly many frames before anything is allocated for it."""
    if count > MAX_INDICES:
        raise LimitError(
            f"The request is for more than {MAX_INDICES:,} frames. Lower the rate or the count, or read a shorter span."
        )


@dataclass(frozen=True, eq=False)
class Timeline:
    """The times of a video's frames, in seconds.

    Attributes:
        timestamps: When each frame appears. Strictly increasing, and not empty.
        end: When the last frame stops showing.
        keyframes: Returns the keyframes' indices. It is a function because it may have to read the file.
    """

    timestamps: NDArray[np.float64]
    end: float
    keyframes: Callable[[], NDArray[np.int64]]

    def __len__(self) -> int:
        return len(self.timestamps)

    def at(self, seconds: ArrayLike) -> NDArray[np.int64]:
        """The frames on screen at these times. Times outside the video give its first or last frame."""
        after = np.searchsorted(self.timestamps, np.asarray(seconds, np.float64) + TOLERANCE, side="right")
        return np.asarray(np.maximum(after - 1, 0), np.int64)

    def between(self, start: float | None, stop: float | None) -> range:
        """The frames that appear at or after `start` and before `stop`."""
        low, high = bounds(start, stop)
        first, last = np.searchsorted(self.timestamps, [low - TOLERANCE, high - TOLERANCE]).tolist()
        return range(first, max(first, last))

    def grid(self, start: float | None, stop: float | None, fps: float) -> NDArray[np.int64]:
        """The frames on screen at `start + k / fps`, before `stop`. Both are first clamped to the video."""
        count = self.grid_length(start, stop, fps)
        check_count(count)
        return self.at(self._clamp(start, stop)[0] + np.arange(count) / float(fps))

    def grid_length(self, start: float | None, stop: float | None, fps: float) -> int:
        """The length of `grid(start, stop, fps)`, without building it."""
        if not 0 < fps < math.inf:
            raise ArgumentError(f"fps must be a positive, finite number, not {fps!r}.")
        low, high = self._clamp(start, stop)
        if high - low <= TOLERANCE:
            return 0
        return max(1, math.ceil(min((high - low - TOLERANCE) * fps, 2.0**63)))

    def window(self, frames: range) -> Timeline:
        """The timeline of some consecutive frames. They keep their times, and are numbered from 0."""
        first, stop = frames.start, frames.stop
        if frames.step != 1 or not 0 <= first < stop <= len(self):
            raise OutOfRangeError(f"{frames} is not one or more consecutive frames of a video that has {len(self)}.")

        def keyframes() -> NDArray[np.int64]:
            every = self.keyframes()
            return every[(every >= first) & (every < stop)] - first

        end = float(self.timestamps[stop]) if stop < len(self) else self.end
        return Timeline(self.timestamps[first:stop], end, keyframes)

    def _clamp(self, start: float | None, stop: float | None) -> tuple[float, float]:
        low, high = bounds(start, stop)
        # A last frame that has no duration, as in a single image, still shows for an instant.
        end = max(self.end, float(self.timestamps[-1]) + 2 * TOLERANCE)
        return max(low, float(self.timestamps[0])), min(high, end)


def bounds(start: float | None, stop: float | None) -> tuple[float, float]:
    low = -math.inf if start is None else float(start)
    high = math.inf if stop is None else float(stop)
    if math.isnan(low) or math.isnan(high):
        raise ArgumentError(f"start and stop must be seconds or None, not {start!r} and {stop!r}.")
    return low, high
