"""Crops, flips, resizes and padding along one axis, folded into one table of weights."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from mediaio._errors import LimitError

Indices = NDArray[np.intp]
Weights = NDArray[np.float64]
# Output i is the sum over t of weights[i, t] * input[starts[i] + t]. Every tap lies within the input.
Band = tuple[Indices, Weights]

_MAX_WEIGHTS = 1 << 26


class Axis:
    """A linear map from one side of the stored picture to `count` outputs.

    Without a table, output i is sample `first + i`; a table's starts count from `first` too. Outputs stay in stored
    order, and `flipped` says that they are shown reversed. `covers` has, for each padding, the share of each output
    that comes from inside it. The methods' arguments are as displayed.
    """

    def __init__(self, length: int) -> None:
        self.count = length
        self.first = 0
        self.flipped = False
        self.starts: Indices | None = None
        self.weights: Weights | None = None
        self.covers: list[Weights] = []

    def flip(self) -> None:
        self.flipped = not self.flipped

    def crop(self, start: int, count: int) -> None:
        if self.flipped:
            start = self.count - start - count
        kept = slice(start, start + count)
        if self.starts is None or self.weights is None:
            self.first += start
        else:
            self.starts, self.weights = self.starts[kept], self.weights[kept]
        self.covers = [cover[kept] for cover in self.covers]
        self.count = count

    def resize(self, count: int, interpolation: str, antialias: bool) -> None:
        if count == self.count:
            return
        if interpolation.startswith("nearest"):
            self._apply(_nearest(self.count, count, 0.5 if interpolation == "nearest-exact" else 0.0))
        elif interpolation == "bicubic" and not antialias:
            self._apply(_plain_bicubic(self.count, count))
        else:
            self._apply(_filtered(self.count, count, interpolation == "bicubic", antialias))

    def pad(self, before: int, count: int) -> None:
        self.covers.append(np.ones(self.count))
        if count != self.count:
            sources = np.arange(-before, count - before)
            starts = sources.clip(0, self.count - 1)
            self._apply((starts, (starts == sources).astype(np.float64)[:, None]))

    def _apply(self, band: Band) -> None:
        starts, weights = band
        taps = weights.shape[1]
        if self.flipped:
            starts, weights = self.count - taps - starts[::-1], weights[::-1, ::-1]
        if self.starts is not None and self.weights is not None:
            sources = starts[:, None] + np.arange(taps)
            self.covers = [(cover[sources] * weights).sum(axis=1) for cover in self.covers]
            _check_size(weights.size * self.weights.shape[1])
            positions = self.starts[sources][:, :, None] + np.arange(self.weights.shape[1])
            products = self.weights[sources] * weights[:, :, None]
            starts, weights = _collect(positions.reshape(len(starts), -1), products.reshape(len(starts), -1))
        elif self.covers:
            self.covers = [weights.sum(axis=1)] * len(self.covers)
        self.starts, self.weights, self.count = starts, weights, len(starts)


def _check_size(weights: int) -> None:
    if weights > _MAX_WEIGHTS:
        raise LimitError(f"these resizes combine into a filter of {weights:,} weights; use fewer, or smaller sizes")


def _collect(positions: Indices, weights: Weights) -> Band:
    """The band whose output i is the sum of weights[i] * input[positions[i]]."""
    lowest, highest = positions.min(axis=1), positions.max(axis=1)
    count, taps = len(positions), int((highest - lowest).max()) + 1
    _check_size(count * taps)
    starts = np.minimum(lowest, highest.max() + 1 - taps)
    cells = positions + (np.arange(count) * taps - starts)[:, None]
    summed = np.bincount(cells.ravel(), weights.ravel(), count * taps)
    return starts, summed.astype(np.float64, copy=False).reshape(count, taps)


def _nearest(length: int, count: int, offset: float) -> Band:
    # torch computes these positions in float32, and its rounding decides the ties.
    positions = (np.arange(count, dtype=np.float32) + np.float32(offset)) * (np.float32(length) / np.float32(count))
    return np.minimum(positions.astype(np.intp), length - 1), np.ones((count, 1))


def _cubic(distance: Weights, a: float) -> Weights:
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return np.where(distance < 1, near, np.where(distance < 2, far, 0.0))


def _filtered(length: int, count: int, cubic: bool, antialias: bool) -> Band:
    """Pillow's and torch's filter: stretched when shrinking, cut off at the edges, and scaled to sum to one."""
    scale = length / count
    stretch = max(scale, 1.0) if antialias else 1.0
    reach = stretch * (2 if cubic else 1)
    taps = min(int(np.ceil(2 * reach)), length)
    centres = (np.arange(count) + 0.5) * scale - 0.5
    starts = np.minimum(np.maximum(centres + (1 - reach), 0).astype(np.intp), length - taps)
    # Taps come first here because NumPy is slow along a short last axis.
    distance = np.abs(np.arange(taps)[:, None] + (starts - centres)) / stretch
    weights = _cubic(distance, -0.5) if cubic else np.maximum(1 - distance, 0)
    return starts, (weights / weights.sum(axis=0)).T


def _plain_bicubic(length: int, count: int) -> Band:
    """Without antialiasing torch uses a sharper cubic, and repeats the edge."""
    centres = (np.arange(count)[:, None] + 0.5) * (length / count) - 0.5
    positions = np.floor(centres).astype(np.intp) + np.arange(-1, 3)
    return _collect(positions.clip(0, length - 1), _cubic(np.abs(positions - centres), -0.75))
