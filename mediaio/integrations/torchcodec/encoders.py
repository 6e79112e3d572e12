"""`torchcodec.encoders`, over `mediaio.Writer`."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping
from types import TracebackType
from typing import Any, Self

import torch
from torch import Tensor

from mediaio._errors import ArgumentError, StateError
from mediaio._write.encoders import find_encoders
from mediaio._write.writer import Writer
from mediaio.integrations._errors import not_offered, runtime_errors, with_runtime_errors
from mediaio.integrations._streams import sort_options

__all__ = ["AudioEncoder", "AudioStream", "Encoder", "VideoEncoder", "VideoStream"]

__getattr__ = not_offered(
    "torchcodec.encoders", dict.fromkeys(("JpegEncoder", "PngEncoder"), "use mediaio.write_image")
)


class _DeclaredStream:
    """TorchCodec's streams are added before the destination is known, so the Writer's are made on opening."""

    def __init__(self, sides: tuple[int, ...], settings: dict[str, Any]) -> None:
        self._sides, self._settings = sides, settings
        self._stream: Any = None

    def _write(self, tensor: Tensor, dtype: torch.dtype) -> None:
        if self._stream is None:
            raise StateError("the Encoder is not open yet; call open_file or open_file_like first")
        if tensor.dtype != dtype or tuple(tensor.shape[1:]) != self._sides:
            raise ArgumentError(
                f"the stream takes {dtype} with {self._sides} for each frame, not {tensor.dtype} with "
                f"{tuple(tensor.shape[1:])}"
            )
        self._stream.write(tensor.detach())


class VideoStream(_DeclaredStream):
    """What `Encoder.add_video` returns."""

    def _open(self, writer: Writer) -> None:
        settings, output = dict(self._settings), writer._output
        # TorchCodec takes the encoder's first format, where a Writer would keep every value of a lossless encoding.
        if find_encoders(settings["codec"], "video", output.container, output.name)[0].formats[:1] == ("yuv420p",):
            settings["pixel_format"] = settings["pixel_format"] or "yuv420p"
        self._stream = writer.add_video(layout="NCHW", **settings)

    @runtime_errors()
    def add_frames(self, frames: Tensor) -> None:
        """Encode uint8 RGB of shape (frames, 3, height, width)."""
        self._write(frames, torch.uint8)


class AudioStream(_DeclaredStream):
    """What `Encoder.add_audio` returns."""

    def _open(self, writer: Writer) -> None:
        # TorchCodec takes the muxer's own codec, where a Writer would keep floats as floats in a WAV.
        settings, output = dict(self._settings), writer._output
        codec = output.container.audio_codec
        if not find_encoders(codec, "audio", output.container, output.name)[0].lossy:
            settings["bit_rate"] = min(settings["bit_rate"] or 0, 0) or None  # It is ignored, unless it is negative.
        self._stream = writer.add_audio(codec=codec, **settings)

    @runtime_errors()
    def add_samples(self, samples: Tensor) -> None:
        """Encode float32 from -1 to 1, of shape (channels, samples)."""
        self._write(samples.t(), torch.float32)


@with_runtime_errors
class Encoder:
    """Encodes several streams into one file, piece by piece. Add the streams, open it, write to them, and close it."""

    def __init__(self) -> None:
        self._streams: list[VideoStream | AudioStream] = []
        self._writer: Writer | None = None
        self._container_options: dict[str, Any] = {}

    def add_video(
        self,
        *,
        height: int,
        width: int,
        frame_rate: float,
        device: str | torch.device | None = None,
        codec: str | None = None,
        pixel_format: str | None = None,
        crf: float | None = None,
        preset: str | int | None = None,
        extra_options: Mapping[str, Any] | None = None,
    ) -> VideoStream:
        """Add a video stream. Frames are converted on the device that they are on, whatever `device` says."""
        self._check_unopened()
        options, others = sort_options({**({} if preset is None else {"preset": preset}), **(extra_options or {})})
        self._container_options |= others
        settings = {"fps": frame_rate, "codec": codec, "pixel_format": pixel_format, "crf": crf, "options": options}
        self._streams.append(stream := VideoStream((3, height, width), settings))
        return stream

    def add_audio(
        self,
        *,
        sample_rate: int,
        num_channels: int,
        bit_rate: int | None = None,
        out_num_channels: int | None = None,
        out_sample_rate: int | None = None,
    ) -> AudioStream:
        """Add an audio stream. The `out_` arguments are the file's, if they are not to be those of the samples."""
        self._check_unopened()
        changes = []
        if out_sample_rate not in (None, sample_rate):
            changes.append(f"sample_rates={out_sample_rate:d}")
        if out_num_channels not in (None, num_channels):
            changes.append(f"channel_layouts={out_num_channels:d}c")
        graph = f"aformat={':'.join(changes)}" if changes else None
        settings = {"sample_rate": sample_rate, "bit_rate": bit_rate or None, "filter": graph}
        self._streams.append(stream := AudioStream((num_channels,), settings))
        return stream

    def _check_unopened(self) -> None:
        if self._writer is not None:
            raise StateError("the Encoder has been opened already")

    def _open(self, destination: Any, container: str | None) -> Self:
        self._check_unopened()
        if not self._streams:
            raise StateError("the Encoder has no streams; call add_video or add_audio first")
        writer = Writer(destination, container=container, container_options=self._container_options)
        try:
            for stream in self._streams:
                stream._open(writer)
        except BaseException as error:
            writer._abandon(error)
            raise
        self._writer = writer
        return self

    def open_file(self, dest: str | os.PathLike[str]) -> Self:
        """Write to a path, whose extension chooses the container. The file appears when the encoder is closed."""
        return self._open(dest, None)

    def open_file_like(self, dest: Any, *, format: str) -> Self:
        """Write to an object with `write`. `format` is a container's name or extension."""
        return self._open(dest, format)

    def close(self) -> None:
        """Finish the file."""
        if self._writer is not None:
            self._writer.close()

    def __enter__(self) -> Self:
        return self

    @runtime_errors()
    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._writer is not None:
            self._writer.__exit__(kind, error, traceback)


class _WholeFile:
    """Encodes one tensor, to any of three kinds of destination."""

    def _encode(self, destination: Any, container: str | None, **settings: Any) -> None:
        raise NotImplementedError

    def to_file(self, dest: str | os.PathLike[str], **settings: Any) -> None:
        """Write to a path, whose extension chooses the container."""
        self._encode(dest, None, **settings)

    def to_file_like(self, file_like: Any, format: str, **settings: Any) -> None:
        """Write to an object with `write`. `format` is a container's name or extension."""
        self._encode(file_like, format, **settings)

    def to_tensor(self, format: str, **settings: Any) -> Tensor:
        """The file's bytes, as uint8."""
        self._encode(file := io.BytesIO(), format, **settings)
        return torch.frombuffer(file.getbuffer(), dtype=torch.uint8)


class VideoEncoder(_WholeFile):
    """Encodes uint8 RGB of shape (frames, 3, height, width), from either device.

    The methods' settings are `codec`, `pixel_format`, `crf`, `preset` and `extra_options`.
    """

    def __init__(self, frames: Tensor, *, frame_rate: float) -> None:
        _check_input("frames", frames, (4,), torch.uint8, frame_rate)
        self._frames, self._frame_rate = frames, frame_rate

    def _encode(self, destination: Any, container: str | None, **settings: Any) -> None:
        encoder, (height, width) = Encoder(), self._frames.shape[2:]
        stream = encoder.add_video(height=height, width=width, frame_rate=self._frame_rate, **settings)
        with runtime_errors(), encoder._open(destination, container):
            stream.add_frames(self._frames)


class AudioEncoder(_WholeFile):
    """Encodes float32 from -1 to 1, of shape (channels, samples) or (samples,).

    The methods' settings are the file's `bit_rate`, `num_channels` and `sample_rate`.
    """

    def __init__(self, samples: Tensor, *, sample_rate: int) -> None:
        _check_input("samples", samples, (1, 2), torch.float32, sample_rate)
        self._samples, self._sample_rate = torch.atleast_2d(samples), sample_rate

    def _encode(self, destination: Any, container: str | None, **settings: Any) -> None:
        encoder, wanted = Encoder(), {f"out_{key}": settings.pop(key, None) for key in ("num_channels", "sample_rate")}
        stream = encoder.add_audio(sample_rate=self._sample_rate, num_channels=len(self._samples), **wanted, **settings)
        with runtime_errors(), encoder._open(destination, container):
            stream.add_samples(self._samples)


def _check_input(name: str, tensor: Any, axes: tuple[int, ...], dtype: torch.dtype, rate: float) -> None:
    if not isinstance(tensor, Tensor):
        raise ArgumentError(f"{name} must be a tensor, not {type(tensor).__name__}")
    if tensor.ndim not in axes or tensor.dtype != dtype:
        wanted = f"{dtype} with {' or '.join(map(str, axes))} axes"
        raise ArgumentError(f"{name} must be {wanted}, not {tensor.dtype} of shape {tuple(tensor.shape)}")
    if not rate > 0:
        raise ArgumentError(f"the rate of the {name} must be above 0, not {rate}")
