"""find_shots."""

from __future__ import annotations

import bisect
import dataclasses
import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any, Unpack

import numpy as np

from mediaio import samplers
from mediaio import transforms as T
from mediaio._analyse.transitions import THRESHOLD, Boundary, TransitionFinder
from mediaio._arguments import optional_seconds
from mediaio._arrays.foreign_arrays import on_host
from mediaio._edit.progress import Progress, ProgressMeter, check_progress, reporter
from mediaio._errors import ArgumentError
from mediaio._io.source_opening import SourceLike
from mediaio._read.pickling import Stored
from mediaio._read.reader_keywords import ShotKeywords
from mediaio._read.segments import Segment, as_segment
from mediaio._read.video_reader import VideoReader
from mediaio._read.video_settings import VideoSettings
from mediaio._types import Floats
from mediaio_ext.convert.block_matching import THUMBNAIL, halved

# Read-ahead begins with the second chunk.
_CHUNK = 32
# Containers round times to this many seconds.
_ROUNDING = 1e-3
# Antialiasing would convert every row of a frame, which takes a third as long as decoding it. See `halved`.
_RESIZE = T.Resize((2 * THUMBNAIL[0], 2 * THUMBNAIL[1]), antialias=False)


class _RoughReader(VideoReader):
    """Deblocking is a fifth of a decoder's work, and does not show in a thumbnail."""

    def _open(self, source: object, settings: VideoSettings, stored: Stored | None = None) -> None:
        vars(settings)["decoding"] = dataclasses.replace(settings.decoding, rough=True)
        super()._open(source, settings, stored)


def find_shots(
    source: SourceLike | Segment,
    *,
    threshold: float | None = None,
    min_seconds: float = 0.5,
    device: str = "cpu",
    progress: bool | Callable[[Progress], object] = False,
    **reader_options: Unpack[ShotKeywords],
) -> list[Segment]:
    """A video's shots, in order and without gaps. They part at cuts, and in the middle of fades and dissolves.

    Args:
        source: What `VideoReader` takes, or a Segment, whose `extra`, `sampler` and `transforms` the shots keep.
        threshold: How many times the change between its neighbours a cut's must be; by default, 1.8. Lower finds more.
        min_seconds: No shot is shorter, unless the video is. Of boundaries that are closer, the clearest is kept.
        device: Where to decode: "cpu", "cuda" or "cuda:N".
        progress: True draws a bar. A callable is given a `Progress` a few times a second.
        reader_options: `VideoReader`'s for opening and decoding, such as `stream`, `threads` and `on_error`.
    """
    least, shortest = optional_seconds("threshold", threshold), optional_seconds("min_seconds", min_seconds) or 0.0
    if least is not None and not least > 0:
        raise ArgumentError(f"threshold must be more than 0, or None for {THRESHOLD}, not {threshold!r}")
    if not shortest >= 0:
        raise ArgumentError(f"min_seconds must be 0 or more, not {min_seconds!r}")
    if fixed := sorted(reader_options.keys() & {"transforms", "format", "dtype", "layout"}):
        raise ArgumentError(f"find_shots chooses its own frames' size and format, so it takes no {fixed[0]}=")
    check_progress(progress)
    piece, finder = as_segment(source), TransitionFinder(least or THRESHOLD)
    options: dict[str, Any] = {"tone_map": False, **reader_options, "device": device, "transforms": [_RESIZE]}
    with _RoughReader(piece.source, **options) as video, reporter(progress, video._name) as report:
        sampler, duration = None, video.info.duration if report else None
        if (piece.start, piece.stop) != (None, None):
            timeline = video._timeline("a Segment's span")
            if not (span := timeline.between(piece.start, piece.stop)):
                return []
            sampler = samplers.Indices(np.arange(span.start, span.stop))
            duration = timeline.window(span).end - float(timeline.timestamps[span.start])
        meter, start, end = report and ProgressMeter(report, duration), math.inf, 0.0
        for chunk in video.chunks(_CHUNK, sampler):
            finder.add(halved(on_host(chunk.data)), chunk.pts)
            start, end = min(start, float(chunk.pts[0])), float(chunk.pts[-1] + chunk.duration[-1])
            if meter:
                meter.update(end - start, finder.count)
        times, boundaries = finder.finish()
        if meter:
            meter.update(end - start, finder.count, final=True)
    edges = _spaced(boundaries, times, end if piece.stop is None else max(min(end, piece.stop), start), shortest)
    return [dataclasses.replace(piece, start=start, stop=stop) for start, stop in pairwise(edges)]


def _spaced(boundaries: list[Boundary], times: Floats, end: float, shortest: float) -> list[float]:
    """The start, the times of the clearest boundaries that leave no shot too short, and the end."""
    edges = [float(times[0]), end]
    for boundary in sorted(boundaries, key=lambda each: -each.score):
        time = float(times[boundary.frame])
        place = bisect.bisect(edges, time, hi=len(edges) - 1)
        room = min(time - edges[place - 1], edges[place] - time)
        if room > 0 and room >= shortest - _ROUNDING:
            edges.insert(place, time)
    return edges
