"""`torchvision.io`'s video functions, as of 0.25. They read the first stream of each type, by its own times."""

from __future__ import annotations

import contextlib
import math
import sys
import warnings
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any

import torch
from torch import Tensor

import mediaio
from mediaio._demux.packet_reader import PacketReader
from mediaio._errors import ArgumentError, FormatError, SourceError, warn
from mediaio._io.ffmpeg_errors import translated
from mediaio._types import Floats
from mediaio.integrations._streams import ContainerClock, channels_first, open_seekable, packets_of, sort_options

__all__ = ["install", "read_video", "read_video_timestamps", "write_video"]

_LAYOUTS = {"THWC": "NHWC", "TCHW": "NCHW"}


def install() -> None:
    """Put the functions into `torchvision.io` and its module `video`, for libraries that still call them there."""
    import torchvision.io

    video = torchvision.io.video = sys.modules.setdefault("torchvision.io.video", sys.modules[__name__])
    for function in (read_video, read_video_timestamps, write_video):
        for module in (torchvision.io, video):
            setattr(module, function.__name__, function)


@contextlib.contextmanager
def _passing_over_unreadable_files(stack: contextlib.ExitStack) -> Iterator[None]:
    """Data sets that were written for torchvision tell such a file by its empty result."""
    try:
        with stack:
            yield
    except (SourceError, FormatError) as error:
        warnings.warn(str(error), RuntimeWarning, stacklevel=4)


def _first_streams(filename: Any, stack: contextlib.ExitStack) -> tuple[Any, dict[str, int]]:
    """The open source, and the number of its first stream of each type. Cover art does not count."""
    source = stack.enter_context(contextlib.closing(open_seekable(filename)))
    with translated(source.name):
        headers = PacketReader(source, probe=False).headers
    return source, {header.media_type: header.index for header in reversed(headers) if not header.attached_picture}


def _check_unit(pts_unit: str) -> None:
    if pts_unit not in ("pts", "sec"):
        raise ArgumentError(f"pts_unit must be 'pts' or 'sec', not {pts_unit!r}")


def read_video(
    filename: Any,
    start_pts: float | Fraction = 0,
    end_pts: float | Fraction | None = None,
    pts_unit: str = "pts",
    output_format: str = "THWC",
) -> tuple[Tensor, Tensor, dict[str, Any]]:
    """uint8 frames, float32 audio of shape (channels, samples), and a dict of `video_fps` and `audio_fps`.

    The frames go from the one on screen at `start_pts` to the last that appears at or before `end_pts`. Those are in
    "sec", or in "pts": ticks of the video's time base. A file that can't be opened warns, and gives empty results.
    """
    _check_unit(pts_unit)
    if (layout := _LAYOUTS.get(output_format.upper())) is None:
        raise ArgumentError(f"output_format must be 'THWC' or 'TCHW', not {output_format!r}")
    end = math.inf if end_pts is None else end_pts
    if not start_pts <= end:
        raise ArgumentError(f"start_pts={start_pts} is not at or before end_pts={end_pts}")
    frames = torch.empty((0, 1, 1, 3) if layout == "NHWC" else (0, 3, 1, 1), dtype=torch.uint8)
    samples, info = torch.empty((1, 0), dtype=torch.float32), dict[str, Any]()
    unit = Fraction(1) if pts_unit == "sec" else None
    with _passing_over_unreadable_files(stack := contextlib.ExitStack()):
        source, first = _first_streams(filename, stack)
        if "video" in first:
            options: dict[str, Any] = {"layout": layout, "on_error": "repeat", "tone_map": False}
            video = stack.enter_context(mediaio.VideoReader(source, stream=first["video"], **options))
            clock, info["video_fps"] = ContainerClock.of(video), _stated_fps(video)
            unit = unit or clock.time_base
            if numbers := _frames_within(clock.ticks(video.timestamps), start_pts, end, unit / clock.time_base):
                frames = torch.from_dlpack(video.frames(numbers))
        if "audio" in first:
            audio = stack.enter_context(mediaio.AudioReader(source, stream=first["audio"], on_error="silence"))
            clock, info["audio_fps"] = ContainerClock.of(audio), audio.sample_rate
            span = (float(bound * (unit or clock.time_base)) - clock.zero for bound in (start_pts, end))
            if len(heard := audio.samples_between(*span)):
                samples = torch.from_numpy(channels_first(heard))
    return frames, samples, info


def _stated_fps(video: mediaio.VideoReader) -> float | None:
    rate = packets_of(video).header.frame_rate
    return float(rate) if rate else video.info.fps


def _frames_within(ticks: Floats, start: float | Fraction, end: float | Fraction, scale: Fraction) -> range:
    """torchvision widens the span to whole ticks, and takes the frame before it only if it starts after 0."""
    low, high = math.floor(start * scale), math.inf if end == math.inf else math.ceil(end * scale)
    first = int(ticks.searchsorted(low, "right") - 1 if low > 0 else ticks.searchsorted(low))
    return range(max(first, 0), ticks.searchsorted(high, "right"))


def read_video_timestamps(filename: Any, pts_unit: str = "pts") -> tuple[list[Any], float | None]:
    """Each frame's time, as an int of "pts" or a Fraction of "sec", and the frame rate. Nothing is decoded.

    A file that can't be opened warns, and gives `([], None)`.
    """
    _check_unit(pts_unit)
    with _passing_over_unreadable_files(stack := contextlib.ExitStack()):
        source, first = _first_streams(filename, stack)
        if "video" in first:
            video = stack.enter_context(mediaio.VideoReader(source, stream=first["video"]))
            clock = ContainerClock.of(video)
            unit = clock.time_base if pts_unit == "sec" else 1
            return [math.ceil(tick) * unit for tick in clock.ticks(video.timestamps)], _stated_fps(video)
    return [], None


def write_video(
    filename: Any,
    video_array: Any,
    fps: float,
    video_codec: str = "libx264",
    options: Mapping[str, Any] | None = None,
    audio_array: Any = None,
    audio_fps: float | None = None,
    audio_codec: str | None = None,
    audio_options: Mapping[str, Any] | None = None,
) -> None:
    """Write RGB of shape (frames, height, width, 3), from 0 to 255 in any dtype, and audio of (channels, samples)."""
    (options, unused), (audio_options, unheard) = sort_options(options), sort_options(audio_options)
    if unused or unheard:
        warn(f"no encoder has the option {next(iter(unused | unheard))!r}, so it has no effect")
    sound: dict[str, Any] = {}
    if audio_array is not None:
        audio = torch.as_tensor(audio_array).detach().t()
        sound = {"audio": audio, "sample_rate": audio_fps, "audio_codec": audio_codec, "audio_options": audio_options}
    frames = torch.as_tensor(video_array, dtype=torch.uint8)
    stored = "yuv420p" if video_codec in ("libx264", "h264") else None  # even if lossless, for the players' sake
    mediaio.write_video(filename, frames, fps, codec=video_codec, pixel_format=stored, options=options, **sound)
