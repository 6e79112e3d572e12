"""StreamWriter."""

from __future__ import annotations

import contextlib
import numbers
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any, Self, TypeVar

from mediaio._arrays.cuda_device import get_gpu
from mediaio._arrays.device import parse_device
from mediaio._errors import ArgumentError, ArgumentTypeError, OutOfRangeError, StateError
from mediaio._filters.graph_description import Description, describe
from mediaio._filters.running_graph import EXACT_SCALING, Steps
from mediaio._torchaudio.codec_config import CodecConfig, options_of
from mediaio._torchaudio.declared_streams import DeclaredAudio, DeclaredVideo
from mediaio._write.audio_encoder import AudioEncoding
from mediaio._write.audio_stream import MOST_CHANNELS, MOST_RATE, checked_count
from mediaio._write.destination_opening import DestinationLike
from mediaio._write.output_file import OutputFile, checked_mapping, checked_metadata
from mediaio._write.quality import merge
from mediaio._write.video_plan import VideoEncoding
from mediaio._write.video_stream import checked_fps
from mediaio._write.writer import WritingSession, encoder_options

Options = Mapping[str, Any] | None
_Declared = TypeVar("_Declared", DeclaredAudio, DeclaredVideo)
_LONGEST_SIDE = 65535


def _optional_count(name: str, value: object, most: int) -> int | None:
    return None if value is None else checked_count(name, value, most)


def _conforming(frame_rate: float | Fraction | None, width: int | None, height: int | None) -> Steps:
    """The filters that bring frames to the rate and the size that the encoder is to have."""
    width = _optional_count("encoder_width", width, _LONGEST_SIDE)
    height = _optional_count("encoder_height", height, _LONGEST_SIDE)
    steps = [] if frame_rate is None else [("fps", f"fps={checked_fps(frame_rate, 'encoder_frame_rate')}")]
    if width or height:
        steps += [("scale", f"w={width or 'iw'}:h={height or 'ih'}:flags={EXACT_SCALING}"), ("setsar", "1")]
    return steps


def _gpu_of(hw_accel: str | None) -> int | None:
    if hw_accel is None:
        return None
    if not str(hw_accel).startswith("cuda"):
        raise ArgumentError(f"hw_accel={hw_accel!r} is not 'cuda', 'cuda:N' or None")
    return get_gpu(parse_device(hw_accel)[1]).context.device


class StreamWriter(WritingSession):
    """Encodes chunks of video and audio, with the interface of `torchaudio.io.StreamWriter`.

        writer = StreamWriter("out.mp4")
        writer.add_video_stream(30, width=640, height=360)
        with writer.open():
            writer.write_video_chunk(0, chunk)

    A chunk is any DLPack array: (frames, channels, height, width) for video, and (frames, channels) for audio. As with
    `Writer`, a path is written under a temporary name, and renamed by `close`.

    Args:
        dst: A path, a URL, an object with `write`, or the device that `format` opens.
        format: The name of FFmpeg's muxer or device. By default the extension of `dst` says.
        buffer_size: Accepted for torchaudio's sake. A destination that can't seek gets each packet at once.
        timeout: How many seconds a connection may take nothing; None waits for ever.
    """

    def __init__(
        self, dst: DestinationLike, format: str | None = None, buffer_size: int = 4096, *, timeout: float | None = 30.0
    ) -> None:
        checked_count("buffer_size", buffer_size, 2**31)
        super().__init__(OutputFile(dst, container=format, timeout=timeout))
        self._opened = self._flushed = False

    def _check_unopened(self, call: str) -> None:
        if self._opened:
            raise StateError(f"{self._output.name} has been opened already, so it is too late for {call}()")

    @contextlib.contextmanager
    def _adding(self, call: str) -> Iterator[None]:
        self._check_unopened(call)
        try:
            yield
        finally:
            del self._output.tracks[len(self._streams) :]  # A stream that is refused takes no place in the file.

    def add_audio_stream(
        self,
        sample_rate: int,
        num_channels: int,
        format: str = "flt",
        *,
        encoder: str | None = None,
        encoder_option: Options = None,
        encoder_sample_rate: int | None = None,
        encoder_num_channels: int | None = None,
        encoder_format: str | None = None,
        codec_config: CodecConfig | None = None,
        filter_desc: Description | None = None,
    ) -> None:
        """Add an audio stream. Streams of both kinds are numbered together, in the order in which they are added.

        Args:
            format: What the chunks hold: "u8", "s16", "s32", "s64", "flt" or "dbl".
            encoder: One of FFmpeg's encoders, or a codec. By default the container's usual one.
            encoder_option: FFmpeg's options for it.
            encoder_sample_rate, encoder_num_channels, encoder_format: What the file holds. By default the nearest to
                the chunks that the encoder takes.
            filter_desc: An FFmpeg graph with one input and one output, which comes before those conversions.
        """
        with self._adding("add_audio_stream"):
            settings = AudioEncoding(
                codec=encoder,
                filter=None if filter_desc is None else describe(filter_desc),
                options=merge(options_of(codec_config, "audio"), encoder_options(encoder_option)),
                sample_rate=_optional_count("encoder_sample_rate", encoder_sample_rate, MOST_RATE),
                channels=_optional_count("encoder_num_channels", encoder_num_channels, MOST_CHANNELS),
                sample_format=encoder_format,
            )
            self._streams.append(DeclaredAudio(self._output, sample_rate, num_channels, format, settings))

    def add_video_stream(
        self,
        frame_rate: float | Fraction,
        width: int,
        height: int,
        format: str = "rgb24",
        *,
        encoder: str | None = None,
        encoder_option: Options = None,
        encoder_frame_rate: float | Fraction | None = None,
        encoder_width: int | None = None,
        encoder_height: int | None = None,
        encoder_format: str | None = None,
        codec_config: CodecConfig | None = None,
        filter_desc: Description | None = None,
        hw_accel: str | None = None,
    ) -> None:
        """Add a video stream. Streams of both kinds are numbered together, in the order in which they are added.

        Args:
            format: What the chunks hold, as uint8: "gray8", "rgb24", "bgr24" or "yuv444p" (BT.601, limited range).
            encoder: One of FFmpeg's encoders, such as "h264_nvenc", or a codec. By default the container's usual one.
            encoder_option: FFmpeg's options for it. "gpu" chooses the GPU on which NVENC takes chunks from the host.
            encoder_frame_rate, encoder_width, encoder_height: The file's, if they are not to be those of the frames.
            encoder_format: The file's pixel format. By default "yuv420p", unless the encoding is lossless.
            filter_desc: An FFmpeg graph with one input and one output, which comes before those conversions.
            hw_accel: The GPU that the chunks are on, such as "cuda:0". They are converted there.
        """
        with self._adding("add_video_stream"):
            fps = checked_fps(frame_rate, "frame_rate")
            size = checked_count("height", height, _LONGEST_SIDE), checked_count("width", width, _LONGEST_SIDE)
            options = merge(options_of(codec_config, "video"), encoder_options(encoder_option))
            settings = VideoEncoding(codec=encoder, pixel_format=encoder_format, options=options)
            description = None if filter_desc is None else describe(filter_desc)
            # What changes nothing must not send the frames through a filter, which runs on the host.
            if description is None and encoder_frame_rate == frame_rate:
                encoder_frame_rate = None
            if description is None and encoder_width in (None, width) and encoder_height in (None, height):
                encoder_width = encoder_height = None
            tail, gpu = _conforming(encoder_frame_rate, encoder_width, encoder_height), _gpu_of(hw_accel)
            self._streams.append(DeclaredVideo(self._output, fps, size, format, description, tail, settings, gpu))

    def set_metadata(self, metadata: Mapping[str, Any]) -> None:
        """Set the file's tags, in place of any that were set before."""
        self._check_unopened("set_metadata")
        self._output.metadata = checked_metadata(metadata)

    def open(self, option: Options = None) -> Self:
        """Start the encoders and the file. `option` is for the muxer or the protocol. Returns self, for `with`."""
        self._check_unopened("open")
        if not self._streams:
            raise StateError(f"{self._output.name} has no streams; call add_audio_stream or add_video_stream first")
        self._output.options = checked_mapping("option", option)
        self._opened = True
        self._output.open()
        self._open = True
        try:
            for stream in self._streams:
                assert isinstance(stream, DeclaredAudio | DeclaredVideo)
                stream.open()
        except BaseException as error:
            self._abandon(error)
            raise
        return self

    def _stream(self, i: int, kind: type[_Declared]) -> _Declared:
        name = self._output.name
        if not self._open:
            raise StateError(f"{name} is closed" if self._opened else f"{name} is not open yet; call open() first")
        if self._flushed:
            raise StateError(f"{name} takes no more chunks, as flush() has ended its encoders; flush only at the end")
        if not isinstance(i, numbers.Integral):
            raise ArgumentTypeError(f"the first argument is the number of a stream, not a {type(i).__name__}")
        if not 0 <= i < len(self._streams):
            raise OutOfRangeError(f"{name} has no stream {i}: they are numbered from 0 to {len(self._streams) - 1}")
        stream = self._streams[i]
        if not isinstance(stream, kind):
            other = stream._track.media_type
            raise ArgumentError(f"{name}: stream {i} is {other}; use write_{other}_chunk, or another number")
        return stream

    def write_audio_chunk(self, i: int, chunk: Any, pts: float | None = None) -> None:
        """Add (frames, channels) to stream `i`, after the last chunk or at the sample nearest to `pts` seconds."""
        with (stream := self._stream(i, DeclaredAudio))._writing():
            stream.write_chunk(chunk, pts)

    def write_video_chunk(self, i: int, chunk: Any, pts: float | None = None) -> None:
        """Add (frames, channels, height, width) to stream `i`, next or at the frame nearest to `pts` seconds."""
        with (stream := self._stream(i, DeclaredVideo))._writing():
            stream.write_chunk(chunk, pts)

    def flush(self) -> None:
        """Write all that the filters and the encoders hold, which ends them. `close` does so too."""
        if self._open:
            self._flushed = True
            self._end_streams()
            self._output.flush()

    def __repr__(self) -> str:
        state = "open" if self._open else "closed" if self._opened else "not open yet"
        return f"<StreamWriter of {self._output.name}: {len(self._streams)} streams, {state}>"
