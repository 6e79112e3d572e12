"""Finds cuts, fades and dissolves in a series of thumbnails. `python -m benchmarks.shots --set tuning` tunes it.

Pictures are compared after their brightness and contrast have been levelled, and block by block wherever each block
fits best. So neither light nor motion counts as a change.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from mediaio._types import Floats, Ints
from mediaio_ext.convert.block_matching import THUMBNAIL, changes, mismatch

Thumbnails = NDArray[np.uint8]

THRESHOLD = 1.8
# These are in 8-bit levels. Contrast is the standard deviation of all of a thumbnail's values.
_LEVELLED_CONTRAST, _BLANK_CONTRAST, _NOISE = 40, 3, 3
_FAINT_CONTRAST, _SUDDEN_BRIGHTNESS = 12, 24
# A picture that comes back within so many seconds was only interrupted, as by a flash.
_LONGEST_FLASH = 0.3
_FLASH_REACHES = np.array([1, 2, 3, 4, 5, 7, 10, 14])  # frames
# Animation and converted rates repeat frames, which would make all motion look sudden. A still picture is kept at this
# rate, so that a slide is not taken for a step of motion.
_STILL_RATE, _REPEAT_CHANGE = 7, 0.25
_NEIGHBOURS = 3
# A fade takes the contrast below this share of what it was within so many seconds.
_FADE_DEPTH, _LONGEST_FADE = 0.15, 1.5
# Halfway through a dissolve, the picture is the mean of those so many frames away, and has less detail than they have.
_DISSOLVE_REACHES = (3, 6, 12, 24)
_MOST_DETAIL, _MOST_UNEXPLAINED, _LARGEST_STEP, _DISSOLVE_NOISE = 0.75, 0.33, 0.6, 5
_MARGIN, _WINDOW = max(_DISSOLVE_REACHES), 256


class Boundary(NamedTuple):
    """A frame that may begin a shot."""

    frame: int
    score: float


class Dissolve(NamedTuple):
    """Three of its frames. The less `detail` its middle has for that of its ends, the better that is placed."""

    first: int
    middle: int
    last: int
    score: float
    detail: float


class TransitionFinder:
    """Takes a video's thumbnails in order. It holds a few hundred of them, and three numbers for each frame."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self.count = 0
        self._series: list[Floats] = []
        # The latest frame's values, when they last changed, and for how many periods of _STILL_RATE they have not.
        self._previous, self._changed, self._age = np.zeros((1, *THUMBNAIL, 3), np.uint8), 0.0, 0.0
        # Of the frames that are neither blank nor repeats: pictures, levelled ones, numbers, times and changes.
        self._held: list[tuple[Thumbnails, Thumbnails, Ints, Floats, Floats]] = []
        self._last = np.empty((0, *THUMBNAIL, 3), np.uint8)
        self._judged = 0
        self._cuts: list[tuple[int, int, float]] = []  # each between two frames
        self._dissolves: list[Dissolve] = []

    def add(self, pictures: Thumbnails, times: Floats) -> None:
        values = pictures.reshape(len(pictures), -1).astype(np.float32)
        differs = changes(np.concatenate([self._previous, pictures])) > _REPEAT_CHANGE
        changed = np.maximum.accumulate(np.where(differs, times, self._changed))
        ages = np.floor((times - changed) * _STILL_RATE)
        is_new = differs | (np.diff(ages, prepend=self._age) > 0)
        self._previous, self._changed, self._age = pictures[-1:], changed[-1], ages[-1]
        brightness = values.mean(1)
        values -= brightness[:, None]
        contrast = np.sqrt(np.einsum("ij,ij->i", values, values) / values.shape[1])
        self._series.append(np.stack([times, brightness, contrast], 1))
        kept = np.flatnonzero(is_new & (contrast >= _BLANK_CONTRAST))
        if len(kept):
            values = values[kept] * (_LEVELLED_CONTRAST / contrast[kept, None]) + 128
            levelled = values.clip(0, 255, out=values).astype(np.uint8).reshape(-1, *THUMBNAIL, 3)
            before = np.concatenate([self._last if len(self._last) else levelled[:1], levelled[:-1]])
            self._held.append((pictures[kept], levelled, kept + self.count, times[kept], _distance(before, levelled)))
            self._last = levelled[-1:]
        self.count += len(pictures)
        if sum(len(part[0]) for part in self._held) > _WINDOW + 2 * _MARGIN:
            self._judge(_MARGIN)

    def _judge(self, margin: int) -> None:
        """All the frames that are held, but for the last `margin`, which need those that follow."""
        pictures, levelled, numbers, times, steps = whole = tuple(map(np.concatenate, zip(*self._held, strict=True)))
        due = np.arange(self._judged, len(numbers) - margin)
        for at, score in _cuts(pictures, levelled, times, steps, due, self._threshold):
            self._cuts.append((int(numbers[at - 1]), int(numbers[at]), score))
        for found in _dissolves(pictures, levelled, steps, due, self._threshold):
            first, middle, last = numbers[list(found[:3])].tolist()
            self._dissolves.append(found._replace(first=first, middle=middle, last=last))
        self._held, self._judged = [tuple(values[-2 * _MARGIN :] for values in whole)], _MARGIN  # type: ignore[list-item]

    def finish(self) -> tuple[Floats, list[Boundary]]:
        """Every frame's time, and the boundaries that reach the threshold. Some may be close together."""
        if self._held:
            self._judge(0)
        times, brightness, contrast = np.concatenate(self._series).T
        found = list(_blanks(times, brightness, contrast))
        for before, after, score in self._cuts:
            # Between them are repeats of the first, and then any blank frames.
            blank = before + 1 + np.flatnonzero(contrast[before + 1 : after] < _BLANK_CONTRAST)
            if not len(blank) or times[after] - times[blank[0]] <= _LONGEST_FLASH:
                found.append(Boundary(after - len(blank) // 2, score))
        found = [each for each in found if each.score >= self._threshold]
        # A gradual transition has one boundary, and none of its own if it holds a sudden one.
        taken = np.zeros(len(times), np.bool_)
        taken[[each.frame for each in found]] = True
        dissolves = (each[:4] for each in sorted(self._dissolves, key=lambda each: each.detail))
        for first, middle, last, score in (*_fades(times, contrast), *dissolves):
            if score >= self._threshold:
                found += [] if taken[first : last + 1].any() else [Boundary(middle, score)]
                taken[middle] = True
        return times, found


def _distance(first: Thumbnails, second: Thumbnails) -> Floats:
    return np.asarray(mismatch(first, second).mean(1), np.float64)


def _cuts(
    pictures: Thumbnails, levelled: Thumbnails, times: Floats, steps: Floats, due: Ints, least: float
) -> Iterator[tuple[int, float]]:
    """A cut's score is how many times its change is that of the frames around it."""
    around = np.delete(sliding_window_view(np.pad(steps, _NEIGHBOURS), 2 * _NEIGHBOURS + 1), _NEIGHBOURS, 1)
    usual = np.sort(around)[:, -4:-1].mean(1) + _NOISE  # The largest may be another cut.
    for at in due[steps[due] >= least * usual[due]].tolist():
        before, after = at - _FLASH_REACHES, at + _FLASH_REACHES - 1
        before, after = before[before >= 0], after[after < len(times)]
        first, second = np.nonzero(times[after] - times[before, None] <= _LONGEST_FLASH)
        across = _distance(levelled[before[first]], levelled[after[second]]).min(initial=steps[at])
        # Levelling a dark scene raises its coding noise too, which changes all at once at a keyframe.
        contrast = pictures[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS].std((1, 2, 3)).max()
        yield at, float(across / (usual[at] + _NOISE * max(_FAINT_CONTRAST / contrast - 1, 0)))


def _dissolves(
    pictures: Thumbnails, levelled: Thumbnails, steps: Floats, due: Ints, least: float
) -> Iterator[Dissolve]:
    green = pictures[..., 1].astype(np.float32)
    detail = _energy(np.diff(green, axis=1)) + _energy(np.diff(green, axis=2))
    for reach in _DISSOLVE_REACHES:
        middles = due[(due >= reach) & (due + reach < len(green))]
        middles = middles[2 * detail[middles] < _MOST_DETAIL * (detail[middles - reach] + detail[middles + reach])]
        # In a fade, one end has far less than the middle.
        middles = middles[detail[middles] < 2 * np.minimum(detail[middles - reach], detail[middles + reach])]
        before, after = green[middles - reach], green[middles + reach]
        mixed = _energy(green[middles] - (before + after) / 2) < _MOST_UNEXPLAINED**2 * _energy(after - before)
        middles = middles[mixed]
        across = _distance(levelled[middles - reach], levelled[middles + reach])
        for at, change in zip(middles.tolist(), across.tolist(), strict=True):
            first, last = at - reach, at + reach
            if change >= least * _DISSOLVE_NOISE and steps[first + 1 : last + 1].max() < _LARGEST_STEP * change:
                yield Dissolve(first, at, last, change / _DISSOLVE_NOISE, detail[at] / (detail[first] + detail[last]))


def _energy(pictures: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(np.einsum("ijk,ijk->i", pictures, pictures))


def _stretches(mask: NDArray[np.bool_]) -> list[list[int]]:
    """Where each run of true values starts and stops."""
    return list(np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist())


def _blanks(times: Floats, brightness: Floats, contrast: Floats) -> Iterator[Boundary]:
    """Cuts to, from and between frames of one grey, such as black, where those last longer than a flash."""
    for start, stop in _stretches(contrast < _BLANK_CONTRAST):
        if times[min(stop, len(times) - 1)] - times[start] <= _LONGEST_FLASH:
            continue
        for frame, other in ((start, start - 1), (stop, stop)):
            if 0 <= other < len(times) and contrast[other] >= _FAINT_CONTRAST:
                yield Boundary(frame, contrast[other] / _NOISE)
        jumps = np.abs(np.diff(brightness[start:stop]))
        for at in np.flatnonzero(jumps >= _SUDDEN_BRIGHTNESS).tolist():
            yield Boundary(start + 1 + at, jumps[at] / _NOISE)


def _fades(times: Floats, contrast: Floats) -> Iterator[tuple[int, int, int, float]]:
    """The first, middle and last frame of each fade out and in again, and its score."""
    for start, stop in _stretches(contrast < 2 * _BLANK_CONTRAST):
        before = contrast[times.searchsorted(times[start] - _LONGEST_FADE) : start]
        after = contrast[stop : times.searchsorted(times[stop - 1] + _LONGEST_FADE)]
        height, lowest = min(before.max(initial=0), after.max(initial=0)), contrast[start:stop].min()
        if not height or lowest > _FADE_DEPTH * height:
            continue
        first, last = start - int(np.argmax(before[::-1] >= height / 2)), stop + int(np.argmax(after >= height / 2))
        if times[last] - times[first] > _LONGEST_FLASH:
            yield first, (start + stop) // 2, last, height / _NOISE
