"""Brings blocks of audio to one sample rate, number of channels and dtype."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mediaio_ext.convert.resample import MOST_CHANNELS, RateChanger, mix, speaker_matrix, store
from mediaio_ext.decode.audio_block import AudioBlock

Audio = NDArray[Any]
"""(samples, channels), with any strides."""

# More than the filter's length, in samples at the lower of the two rates.
_REACH = 48
# With more channels than this and no layout, a file is a microphone array rather than a surround mix.
_MOST_SPEAKERS = 8


@functools.lru_cache(64)
def mixing_matrix(layout: int, inputs: int, outputs: int) -> NDArray[np.float64]:
    """(outputs, inputs) weights. The loudest output's add up to 1, so nothing clips and stereo to mono is the mean."""
    if inputs == outputs:
        return np.eye(inputs)
    if inputs == 1 and outputs <= 2:
        return np.ones((outputs, 1))
    placed = (layout or inputs <= 2) and outputs <= _MOST_SPEAKERS
    matrix = speaker_matrix(layout, inputs, outputs) if placed else None
    if matrix is not None and matrix.any():
        return np.asarray(matrix / np.abs(matrix).sum(1).max())
    # Channels that have no places are dealt out in turn.
    fewer = min(inputs, outputs)
    dealt = np.arange(outputs)[:, None] % fewer == np.arange(inputs) % fewer
    return np.asarray(dealt / dealt.sum(1, keepdims=True))


def _full_scale(dtype: np.dtype[Any]) -> float:
    return 1.0 if dtype.kind == "f" else 2.0 ** (8 * dtype.itemsize - 1)


def copy(destination: Audio, source: Audio) -> None:
    """The destination is compact. If it holds floats, the source may have any dtype but uint8, and is scaled."""
    if destination.dtype.kind == "f":
        store(source, destination)
    elif source.flags.c_contiguous:
        destination[...] = source
    else:  # NumPy would run its inner loop along the channels, a few values at a time.
        for channel in range(source.shape[1]):
            destination[:, channel] = source[:, channel]


class Resampler:
    """Converts sample rate, channels and dtype.

    Takes blocks of any format, which may change on the way. How they are cut up does not affect the result.

    `n` samples at one rate become `ceil(n * sample_rate / rate)`, and the first stays at its time. Floats run from -1
    to 1, and integers over their whole range. A result may share the block's memory, and have any strides.
    """

    def __init__(self, sample_rate: int, channels: int, dtype: DTypeLike = "float32") -> None:
        self.sample_rate, self.channels, self.dtype = sample_rate, channels, np.dtype(dtype)
        fits_single = self.dtype == np.float32 or self.dtype.itemsize <= 2
        self._floats = np.dtype(np.float32 if fits_single else np.float64)
        self._rate = sample_rate
        self._changers: list[RateChanger] = []
        self._taken = self._given = 0
        self._start: list[NDArray[Any]] = []  # the input, until there is output

    def latest_start(self, sample: int, rate: int) -> int:
        """The last input sample from which `start_from` leads to output that is exact from `sample` on."""
        if rate == self.sample_rate:
            return sample
        inputs, outputs = self._period(rate)
        return max(sample - _REACH * -(-self.sample_rate // rate), 0) // outputs * inputs

    def start_from(self, sample: int, rate: int) -> tuple[int, int]:
        """The first input sample, from this one on, that a new resampler may start at, and its number in the output."""
        inputs, outputs = self._period(rate)
        periods = -(-sample // inputs)
        return periods * inputs, periods * outputs

    def _period(self, rate: int) -> tuple[int, int]:
        """The filter's phase is that of a fresh start only where samples of both rates coincide."""
        common = math.gcd(rate, self.sample_rate)
        return rate // common, self.sample_rate // common

    def only_scales(self, block: AudioBlock) -> bool:
        """Whether `copy` gives what `convert` would, so that this block need not be given to it."""
        return (
            block.sample_rate == self._rate == self.sample_rate
            and block.data.shape[1] == self.channels
            and self.dtype.kind == "f"
            and block.data.dtype.kind != "u"
        )

    def convert(self, block: AudioBlock) -> Audio:
        """The samples that this block completes."""
        data, tail = block.data, None
        if block.sample_rate != self._rate:
            tail, self._rate = self.flush(), block.sample_rate
        if (self._rate, data.shape[1], data.dtype) != (self.sample_rate, self.channels, self.dtype):
            rows = self._mixed(block)
            data = self._finished(rows if self._rate == self.sample_rate else self._changed(rows))
        return data if tail is None or not len(tail) else np.concatenate([tail, data])

    def flush(self) -> Audio:
        """The rest. What is converted afterwards starts afresh."""
        rest = np.zeros((self.channels, max(self._due(), 0)), self._floats)
        if self._changers and self._taken:
            rows = self._changed(None) if self._given else self._filtered(self._lengthened())[:, : rest.shape[1]]
            rest[:, : rows.shape[1]] = rows
        self._changers, self._start, self._taken, self._given = [], [], 0, 0
        return self._finished(rest)

    def _lengthened(self) -> NDArray[Any]:
        """The mirror image that continues the input. libswresample drops one that is shorter than its filter."""
        more = _REACH * -(-self._rate // self.sample_rate)
        return np.pad(np.concatenate(self._start, 1), ((0, 0), (0, more)), "symmetric")[:, -more:].copy()

    def _due(self) -> int:
        return -(-self._taken * self.sample_rate // self._rate) - self._given

    def _mixed(self, block: AudioBlock) -> NDArray[Any]:
        data = block.data
        if data.dtype == np.uint8:
            data = (data.astype(np.int16) - 128) << 8
        matrix = mixing_matrix(block.layout, data.shape[1], self.channels) / _full_scale(data.dtype)
        rows = np.empty((self.channels, len(data)), self._floats)
        mix(data, matrix, rows)
        return rows

    def _changed(self, rows: NDArray[Any] | None) -> NDArray[Any]:
        self._taken += 0 if rows is None else rows.shape[1]
        changed = self._filtered(rows)[:, : self._due()]
        self._given += changed.shape[1]
        self._start = [] if self._given or rows is None else [*self._start, rows]
        return changed

    def _filtered(self, rows: NDArray[Any] | None) -> NDArray[Any]:
        firsts = range(0, self.channels, MOST_CHANNELS)
        if not self._changers:
            counts = (min(self.channels - first, MOST_CHANNELS) for first in firsts)
            self._changers = [RateChanger(self._rate, self.sample_rate, count, self._floats) for count in counts]
        parts = [
            changer.convert(None if rows is None else rows[first : first + MOST_CHANNELS])
            for first, changer in zip(firsts, self._changers, strict=True)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _finished(self, rows: NDArray[Any]) -> Audio:
        if self.dtype.kind == "f":
            return rows.T
        scale = _full_scale(self.dtype)
        highest = min(scale - 1, np.nextafter(scale, 0))
        whole = np.clip(np.rint(np.nan_to_num(rows) * scale), -scale, highest)
        return np.asarray((whole + scale if self.dtype.kind == "u" else whole).astype(self.dtype).T)
