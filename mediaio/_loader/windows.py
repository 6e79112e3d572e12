"""windows: Segments that cover long sources."""

from __future__ import annotations

import bisect
import contextlib
import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack, overload

import numpy as np

from mediaio._arguments import optional_seconds
from mediaio._decode.open_video import OpenVideo
from mediaio._errors import ArgumentError, ArgumentTypeError, MediaError, NoSuchStreamError, NotSeekableError, warn
from mediaio._index.excerpt import Excerpt
from mediaio._index.timeline import TOLERANCE, Timeline, bounds, check_count
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.source import SEEK_REMEDY, Source
from mediaio._io.source_opening import open_source
from mediaio._loader.joint_lookup import first_frames
from mediaio._loader.source_list import as_sequence
from mediaio._loader.video_reading import reader_settings
from mediaio._loader.visit import check_opening
from mediaio._read.audio_reader import AudioReader
from mediaio._read.audio_settings import AudioSettings
from mediaio._read.reader_keywords import VideoReaderOptions
from mediaio._read.segments import Group, Segment, as_segment
from mediaio._read.video_settings import VideoSettings
from mediaio._types import Floats, Ints

_SOURCES_AT_ONCE = 16
# An executor holds a future for each call that it has been given.
_SOURCES_IN_A_ROUND = 1024


@dataclass(frozen=True)
class _Cover:
    """The windows of one source. They start `numbers` steps after `origin`, and none goes past `end`."""

    segment: Segment
    origin: float
    end: float
    numbers: range | Ints | None  # None if the source could not be read


class Windows(Sequence[Segment]):
    """Each Segment is made when it is asked for."""

    def __init__(self, covers: list[_Cover], seconds: float, step: float) -> None:
        self._covers, self._seconds, self._step = covers, seconds, step
        self._firsts = [0, *itertools.accumulate(1 if c.numbers is None else len(c.numbers) for c in covers)]

    def __len__(self) -> int:
        return self._firsts[-1]

    @overload
    def __getitem__(self, index: int) -> Segment: ...
    @overload
    def __getitem__(self, index: slice) -> list[Segment]: ...
    def __getitem__(self, index: int | slice) -> Segment | list[Segment]:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        index = range(len(self))[operator.index(index)]
        which = bisect.bisect_right(self._firsts, index) - 1
        if (cover := self._covers[which]).numbers is None:
            return cover.segment
        start, stop = _spans(cover.origin, cover.numbers[index - self._firsts[which]], self._seconds, self._step)
        return replace(cover.segment, start=float(start), stop=min(float(stop), cover.end))

    def __repr__(self) -> str:
        return f"<{len(self)} windows of {self._seconds:g} s over {len(self._covers)} sources>"


def windows(
    sources: Iterable[Any], seconds: float, step: float | None = None, **reader_options: Unpack[VideoReaderOptions]
) -> Windows:
    """A sequence of Segments that cover every source, for a loader or `read_many`.

    Each source is opened once, now, to find its frames or, if it has no video, its sound. A source's last window may be
    short, and a window in which no frame appears is left out. A source that can't be read is warned of and stays one
    Segment, which a loader records as a failure.

    Args:
        sources: As for `ClipLoader`. A Segment's windows cover its span, and keep its sampler, transforms and extra.
        seconds: The length of a window.
        step: From one window's start to the next's. By default `seconds`; with less, they overlap.
        reader_options: `VideoReader`'s arguments for opening a source, such as `stream`, `options` and `timeout`.
    """
    seconds, step = _length("seconds", seconds), _length("step", seconds if step is None else step)
    settings = reader_settings(reader_options, "windows").on("cpu")
    check_opening(settings.opening)
    listed = as_sequence(sources, None, replace(settings.opening, container=None))
    covers: list[_Cover] = []
    with ThreadPoolExecutor(_SOURCES_AT_ONCE, "mediaio-windows") as threads:
        for first in range(0, len(listed), _SOURCES_IN_A_ROUND):
            items = [listed[index] for index in range(first, min(first + _SOURCES_IN_A_ROUND, len(listed)))]
            if any(isinstance(item, Group) for item in items):
                raise ArgumentTypeError("windows takes sources and Segments; make Groups of the windows of their parts")
            for cover, error in threads.map(partial(_cover, settings, seconds, step), map(as_segment, items)):
                covers.append(cover)
                if error is not None:
                    warn(f"windows could not cover a source, and leaves it whole: {error}")
    return Windows(covers, seconds, step)


def _length(name: str, value: object) -> float:
    if (seconds := optional_seconds(name, value)) is None or not 0 < seconds < math.inf:
        raise ArgumentError(f"{name} must be a positive, finite number of seconds, not {value!r}")
    return seconds


def _spans(origin: float, numbers: Any, seconds: float, step: float) -> tuple[Floats, Floats]:
    """Rounded, so that one window stops exactly where the next starts."""
    starts = origin + numbers * step
    return np.where(numbers, np.round(starts, 9), origin), np.round(starts + seconds, 9)


def _cover(settings: VideoSettings, seconds: float, step: float, segment: Segment) -> tuple[_Cover, str | None]:
    try:
        with contextlib.closing(open_source(segment.source, settings.opening)) as source, translated(source.name):
            if not source.seekable:
                raise NotSeekableError(f"{source.name} can't seek, and windows need that. {SEEK_REMEDY}")
            try:
                video = OpenVideo.open(source, settings.decoding, scan=settings.scan)
            except NoSuchStreamError:
                return _of_sound(source, segment, seconds, step, settings.stream), None
            with contextlib.closing(video.packets):
                if video.stretches is None:
                    return _of_frames(video.timeline, segment, seconds, step), None
                (ends := Excerpt(video.stretches)).include_ends(segment.start, segment.stop, 1)
                return _of_frames(ends.timeline, segment, seconds, step, only_ends=True), None
    except NotSeekableError:
        raise  # It has been used up.
    except MediaError as error:
        return _Cover(segment, 0, 0, None), str(error)


def _count(origin: float, last: float, seconds: float, step: float) -> int:
    """How many windows it takes for one to reach past the time `last`."""
    check_count(count := max((last + TOLERANCE - origin - seconds) / step, -1) + 2)
    return int(count)


def _of_frames(timeline: Timeline, segment: Segment, seconds: float, step: float, *, only_ends: bool = False) -> _Cover:
    (low, high), frames = bounds(segment.start, segment.stop), timeline.between(segment.start, segment.stop)
    if not frames:
        return _Cover(segment, 0, 0, None)
    origin, last = max(low, 0.0), float(timeline.timestamps[frames[-1]])
    end = min(high, timeline.end if timeline.between(timeline.end, None).start == len(timeline) else math.inf)
    # One more, as the last frame may count as on the edge of the window that seems to hold it.
    starts, stops = _spans(origin, np.arange(_count(origin, last, seconds, step) + 1), seconds, step)
    firsts, ends = first_frames(timeline, [starts, np.minimum(stops, end)])
    numbers = (firsts < ends)[: ends.searchsorted(frames.stop) + 1].nonzero()[0]
    gapless = len(numbers) and (only_ends or numbers[-1] - numbers[0] + 1 == len(numbers))
    return _Cover(segment, origin, end, range(numbers[0], numbers[-1] + 1) if gapless else numbers)


def _of_sound(source: Source, segment: Segment, seconds: float, step: float, stream: int | None) -> _Cover:
    with AudioReader._over(source, AudioSettings(stream)) as audio:
        begins, ends, rate = *audio._extent(), audio.sample_rate
    low, high = bounds(segment.start, segment.stop)
    origin, end = max(low, 0.0), min(high, ends)
    if (last := end - 1 / rate) + TOLERANCE < max(origin, begins):
        return _Cover(segment, 0, 0, None)
    count = min(_count(origin, last, seconds, step), int((last + TOLERANCE - origin) / step) + 1)
    return _Cover(segment, origin, end, range(_count(origin, begins, seconds, step) - 1, count))
