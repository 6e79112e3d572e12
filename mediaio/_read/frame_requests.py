"""Checks the frame numbers and times that a caller asks for."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mediaio._errors import ArgumentError, ArgumentTypeError, OutOfRangeError
from mediaio._index.timeline import TOLERANCE, Timeline, check_count
from mediaio._types import Ints
from mediaio_ext.core.sequences import extent


def _as_array(values: Any, what: str) -> NDArray[Any]:
    if type(values) is np.ndarray:
        return values
    if isinstance(values, range):
        check_count(abs((values.stop - values.start) / values.step))
        return np.arange(values.start, values.stop, values.step)
    if hasattr(values, "tolist") and not isinstance(values, np.ndarray):
        values = values.tolist()  # a tensor, on any device
    try:
        return np.asarray(list(values) if hasattr(values, "__next__") else values)
    except ValueError as error:
        raise ArgumentError(f"{what} must form a regular array: {error}") from None


def frame_numbers(request: Any, length: int, name: str) -> Ints:
    """From an index, a slice or an array of indices, of any shape. Negative ones count from the end."""
    if isinstance(request, slice):
        try:
            return np.arange(*request.indices(length))
        except TypeError:
            raise ArgumentTypeError(
                f"{name}: {request} is not of frame numbers; `frames_between` takes times"
            ) from None
        except ValueError as error:
            raise ArgumentError(f"{name}: {error}") from None
    numbers = _as_array(request, "frame indices")
    if numbers.dtype == np.int64:
        least, greatest, _ = extent(numbers if numbers.ndim == 1 else numbers.reshape(-1))
        if 0 <= least <= greatest < length:
            return numbers.copy()
    huge = numbers.dtype == object and all(type(value) is int for value in numbers.flat)
    if numbers.size and numbers.dtype.kind not in "iu" and not huge:
        raise ArgumentTypeError(
            f"{name}: frame indices must be whole numbers, not {numbers.dtype.name}; `frames_at` takes times"
        )
    outside = (numbers >= length) | (numbers < -length)
    if outside.any():
        raise OutOfRangeError(f"{name}: frame {numbers[outside].flat[0]} is out of range; it has {length} frames")
    return np.asarray(numbers.astype(np.int64) % length)


def frames_on_screen(seconds: Any, timeline: Timeline, name: str) -> Ints:
    times = _as_array(seconds, "times")
    if times.size and times.dtype.kind not in "iufO":
        raise ArgumentTypeError(f"{name}: times must be numbers of seconds, not {times.dtype.name}")
    try:
        times = np.atleast_1d(times.astype(np.float64))
    except (TypeError, ValueError):
        raise ArgumentTypeError(f"{name}: times must be numbers of seconds, not {seconds!r}") from None
    outside = ~((times >= -TOLERANCE) & (times < timeline.end - TOLERANCE))
    if outside.any():
        raise OutOfRangeError(f"{name}: {times[outside][0]} s is out of range; it plays from 0 to {timeline.end:.6g} s")
    if str(getattr(seconds, "dtype", "")).endswith("float32"):
        # A frame's own time, rounded down to float32, must not give the frame before.
        times = times + np.spacing(times.astype(np.float32)) / 2
    return timeline.at(times)
