"""What each sampler means where frames have no numbers: it finds its times first, and only then are they indexed."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mediaio import samplers
from mediaio._errors import NotSeekableError
from mediaio._index.excerpt import Excerpt
from mediaio._index.timeline import Timeline, bounds, check_count
from mediaio._types import Floats, Ints

SCAN_REMEDY = "Ask for frames by time, or open it with scan=True; with index_cache= that scans only once."


def unnumbered(name: str, what: str) -> NotSeekableError:
    return NotSeekableError(
        f"{name} was opened with scan=False, and its container does not number its frames, which {what} needs. "
        + SCAN_REMEDY
    )


def choose(
    sampler: samplers.Sampler, excerpt: Excerpt, start: float | None, stop: float | None, rng: np.random.Generator
) -> Ints:
    """Fills the excerpt, and returns the sampler's frames in its numbers."""
    kind = type(sampler)
    if isinstance(sampler, samplers.Indices):
        raise unnumbered(excerpt.track.name, "Indices")
    if isinstance(sampler, samplers.At):
        include_times(excerpt, np.asarray(sampler.seconds))
        if start is not None or stop is not None:
            excerpt.include([time for time in bounds(start, stop) if math.isfinite(time)])
    elif isinstance(sampler, samplers.Uniform) and kind is samplers.Uniform:
        sampler = _uniform(sampler, excerpt, start, stop)
    elif isinstance(sampler, samplers.Fps) and kind is samplers.Fps:
        _include_grid(excerpt, start, stop, sampler)
    elif isinstance(sampler, samplers._Clips) and kind in (samplers.RandomClips, samplers.RegularClips):
        sampler = _clips(sampler, excerpt, start, stop, rng)
    elif kind is samplers.All or start is not None or stop is not None:
        excerpt.include_span(start, stop)
    else:
        raise unnumbered(excerpt.track.name, f"{kind.__name__}, without a `start` or a `stop`,")
    return sampler._in_span(excerpt.timeline, start, stop, rng)


def include_times(excerpt: Excerpt, times: Floats) -> None:
    """The error for a time that is out of range names the video's end."""
    excerpt.include(times if (times >= 0).all() else np.append(times, math.inf))


def _include_grid(excerpt: Excerpt, start: float | None, stop: float | None, sampler: samplers.Fps) -> None:
    excerpt.include_ends(start, stop)
    if (window := sampler._window(excerpt.timeline, start, stop)[1]) is not None:
        count = window.grid_length(None, None, sampler.fps)
        if sampler.max_frames is not None and count > sampler.max_frames:
            check_count(sampler.max_frames)
            times = np.linspace(window.timestamps[0], window.end, sampler.max_frames, endpoint=False)
        else:
            times = np.add(*window._grid(None, None, sampler.fps))
        excerpt.include(times, around=sampler.snap or 0)


def _even_times(count: int, first: float, last: float, end: float) -> Floats:
    """Where `samplers._spread` falls at a steady rate."""
    check_count(count)
    return np.linspace(first, last, count) if count > 1 else np.array([(first + end) / 2])


@dataclass(frozen=True)
class _OnScreen(samplers.Sampler):
    times: Floats
    snap: float | None

    def indices(self, timeline: Timeline, rng: np.random.Generator) -> Ints:
        return samplers._snapped(timeline.at(self.times), timeline, self.snap)


def _uniform(sampler: samplers.Uniform, excerpt: Excerpt, start: float | None, stop: float | None) -> samplers.Sampler:
    excerpt.include_ends(start, stop, 1)
    if (window := sampler._window(excerpt.timeline, start, stop)[1]) is None:
        return sampler
    times = _even_times(sampler.n, window.timestamps[0], window.timestamps[-1], window.end)
    excerpt.include(times, around=sampler.snap or 0)
    return _OnScreen(times, sampler.snap)


@dataclass(frozen=True, repr=False)
class _TimedClips(samplers._Clips):
    """Its first use, on a span's two ends, settles when the clips start."""

    given: Any = None
    times: list[Floats] = field(default_factory=list)

    def __repr__(self) -> str:
        return repr(self.given)

    def _starts(self, count: int, fitting: int, timeline: Timeline, rng: np.random.Generator) -> Ints:
        if not self.times:
            first, last = timeline.timestamps[[0, fitting - 1]]
            end = timeline.timestamps[fitting] if fitting < len(timeline) else timeline.end
            if isinstance(self.given, samplers.RandomClips):
                self.times.append(rng.uniform(first, end, count))
            else:
                self.times.append(_even_times(count, first, last, end if self.fps is None else last))
        return np.minimum(timeline.at(self.times[0]), fitting - 1)


def _clips(
    sampler: samplers._Clips, excerpt: Excerpt, start: float | None, stop: float | None, rng: np.random.Generator
) -> samplers.Sampler:
    steps = (sampler.num_frames - 1) * sampler.stride
    frames, length = (steps, 0.0) if sampler.fps is None else (0, steps / sampler.fps)
    check_count(steps)
    excerpt.include_ends(start, stop, frames + 1)
    if length and (window := sampler._window(excerpt.timeline, start, stop)[1]) is not None:
        excerpt.include_span(max(window.end - length - 0.1, window.timestamps[0]), window.end)
    timed = _TimedClips(**dataclasses.asdict(sampler), given=sampler)
    timed._in_span(excerpt.timeline, start, stop, rng)
    for times in timed.times:
        excerpt.include(times, around=sampler.snap or 0, length=length, frames=frames)
    return timed
