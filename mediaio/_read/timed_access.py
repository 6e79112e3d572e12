"""Frames by time from a source that can seek but is not scanned. Each request indexes the GOPs that it needs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mediaio._arrays.device import Array
from mediaio._convert import Conversion
from mediaio._decode.frame_targets import States
from mediaio._decode.open_video import OpenVideo
from mediaio._demux.stream_packets import StreamPackets
from mediaio._errors import DecodeError, warn
from mediaio._index.excerpt import Excerpt
from mediaio._io.ffmpeg_errors import translated
from mediaio._read import timed_sampling
from mediaio._read.conversions import Conversions
from mediaio._read.frame_requests import frame_numbers
from mediaio._read.frames import Frames
from mediaio._read.one_pass import OnePass
from mediaio._read.random_access import RandomAccess
from mediaio._read.video_settings import VideoSettings
from mediaio._types import Floats, Ints
from mediaio.samplers import Sampler


def without_numbers(frames: Frames) -> Frames:
    return replace(frames, indices=np.full_like(frames.indices, -1))


class ExcerptAccess(RandomAccess):
    """An excerpt's frames. Their numbers mean nothing to the caller."""

    def describe(self, data: Array, numbers: Ints, states: States) -> Frames:
        return without_numbers(super().describe(data, numbers, states))

    def _mend(
        self, frame: Callable[[int], Array], frames: Ints, slots: Ints, states: States, conversion: Conversion
    ) -> None:
        try:
            super()._mend(frame, frames, slots, states, conversion)
        except DecodeError as error:
            if error.index is None:
                raise
            which = f"the frame at {self.track.index.timestamps[error.index]:g} s"
            raise DecodeError(str(error).replace(f"frame {error.index} ", f"{which} ")) from None


class TimedAccess:
    def __init__(self, video: OpenVideo, settings: VideoSettings) -> None:
        assert video.stretches is not None
        self.video, self._stretches, self._settings = video, video.stretches, settings
        self._warned = False
        self.conversions = Conversions(video, settings, float)
        """For their shapes. A filter needs its frames' times, so each request has its own."""

    def at(self, times: Floats) -> RandomAccess:
        timed_sampling.include_times(excerpt := Excerpt(self._stretches), times)
        return self._to(excerpt)

    def between(self, start: float | None, stop: float | None, fps: float | None) -> RandomAccess:
        excerpt = Excerpt(self._stretches)
        if fps is None:
            excerpt.include_span(start, stop)
        else:
            excerpt.include_ends(start, stop)
            excerpt.include(np.add(*excerpt.timeline._grid(start, stop, fps)))
        return self._to(excerpt)

    def _to(self, excerpt: Excerpt) -> RandomAccess:
        if excerpt.track.index.truncated and not self._warned:
            self._warned = True
            warn(f"{self.video.name} is truncated; the whole frames before the cut can be read")
        return ExcerptAccess(self.video.over(excerpt.track), self._settings)

    def choose(
        self, sampler: Sampler, start: float | None, stop: float | None, rng: np.random.Generator
    ) -> tuple[RandomAccess, Ints]:
        """The frames that a sampler picks, and what their numbers hold for."""
        numbers = timed_sampling.choose(sampler, excerpt := Excerpt(self._stretches), start, stop, rng)
        access = self._to(excerpt)
        return access, frame_numbers(numbers, len(access), self.video.name)

    def one_pass(self) -> OnePass:
        """From the start, with a reader of its own."""
        video = self.video
        with translated(video.name):
            packets = StreamPackets.open(video.packets.source, "video", video.stream)
            return OnePass(OpenVideo(packets, self._settings.decoding), self._settings)
