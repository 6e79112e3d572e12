"""Checks the frame numbers and times that a caller asks for."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mediaio._arguments import optional_seconds
from mediaio._errors import ArgumentError, ArgumentTypeError, OutOfRangeError
from mediaio._index.timeline import TOLERANCE, Timeline, check_count
from mediaio._types import Floats, Ints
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


def whole_numbers(request: Any, name: str) -> NDArray[Any]:
    numbers = _as_array(request, "frame indices")
    huge = numbers.dtype == object and all(type(value) is int for value in numbers.flat)
    if numbers.size and numbers.dtype.kind not in "iu" and not huge:
        raise ArgumentTypeError(
            f"{name}: frame indices must be whole numbers, not {numbers.dtype.name}; `frames_at` takes times"
        )
    return numbers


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
    numbers = whole_numbers(numbers, name)
    outside = (numbers >= length) | (numbers < -length)
    if outside.any():
        raise OutOfRangeError(f"{name}: frame {numbers[outside].flat[0]} is out of range; it has {length} frames")
    return np.asarray(numbers.astype(np.int64) % length)


def times_of(seconds: Any, name: str) -> Floats:
    """From a number or numbers in any form. The result has at least one axis."""
    times = _as_array(seconds, "times")
    if times.size and times.dtype.kind not in "iufO":
        raise ArgumentTypeError(f"{name}: times must be numbers of seconds, not {times.dtype.name}")
    try:
        return np.atleast_1d(times.astype(np.float64))
    except (TypeError, ValueError):
        raise ArgumentTypeError(f"{name}: times must be numbers of seconds, not {seconds!r}") from None


def check_lookup(nearest: object, tolerance: object, name: str) -> float | None:
    """Returns the tolerance."""
    if not isinstance(nearest, bool | np.bool_):
        raise ArgumentTypeError(f"{name}: nearest must be True or False, not {nearest!r}")
    seconds = optional_seconds(f"{name}: tolerance", tolerance)
    if seconds is not None and not seconds >= 0:
        raise ArgumentError(f"{name}: tolerance must be None or seconds that are not negative, not {tolerance!r}")
    return seconds


def frames_on_screen(
    seconds: Any, timeline: Timeline, name: str, nearest: bool = False, tolerance: float | None = None
) -> Ints:
    """Or the `nearest` ones. It is an error if one appears further than `tolerance` from its time."""
    times, tolerance = times_of(seconds, name), check_lookup(nearest, tolerance, name)
    outside = ~((times >= -TOLERANCE) & (timeline.snap(times) < timeline.end - TOLERANCE))
    if outside.any():
        raise OutOfRangeError(f"{name}: {times[outside][0]} s is out of range; it plays from 0 to {timeline.end:.6g} s")
    frames = timeline.nearest(times) if nearest else timeline.at(times)
    if tolerance is not None:
        own = timeline.timestamps[frames]
        if (far := np.abs(own - times) > tolerance + timeline._allowance(times)).any():
            raise OutOfRangeError(
                f"{name}: the frame {'nearest to' if nearest else 'on screen at'} {times[far][0]:.9g} s appears at "
                f"{own[far][0]:.9g} s, which is further than tolerance={tolerance:g}"
            )
    return frames
