"""One clip: its source opened, its frames chosen, and then decoded by whichever decoder it is given."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mediaio._arguments import generator
from mediaio._arrays.device import Array, parse_device
from mediaio._convert.transform_recipe import check_values
from mediaio._decode.backends.nvdec_backend import kind_of
from mediaio._decode.open_video import OpenVideo
from mediaio._errors import ArgumentTypeError, HardwareError
from mediaio._filters.per_frame_filter import check_per_frame
from mediaio._filters.running_graph import check_simple
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.named_sources import find_demuxer
from mediaio._io.source import Source
from mediaio._io.source_opening import open_source
from mediaio._loader.clip_routing import Work
from mediaio._read.audio_settings import AudioSettings
from mediaio._read.frame_requests import frame_numbers
from mediaio._read.frames import Frames
from mediaio._read.random_access import RandomAccess
from mediaio._read.read_clip import audio_during, open_soundtrack
from mediaio._read.video_reader import VideoReader
from mediaio._read.video_settings import VideoSettings
from mediaio._sets import distinct
from mediaio.samplers import Sampler, _Clips

INTERCHANGEABLE = frozenset({
    ("h264", "4:2:0", 8), ("vp8", "4:2:0", 8), ("vp9", "4:2:0", 8), ("vp9", "4:2:0", 10),
    ("hevc", "4:2:0", 8), ("hevc", "4:2:0", 10), ("hevc", "4:2:0", 12), ("hevc", "4:4:4", 8),
})  # fmt: skip
"""What the GPU's tests show NVDEC and FFmpeg to decode to the same samples in every plane."""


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
    def __init__(self, source: Source, reading: Reading) -> None:
        self._reading = reading
        with translated(source.name):
            self._video = OpenVideo.open(source, reading.video.decoding)
            self._access = RandomAccess(self._video, reading.video)

    def choose(self, seed: int) -> None:
        """Pick the frames, and find what they cost and who may decode them."""
        video = self._video
        self._rng, timeline = generator(seed), video.timeline
        self._numbers = frame_numbers(self._reading.sampler.indices(timeline, self._rng), len(timeline), video.name)
        self.shape: tuple[int, ...] = (*self._numbers.shape, *self._access.conversions.shape)
        self.dtype = self._access.conversions.dtype
        self._survey()

    def _survey(self) -> None:
        index, factory, codec = self._video.index(), self._video.factory, self._video.factory.codec.name
        runs = self._video.frames.track.table(index).plan(distinct(self._numbers))
        sections = [index.sections[number] for number in runs.sections]
        kinds = [kind_of(codec, section.format) for section in sections]
        self.may_use_engines = any(factory.backend(section).hardware for section in sections)
        mixed = self._reading.video.decoder == "auto" and INTERCHANGEABLE.issuperset(kinds)
        self.may_use_cores = mixed or not self.may_use_engines
        self.work: Work | None = None
        if runs:
            picture = sections[0].format
            self.work = Work(kinds[0], picture.height * picture.width, runs.packets, runs.size)

    def decode(self, out: Array, *, hardware: bool, threads: int) -> tuple[Frames, str]:
        """The frames, which are in `out`, and what decoded them."""
        video = self._video
        if self.may_use_engines and not hardware:
            video.factory.obstacle = "the loader gave this clip to a core"
        video.frames._threads = min(threads, video.frames._threads or threads)
        frames = self._access.read(self._numbers, out, self._rng)
        return replace(frames, data=None), "nvdec" if hardware and video.factory.obstacle is None else "software"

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

    def close(self) -> None:
        self._video.close()
        self._video.reader.close()
