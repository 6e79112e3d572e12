"""Turns the times of many clips into frames at once. NumPy takes as long for one time as for hundreds."""

from __future__ import annotations

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from mediaio._errors import OutOfRangeError
from mediaio._index.timeline import Timeline, bounds
from mediaio._loader.place import WantedClip
from mediaio._read.frame_requests import frames_on_screen
from mediaio._types import Floats, Ints
from mediaio.samplers import At, Sampler


def first_frames(timeline: Timeline, times: ArrayLike) -> Ints:
    """Where `Timeline.between` would start or stop, for each of these times."""
    return timeline.timestamps.searchsorted(timeline.snap(times))


def spans_of(timeline: Timeline, clips: Sequence[WantedClip]) -> dict[WantedClip, range]:
    """`Timeline.between` for each clip that has a span."""
    if not (cut := [clip for clip in clips if clip.start is not None or clip.stop is not None]):
        return {}
    edges = first_frames(timeline, [bounds(clip.start, clip.stop) for clip in cut]).tolist()
    return {clip: range(first, max(first, stop)) for clip, (first, stop) in zip(cut, edges, strict=True)}


def frames_at(timeline: Timeline, clips: Sequence[WantedClip], default: Sampler | None) -> dict[WantedClip, Ints]:
    """The frames of the clips that have an `At` and no span. If one's are out of range, it is left to raise that."""
    alike: dict[tuple[bool, float | None], dict[WantedClip, Floats]] = defaultdict(dict)
    for clip in clips:
        if type(at := clip.sampler or default) is At and clip.start is None and clip.stop is None:
            alike[at.nearest, at.tolerance][clip] = np.array(at.seconds, np.float64)
    found = {}
    for lookup, times in alike.items():
        with contextlib.suppress(OutOfRangeError):
            frames = frames_on_screen(np.concatenate([*times.values()], axis=None), timeline, "At", *lookup)
            ends = itertools.accumulate(own.size for own in times.values())
            for (clip, own), end in zip(times.items(), ends, strict=True):
                found[clip] = frames[end - own.size : end].reshape(own.shape)
    return found
