"""`read_many` for a caller that brings one batch at a time, and so can't use a loader."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mediaio._loader.read_many import read_listed
from mediaio._loader.source_pool import KEEP_OPEN, SourcePool, key_of
from mediaio._loader.video_reading import reader_settings
from mediaio._read.frames import Frames
from mediaio._read.segments import Segment
from mediaio.samplers import All


class RepeatedReads:
    """Keeps sources open from one call to the next. Threads may share it, but processes may not."""

    def __init__(self, **reader_options: Any) -> None:
        self._settings = reader_settings(reader_options, "read_many")
        self._idle: list[SourcePool] = []  # A pool serves one call at a time.

    def read(self, segments: Sequence[Segment]) -> list[Frames]:
        try:
            pool = self._idle.pop()
        except IndexError:
            pool = SourcePool(KEEP_OPEN)
        for key in {key_of(segment.source) for segment in segments}:
            pool.drop_if_changed(key)
        clips = read_listed(segments, All(), self._settings, "read_many", pool)
        self._idle.append(pool)  # Not after an error, when the planner may still be closing its sources.
        return clips
