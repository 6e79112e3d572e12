"""How a ClipLoader or `read_many` reads video."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mediaio._arrays.cuda_device import get_device
from mediaio._arrays.device import parse_device
from mediaio._convert.transform_recipe import check_values
from mediaio._decode.backends.jpeg_engines import nvjpeg_setups
from mediaio._decode.decoder_factory import hardware_for
from mediaio._errors import ArgumentTypeError, HardwareError
from mediaio._filters.per_frame_filter import check_per_frame
from mediaio._filters.running_graph import check_simple
from mediaio._loader.visit import check_opening
from mediaio._read.audio_settings import AudioSettings
from mediaio._read.frames import Frames
from mediaio._read.video_reader import VideoReader
from mediaio._read.video_settings import VideoSettings
from mediaio.samplers import Sampler


def reader_settings(
    options: Mapping[str, Any], caller: str, kind: type[VideoSettings] = VideoSettings
) -> VideoSettings:
    """`VideoReader`'s arguments, with its defaults."""
    defaults = VideoReader.__init__.__kwdefaults__ or {}
    if unknown := options.keys() - defaults:
        raise ArgumentTypeError(f"neither {caller} nor VideoReader has the argument {min(unknown)!r}")
    return kind.of(**defaults | dict(options))


@dataclass(frozen=True)
class VideoReading:
    """The sampler and the settings that every source is read with."""

    sampler: Sampler | None
    video: VideoSettings
    audio: AudioSettings | None = None
    audio_samples: int | None = None
    fn: Callable[[Frames, np.random.Generator], Any] | None = None
    stacks: bool = True
    """Whether a batch's clips become one array."""

    def check(self, caller: str) -> None:
        """Beforehand, so that a mistake in the arguments is not blamed on every source."""
        video = self.video
        check_opening(video.opening)
        check_values(video.transforms, video.output)
        if video.decoding.demands_hardware and not parse_device(video.device)[0]:
            raise HardwareError(f"decoder={video.decoder!r} needs device='cuda'; decoder='auto' works on any device")
        if video.decoder == "nvjpeg":
            nvjpeg_setups(get_device(video.device))
        if video.decoding.names_hwaccel:
            hardware_for(video.decoding, get_device(video.device))
        if video.filter is not None:
            check_per_frame(video.filter, caller)
        if self.audio is not None and self.audio.filter is not None:
            check_simple(self.audio.filter, "audio", caller)
