"""TorchCodec's VideoDecoder."""

from __future__ import annotations

import dataclasses
import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from mediaio._convert.transform_chain import Chain, ToDtype
from mediaio._errors import ArgumentError, ArgumentTypeError, OutOfRangeError
from mediaio._index.timeline import Timeline, check_count
from mediaio._read.frame_requests import times_of
from mediaio._read.video_reader import VideoReader
from mediaio._types import Floats
from mediaio.integrations._errors import with_runtime_errors
from mediaio.integrations._streams import ContainerClock, open_best, packets_of
from mediaio.integrations.torchcodec._metadata import VideoStreamMetadata, video_metadata
from mediaio.integrations.torchcodec._results import Frame, FrameBatch
from mediaio.integrations.torchcodec.transforms import _chain_for


@dataclass
class CpuFallbackStatus:
    """True if a GPU was asked for, and the CPU decodes. As text, it says why."""

    status_known: bool = False
    _reason: str | None = None

    def __bool__(self) -> bool:
        return self._reason is not None

    def __str__(self) -> str:
        return f"Falling back to the CPU: {self._reason}" if self else "No fallback required"


class _LiteralTimeline(Timeline):
    """TorchCodec allows for no rounding: a time that is a hair before a frame's is the previous frame's."""

    def _allowance(self, seconds: ArrayLike) -> Floats:
        return np.zeros(np.shape(seconds))


@with_runtime_errors
class VideoDecoder:
    """A `mediaio.VideoReader` with TorchCodec's interface. Times are the container's own.

    Args:
        source: Any of mediaio's sources, or a tensor of bytes.
        stream_index: The container's number of the stream. By default, FFmpeg's best.
        num_ffmpeg_threads: The most threads that decode. 0 shares the cores that the process may use.
        device: By default, torch's default device.
        seek_mode: Seeking is exact either way.
        transforms: `Resize`, `CenterCrop` and `RandomCrop`, from `transforms` or from torchvision.
        output_dtype: `torch.uint8`, `torch.float32` (0 to 1), or "auto": float32 for more than 8 bits.
        custom_frame_mappings: Accepted and not read, as the index has the same facts.
    """

    metadata: VideoStreamMetadata
    stream_index: int
    _reader: VideoReader
    _device: torch.device
    _chain: Chain | None

    def __init__(
        self,
        source: Any,
        *,
        stream_index: int | None = None,
        dimension_order: Literal["NCHW", "NHWC"] = "NCHW",
        num_ffmpeg_threads: int = 1,
        device: str | torch.device | None = None,
        seek_mode: Literal["exact", "approximate"] = "exact",
        transforms: Sequence[Any] | None = None,
        output_dtype: torch.dtype | Literal["auto"] = torch.uint8,
        custom_frame_mappings: Any = None,
    ) -> None:
        _check_choice("seek_mode", seek_mode, "exact", "approximate")
        _check_choice("dimension_order", dimension_order, "NCHW", "NHWC")
        _check_choice("output_dtype", output_dtype, torch.uint8, torch.float32, "auto")
        if custom_frame_mappings is not None and seek_mode == "approximate":
            raise ArgumentError("custom_frame_mappings can't be given with seek_mode='approximate'")
        if not isinstance(num_ffmpeg_threads, numbers.Integral):
            raise ArgumentTypeError(f"num_ffmpeg_threads must be a whole number, not {num_ffmpeg_threads!r}")
        self._device = torch.device(torch.get_default_device() if device is None else device)
        self._reader = reader = open_best(
            VideoReader, source, stream_index, layout=dimension_order, tone_map=False,
            device="cpu" if self._device.type == "cpu" else str(self._device),
            threads=num_ffmpeg_threads if num_ffmpeg_threads > 0 else None,
        )  # fmt: skip
        self._set_times()
        self.metadata = video_metadata(reader, self._timeline, with_content=seek_mode == "exact")
        self.stream_index = self.metadata.stream_index
        # A random crop, and "auto", depend on the stream. So each request brings them, and not the reader's arguments.
        chain = _chain_for(transforms, reader)
        if output_dtype == torch.float32 or (output_dtype == "auto" and (reader.info.bit_depth or 8) > 8):
            chain.append(ToDtype("float32"))
        self._chain = tuple(chain) or None

    def _set_times(self) -> None:
        own, clock = self._reader._timeline("VideoDecoder"), ContainerClock.of(self._reader)
        edges = clock.ticks(np.append(own.timestamps, own.end))
        lengths = np.diff(edges)
        # Where the clock rounds, as Matroska's does, every packet has the stated length, rounded down.
        if own.slack() and (packets := packets_of(self._reader)).reader.kind != "mov" and packets.header.frame_rate:
            stated = 1 / (packets.header.frame_rate * clock.time_base)
            lengths[np.abs(lengths - float(stated)) < 1] = math.floor(stated)
        self._durations: Floats = clock.seconds(lengths)
        end = float(clock.seconds(edges[-2] + lengths[-1]))
        self._timeline = _LiteralTimeline(clock.seconds(edges[:-1]), end, partial(getattr, self._reader, "keyframes"))

    def __len__(self) -> int:
        return len(self._timeline)

    @property
    def cpu_fallback(self) -> CpuFallbackStatus:
        """Whether the CPU decodes for a GPU. It changes if NVDEC fails on the stream."""
        decoder = self._reader.decoder
        return CpuFallbackStatus(True, None if self._device.type == "cpu" or decoder.hardware else decoder.reason)

    def __getitem__(self, key: int | slice) -> Tensor:
        if not isinstance(key, numbers.Integral | slice):
            raise ArgumentTypeError(f"index a decoder by an int or a slice, not by {type(key).__name__}")
        if self._chain is None:
            return torch.from_dlpack(self._reader[key])  # which reads ahead of a loop
        data = self._frames(key).data
        return data if isinstance(key, slice) else data[0]

    def _frames(self, request: Any) -> FrameBatch:
        frames = self._reader.frames(request, transforms=self._chain)
        times = self._timeline.timestamps[frames.indices], self._durations[frames.indices]
        return FrameBatch(torch.from_dlpack(frames), *map(torch.from_numpy, times))

    def _get_key_frame_indices(self) -> Tensor:
        return torch.tensor(self._reader.keyframes)

    def get_frame_at(self, index: int) -> Frame:
        """The frame with this number. A negative one counts from the end."""
        batch = self._frames([index])
        return Frame(batch.data[0], batch.pts_seconds[0], batch.duration_seconds[0])

    def get_frames_at(self, indices: Tensor | Sequence[int]) -> FrameBatch:
        """The frames with these numbers, in this order. The floats of a tensor are rounded towards 0."""
        return self._frames(indices.long() if isinstance(indices, Tensor) else indices)

    def get_frames_in_range(self, start: int, stop: int, step: int = 1) -> FrameBatch:
        """The frames of the slice `start:stop:step`."""
        return self._frames(slice(start, stop, step))

    def _playing(self, seconds: Any) -> Floats:
        times, line = times_of(seconds, self._reader._name), self._timeline
        if (outside := ~((times >= line.timestamps[0]) & (times < line.end))).any():
            raise self._out_of_range(times[outside][0])
        return times

    def _out_of_range(self, seconds: float) -> OutOfRangeError:
        span = f"{self._timeline.timestamps[0]} to {self._timeline.end}"
        return OutOfRangeError(f"{self._reader._name}: {seconds} s is out of range; it plays from {span} s")

    def get_frame_played_at(self, seconds: float) -> Frame:
        """The frame on screen at this time."""
        return self.get_frame_at(self._timeline.at(self._playing(seconds)).item())

    def get_frames_played_at(self, seconds: Tensor | Sequence[float]) -> FrameBatch:
        """The frames on screen at these times."""
        return self._frames(self._timeline.at(self._playing(seconds)))

    def get_frames_played_in_range(
        self, start_seconds: float, stop_seconds: float, fps: float | None = None
    ) -> FrameBatch:
        """The frames that are on screen at any time from the start until just before the stop.

        With `fps`, those on screen at that rate, whose times and durations are then the grid's.
        """
        line, start, stop = self._timeline, self._playing(start_seconds).item(), float(stop_seconds)
        if not start <= stop:
            raise ArgumentError(f"start_seconds={start} is not at or before stop_seconds={stop}")
        if stop > line.end:
            raise self._out_of_range(stop)
        if fps is None:
            return self._frames(range(int(line.at(start)), line.between(None, stop).stop) if start < stop else [])
        if not 0 < fps < math.inf:
            raise ArgumentError(f"fps must be a positive, finite number, not {fps!r}")
        check_count(count := math.floor((stop - start) * fps + 0.5))
        grid = torch.from_numpy(start + np.arange(count) * (1 / float(fps)))
        frames = self._frames(line.at(grid.numpy()))
        return dataclasses.replace(frames, pts_seconds=grid, duration_seconds=torch.full_like(grid, 1 / float(fps)))

    def get_all_frames(self, fps: float | None = None) -> FrameBatch:
        """Every frame or, with `fps`, those on screen at that rate."""
        if fps is None:
            return self._frames(slice(None))
        return self.get_frames_played_in_range(self._timeline.timestamps[0], self._timeline.end, fps)


def _check_choice(name: str, value: object, *choices: object) -> None:
    if value not in choices:
        raise ArgumentError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
