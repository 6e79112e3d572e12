"""Writer."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Mapping
from fractions import Fraction
from types import TracebackType
from typing import Any, Self

from mediaio._errors import EncodeError, MediaError, warn
from mediaio._filters.graph_description import Description, describe
from mediaio._io.ffmpeg_options import ffmpeg_options
from mediaio._runtime.fork import PerProcess
from mediaio._types import Format, WrittenColorMatrix, WrittenLayout
from mediaio._write.audio_encoder import AudioEncoding
from mediaio._write.audio_stream import AudioStream
from mediaio._write.containers import MAY_BE_EMPTY
from mediaio._write.destination_opening import DestinationLike
from mediaio._write.output_file import OutputFile, checked_mapping
from mediaio._write.video_plan import VideoEncoding
from mediaio._write.video_stream import VideoStream, checked_fps
from mediaio._write.written_stream import Stream


def encoder_options(options: object) -> dict[str, str]:
    return ffmpeg_options(checked_mapping("options", options))


class WritingSession:
    """The streams of one output, from when it is opened until it is finished or abandoned."""

    def __init__(self, output: OutputFile) -> None:
        self._output = output
        self._streams: list[Stream] = []
        self._refused = False
        self._open = False
        self._ending = PerProcess(threading.RLock)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None:
            self.close()
        else:
            self._abandon(error)

    def __del__(self) -> None:
        if getattr(self, "_open", False) and not self._output.inherited:
            self._abandon(None)
            if self.partial is not None:
                warn(f"{self._output.name} was never closed; what was written of it is in {self.partial}")

    @property
    def partial(self) -> str | None:
        """After a failure, the playable file that holds what was written until then."""
        return self._output.partial

    def close(self) -> None:
        """Finish the file and put it in its place. Closing again does nothing.

        If nothing has been written, this raises `EncodeError` and leaves the destination as it was.
        """
        with self._ending.get():
            if self._open and not self._output.inherited:
                self._complete()

    def _complete(self) -> None:
        streams, name = self._streams, self._output.name
        self._end_streams()
        unused = [stream._track.media_type for stream in streams if not stream._track.packets]
        if self._output.container.name in MAY_BE_EMPTY and any(each._accepted and each.encoder for each in streams):
            unused = []  # An array of no samples is a sound too.
        elif len(unused) == len(streams):
            self._abandon(None)
            refused = self._refused or any(stream._refused for stream in streams)
            if refused and not any(stream._accepted for stream in streams):
                return  # The caller has been told why.
            raise EncodeError(f"{name} was not created, because nothing was written to it")
        self._open = False
        self._output.finish()
        for media_type in unused:
            warn(f"{name} lacks its {media_type}, as nothing was written to that stream")

    def _end_streams(self) -> None:
        try:
            for stream in self._streams:
                if stream._failure is not None:
                    raise EncodeError(f"{self._output.name} is incomplete, because a write failed") from stream._failure
                stream._close()
        except BaseException as error:
            self._abandon(error)
            raise

    def _abandon(self, error: BaseException | None) -> None:
        with self._ending.get():
            if not self._open or self._output.inherited:
                return
            self._open = False
            try:
                for stream in self._streams:
                    with contextlib.suppress(MediaError):
                        stream._close()
            finally:
                self._output.abandon(error)


class Writer(WritingSession):
    """Encodes arrays into one file.

        with mediaio.Writer("out.mp4") as out:
            video = out.add_video(30)
            video.write(frames)

    A path is written under a temporary name and renamed by `close`. If the block raises, what was at the path stays
    as it was, and what has been written is finished as a playable file that the exception and `partial` name.

    Args:
        destination: A path, a URL, or an object with `write`, which is left open.
        container: FFmpeg's name for it, or an extension. By default the destination's extension says. "image2" writes
            numbered pictures to a name with a field such as %04d.
        metadata: The file's tags, such as {"title": "Take 3"}.
        overwrite: Whether a file that exists may be replaced.
        container_options: FFmpeg's options for the muxer or the protocol; for HTTP `headers`, `ca_file` and `method`;
            for fsspec `storage_options`.
        timeout: How many seconds a connection may take nothing; None waits for ever.
    """

    def __init__(
        self,
        destination: DestinationLike,
        *,
        container: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        overwrite: bool = True,
        container_options: Mapping[str, Any] | None = None,
        timeout: float | None = 30.0,
    ) -> None:
        super().__init__(
            OutputFile(
                destination,
                container=container,
                metadata=metadata,
                overwrite=overwrite,
                options=container_options,
                timeout=timeout,
            )
        )
        self._output.open()
        self._open = True

    def add_video(
        self,
        fps: float | Fraction,
        *,
        format: Format = "rgb",
        layout: WrittenLayout = "NHWC",
        codec: str | None = None,
        crf: float | None = None,
        bit_rate: int | str | None = None,
        pixel_format: str | None = None,
        color_matrix: WrittenColorMatrix | None = None,
        filter: Description | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> VideoStream:
        """Add a video stream. Add every stream before writing to any.

        Args:
            fps: Frames a second. With `pts`, it gives only the length of the last frame.
            format: What the arrays hold: "rgb", "bgr", "rgba", "gray", or "yuv" (4:4:4 in limited range).
            layout: "NHWC" or "NCHW".
            codec: A codec such as "h264", or one of FFmpeg's encoders, such as "libx265" or "hevc_nvenc". By default
                the container's usual one, on NVENC if the arrays are on a GPU that has it.
            crf: The quality: lower is better, and 0 is lossless.
            bit_rate: Bits a second, in place of `crf`.
            pixel_format: What the file holds. By default "yuv420p", or "yuv420p10le" for uint16; and for a lossless
                encoding, one that keeps every value.
            color_matrix: "bt709", "bt601" or "bt2020": the file's matrix, and that of "yuv" arrays.
            filter: An FFmpeg graph with one input and one output, which may change the size and the rate.
            options: FFmpeg's options for the encoder, such as {"preset": "fast"}.
        """
        refused, self._refused = self._refused, True
        settings = VideoEncoding(
            codec=codec,
            crf=crf,
            bit_rate=bit_rate,
            pixel_format=pixel_format,
            color_matrix=color_matrix,
            options=encoder_options(options),
        )
        description = None if filter is None else describe(filter)
        stream = VideoStream(self._output, checked_fps(fps), format, layout, description, settings)
        self._adopt(stream, refused)
        return stream

    def add_audio(
        self,
        sample_rate: int,
        *,
        codec: str | None = None,
        bit_rate: int | str | None = None,
        filter: Description | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> AudioStream:
        """Add an audio stream. Add every stream before writing to any.

        Args:
            sample_rate: That of the arrays. An encoder that lacks it, as Opus lacks 44100, gets the next one up.
            codec: A codec such as "aac", "opus", "mp3" or "flac", or one of FFmpeg's encoders.
            bit_rate: Bits a second.
            filter: An FFmpeg graph with one input and one output, which may change the rate and the channels.
            options: FFmpeg's options for the encoder.
        """
        refused, self._refused = self._refused, True
        description = None if filter is None else describe(filter)
        settings = AudioEncoding(codec=codec, bit_rate=bit_rate, filter=description, options=encoder_options(options))
        stream = AudioStream(self._output, sample_rate, settings)
        self._adopt(stream, refused)
        return stream

    def _adopt(self, stream: Stream, refused: bool) -> None:
        self._streams.append(stream)
        self._refused = refused

    def __repr__(self) -> str:
        return f"<Writer of {self._output.name}{'' if self._open else ', closed'}>"
