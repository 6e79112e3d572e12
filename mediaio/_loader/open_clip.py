"""One clip: its source opened, its frames chosen, and then decoded by whichever decoder it is given."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mediaio._arguments import generator
from mediaio._arrays.device import Array, Fence, parse_device
from mediaio._convert.transform_recipe import check_values
from mediaio._decode.decode_job import DecodeJob
from mediaio._decode.frame_targets import States
from mediaio._decode.open_video import OpenVideo
from mediaio._errors import ArgumentTypeError, HardwareError
from mediaio._filters.per_frame_filter import check_per_frame
from mediaio._filters.running_graph import check_simple
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.named_sources import find_demuxer
from mediaio._io.source import Source
from mediaio._io.source_opening import open_source
from mediaio._loader.clip_routing import ClipRouter, Work
from mediaio._read.audio_settings import AudioSettings
from mediaio._read.frame_requests import frame_numbers
from mediaio._read.frames import Frames
from mediaio._read.random_access import FrameRequest, RandomAccess
from mediaio._read.read_clip import audio_during, open_soundtrack
from mediaio._read.video_reader import VideoReader
from mediaio._read.video_settings import VideoSettings
from mediaio.samplers import Sampler, _Clips
from mediaio_ext.core.errors import StaleIndex
from mediaio_ext.decode.decoder_cache import Owner
from mediaio_ext.demux.mp4_track import Mp4Track


def reader_settings(options: Mapping[str, Any]) -> VideoSettings:
    """`VideoReader`'s arguments, with its defaults."""
    defaults = VideoReader.__init__.__kwdefaults__ or {}
    if unknown := options.keys() - defaults:
        raise ArgumentTypeError(f"neither ClipLoader nor VideoReader has the argument {min(unknown)!r}")
    return VideoSettings.of(**defaults | dict(options))


@dataclass(frozen=True)
class Reading:
    """The sampler and the settings that every source is read with."""

    sampler: Sampler
    video: VideoSettings
    audio: AudioSettings | None
    audio_samples: int | None

    def check(self) -> None:
        """Beforehand, so that a mistake in the arguments is not blamed on every source."""
        video = self.video
        open_source(b"", replace(video.opening, container=None)).close()
        check_values(video.transforms, video.output)
        if video.container is not None:
            find_demuxer(video.container)
        if video.decoding.demands_hardware and not parse_device(video.device)[0]:
            raise HardwareError(f"decoder={video.decoder!r} needs device='cuda'; decoder='auto' works on any device")
        if video.filter is not None:
            check_per_frame(video.filter, "ClipLoader")
        if self.audio is not None and self.audio.filter is not None:
            check_simple(self.audio.filter, "audio", "ClipLoader")

    def open(self, source: object) -> Source:
        return open_source(source, self.video.opening)


@dataclass(frozen=True)
class Sound:
    """A clip's audio. `data` is None if its source has none, and `length` is what its place should hold."""

    data: NDArray[Any] | None
    length: int
    filled: NDArray[np.int64]


class OpenClip:
    """Its methods are called in the order in which they stand."""

    def __init__(self, source: Source, tables: Mp4Track | None, reading: Reading, owner: Owner) -> None:
        """`owner` is the whole loader's, so that a decoder stays warm from one file to the next."""
        self._reading = reading
        self.jobs: list[DecodeJob] = []
        self.decoder = "software"
        self.fence: Fence | None = None
        """What its jobs must wait for before they are queued."""
        with translated(source.name):
            self._video = OpenVideo.open(source, reading.video.decoding, tables=tables)
            self._access = RandomAccess(self._video, reading.video)
        self._video.factory.owner = owner

    def choose(self, seed: int) -> None:
        """Pick the frames, and draw the transforms."""
        video, rng = self._video, generator(seed)
        timeline = video.timeline
        self._numbers = frame_numbers(
            self._reading.sampler.indices(timeline, rng), timeline.timestamps.size, video.name
        )
        self._requests = self._access.requests(self._numbers, rng)
        conversion = self._requests[0].conversion
        self.shape: tuple[int, ...] = conversion.array_shape(self._numbers.shape)
        self.dtype, self.size = conversion.dtype, self._numbers.size * conversion.frame_bytes

    def make_jobs(self, out: Array, router: ClipRouter, among: int) -> None:
        self._out, address = out, self._video.device.address(out)
        self._works: list[Work | None] = []
        for request in self._requests if self._numbers.size else ():
            job, work = router.job(self._video.frames, request.frames, request.conversion, among)
            job.supply([(out, request.offsets + address)], None)
            address += self.size // len(self._requests)
            self.jobs.append(job)
            self._works.append(work)

    def conclude(self, router: ClipRouter) -> bool:
        """Take its finished jobs out of the queue. Returns whether they have left nothing to mend or to copy."""
        self._whole = True
        for job, request, work in zip(self.jobs, self._requests, self._works, strict=False):
            job.cancel(wait=False)
            self._whole &= not (job.errors or job.met_damage or request.positions is not None)
            if work is not None and not job.errors:
                router.measure(job, work)
            if job.side == 1 and self._video.factory.obstacle is None:
                self.decoder = "nvdec"
        return self._whole

    def frames(self) -> Frames:
        """Their times and marks. The frames themselves are in `out` on return."""
        states = np.zeros(self._numbers.shape, np.uint8)
        if not self._whole:
            self.cancel(wait=True)
            rows = states.reshape(len(self.jobs), -1)
            parts = self._out.reshape(*rows.shape, *self._requests[0].conversion.shape)
            for i, (job, request) in enumerate(zip(self.jobs, self._requests, strict=True)):
                rows[i] = self._access.complete(request, parts[i], self._states(job, request, parts[i]))
        return self._access.describe(None, self._numbers, states)

    def _states(self, job: DecodeJob, request: FrameRequest, out: Array) -> States:
        try:
            job.check(len(request.frames))
        except StaleIndex:
            self._access.track.rescan(job.index)
            return self._access.decode(request, out)
        return job.states

    def sound(self, frames: Frames, settings: AudioSettings) -> Sound:
        assert settings.sample_rate is not None
        ends = (frames.pts + frames.duration).max(-1, initial=0)
        spans = np.rint((ends - frames.pts.min(-1, initial=math.inf)).clip(0) * settings.sample_rate).astype(np.int64)
        length = self._reading.audio_samples or self._nominal_samples(settings.sample_rate) or int(spans.max(initial=0))
        audio = open_soundtrack(self._video, settings, self._reading.video.on_error)
        if audio is None:
            return Sound(None, length, np.zeros_like(spans))
        with audio:
            return Sound(audio_during(audio, frames, length).data, length, np.minimum(spans, length))

    def _nominal_samples(self, rate: int) -> int | None:
        """A clip's length at a steady frame rate. Unlike its real one, that does not vary with rounded timestamps."""
        sampler = self._reading.sampler
        if not isinstance(sampler, _Clips):
            return None
        if sampler.fps is not None:
            return round(sampler.num_frames * sampler.stride * rate / sampler.fps)
        fps = self._video.info.fps
        return round(((sampler.num_frames - 1) * sampler.stride + 1) * rate / fps) if fps else None

    def cancel(self, *, wait: bool) -> None:
        for job in self.jobs:
            job.cancel(wait=wait)

    def close(self) -> None:
        self.cancel(wait=True)
        self._video.packets.close()
