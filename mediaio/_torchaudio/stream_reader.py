"""StreamReader: torchaudio's interface, and the checks of its arguments."""

from __future__ import annotations

import math
import numbers
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from types import TracebackType
from typing import Any, Literal, Self

from mediaio._arguments import positive
from mediaio._arrays.device import Array
from mediaio._audio.audio_run import TRUNCATED
from mediaio._decode.decode_options import DecodeOptions
from mediaio._decode.open_video import OpenVideo
from mediaio._demux.packet_reader import PacketReader
from mediaio._demux.stream_choice import choose_stream, default_stream
from mediaio._demux.stream_packets import StreamPackets
from mediaio._errors import (
    ArgumentError,
    ArgumentTypeError,
    ClosedError,
    DecodeError,
    NotSeekableError,
    OutOfRangeError,
    StateError,
)
from mediaio._filters.array_feeds import rate
from mediaio._filters.graph_description import Description, describe
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.ffmpeg_options import ffmpeg_options
from mediaio._io.source import SEEK_REMEDY, SourceOptions
from mediaio._io.source_opening import SourceLike, open_source
from mediaio._read.audio_settings import AudioSettings
from mediaio._read.fixed_attributes import FixedAttributes
from mediaio._runtime.fork import PerProcess
from mediaio._torchaudio.audio_output import AudioOutput
from mediaio._torchaudio.chunk_buffer import ChunkBuffer, with_time
from mediaio._torchaudio.packet_pump import PacketPump
from mediaio._torchaudio.stream_info import OutputStream, SourceStream, source_stream
from mediaio._torchaudio.video_decoding import VideoDecoding, translate_options
from mediaio._torchaudio.video_output import VideoOutput, VideoRequest
from mediaio_ext.convert.picture import layout
from mediaio_ext.demux.container import bit_depth
from mediaio_ext.demux.stream_header import StreamHeader

Options = Mapping[str, Any] | None


class StreamReader(FixedAttributes):
    """Chunks of video and audio from one pass over a source, with the interface of `torchaudio.io.StreamReader`.

        reader = StreamReader("talk.mp4")
        reader.add_basic_video_stream(5, frame_rate=5, width=320, height=180)
        reader.add_basic_audio_stream(16000, sample_rate=16000, num_channels=1)
        for video, audio in reader.stream():
            ...

    Video chunks are (frames, channels, height, width), and audio chunks (frames, channels). Each has `.pts`, the time
    of its first frame in seconds from the start of the file.

    Args:
        src: A path, a URL, bytes or another buffer, an object with `read`, or what `format` opens, such as a device.
        format: The name of FFmpeg's demuxer or device. "lavfi" makes `src` a filter graph that generates media.
        option: Options for the demuxer and the source.
        buffer_size: Accepted for torchaudio's sake. Sources size their own reads.
        timeout: How many seconds the source may send nothing for.
    """

    def __init__(
        self,
        src: SourceLike,
        format: str | None = None,
        option: Options = None,
        buffer_size: int = 4096,
        *,
        timeout: float | None = 30.0,
    ) -> None:
        positive("buffer_size", buffer_size)
        self._source = open_source(src, SourceOptions(format, option, timeout))
        self._name = self._source.name
        try:
            with translated(self._name):
                self._reader = PacketReader(self._source)
        except BaseException:
            self._source.close()
            raise
        self._headers, self._metadata = self._reader.headers, self._reader.container.metadata()
        self._pump = PacketPump(self._reader)
        self._closed = False
        self._lock = PerProcess(threading.RLock)

    def close(self) -> None:
        """Free the source and the decoders, and end a read that is waiting. Chunks already returned stay valid."""
        self._closed = True
        self._source.close()
        if not self._lock.inherited:
            with self._lock.get():
                self._pump.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<StreamReader {self._name}: {'closed' if self._closed else f'{self.num_out_streams} outputs'}>"

    def __getstate__(self) -> object:
        raise ArgumentTypeError("a StreamReader can't be pickled; open it in the process that uses it")

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        if self._lock.inherited:
            raise StateError(f"{self._name}: a forked process can't use its parent's StreamReader; open one there")
        with self._lock.get():
            if self._closed:
                raise ClosedError(f"{self._name}: the reader is closed; open another")
            with translated(self._name, DecodeError):
                yield

    @property
    def num_src_streams(self) -> int:
        """How many streams the source has, of any type."""
        return len(self._headers)

    @property
    def num_out_streams(self) -> int:
        """How many outputs have been added."""
        return len(self._pump.outputs)

    @property
    def default_audio_stream(self) -> int | None:
        """The index of the source's main audio stream, if it has audio."""
        return self._main_stream("audio")

    @property
    def default_video_stream(self) -> int | None:
        """The index of the source's main video stream, if it has video."""
        return self._main_stream("video")

    def _main_stream(self, media_type: str) -> int | None:
        return header.index if (header := default_stream(self._headers, media_type)) else None

    def _header(self, media_type: str, stream: int | None) -> StreamHeader:
        index = self._main_stream(media_type) if stream is None else stream
        return choose_stream(self._headers, media_type, index, self._name)

    def get_metadata(self) -> dict[str, str]:
        """The container's tags."""
        return dict(self._metadata)

    def get_src_stream_info(self, i: int) -> SourceStream:
        """What the source says of its stream `i`."""
        return source_stream(self._headers[self._index(i, len(self._headers), "stream")])

    def get_out_stream_info(self, i: int) -> OutputStream:
        """What output `i` gives."""
        return self._pump.outputs[self._index(i, self.num_out_streams, "output")].info

    def _index(self, i: object, count: int, what: str) -> int:
        if isinstance(i, bool) or not isinstance(i, numbers.Integral):
            raise ArgumentTypeError(f"{what}s are named by whole numbers, not {i!r}")
        if not 0 <= int(i) < count:
            raise OutOfRangeError(f"{self._name} has no {what} {i}: it has {count}")
        return int(i)

    def add_basic_audio_stream(
        self,
        frames_per_chunk: int,
        buffer_chunk_size: int = 3,
        *,
        stream_index: int | None = None,
        decoder: str | None = None,
        decoder_option: Options = None,
        format: str | None = "fltp",
        sample_rate: int | None = None,
        num_channels: int | None = None,
    ) -> None:
        """Add an output of audio in a sample format (u8p, s16p, s32p, s64p, fltp or dblp), rate and number of channels.

        None leaves each as it is. `frames_per_chunk=-1` pops all that is buffered. When more than `buffer_chunk_size`
        chunks wait, the oldest is dropped; -1 never drops.
        """
        wanted = AudioSettings(sample_rate=_whole(sample_rate), channels=num_channels)
        buffer = ChunkBuffer(frames_per_chunk, buffer_chunk_size, self._name)
        how = {"format": format, "sample_rate": wanted.sample_rate, "channels": wanted.channels}
        self._add_audio(buffer, stream_index, decoder, decoder_option, **how)

    def add_audio_stream(
        self,
        frames_per_chunk: int,
        buffer_chunk_size: int = 3,
        *,
        stream_index: int | None = None,
        decoder: str | None = None,
        decoder_option: Options = None,
        filter_desc: Description | None = None,
    ) -> None:
        """Add an output of audio as it is decoded, or as a filter graph makes it."""
        buffer = ChunkBuffer(frames_per_chunk, buffer_chunk_size, self._name)
        description = describe(filter_desc) if filter_desc else None
        self._add_audio(buffer, stream_index, decoder, decoder_option, description=description)

    def _add_audio(
        self, buffer: ChunkBuffer, stream: int | None, decoder: str | None, option: Options, **how: Any
    ) -> None:
        with self._in_use():
            header = self._header("audio", stream)
            settings = ffmpeg_options(_decoder_options(decoder, option))
            options = DecodeOptions(stream=header.index, decoder=decoder or "auto", codec_options=settings)
            output = AudioOutput(self._reader, options, buffer, self._pump.problems.add, **how)
            self._pump.add(output, output)

    def add_basic_video_stream(
        self,
        frames_per_chunk: int,
        buffer_chunk_size: int = 3,
        *,
        stream_index: int | None = None,
        decoder: str | None = None,
        decoder_option: Options = None,
        format: str | None = "rgb24",
        frame_rate: float | None = None,
        width: int | None = None,
        height: int | None = None,
        hw_accel: str | None = None,
    ) -> None:
        """Add an output of video in a pixel format (such as rgb24, bgr24, gray or yuv420p), rate and size.

        None leaves each as it is. A `decoder` such as "h264_cuvid" means NVDEC, and `hw_accel="cuda:0"` delivers
        chunks on that GPU. `decoder_option` takes `resize` ("360x240", width first), `crop` ("TOPxBOTTOMxLEFTxRIGHT"),
        `gpu`, `threads` and the options of FFmpeg's decoder.
        """
        format = "gray" if format == "gray8" else format
        if format is not None and (not isinstance(format, str) or not bit_depth(format)):
            raise ArgumentError(f"format={format!r} is not a pixel format, such as 'rgb24', 'gray' or 'yuv420p'")
        how = {
            "frame_rate": None if frame_rate is None else rate("frame_rate", frame_rate),
            "size": tuple(None if n is None else positive(key, n) for key, n in (("height", height), ("width", width))),
            "format": format,
        }
        buffer = ChunkBuffer(frames_per_chunk, buffer_chunk_size, self._name)
        self._add_video(buffer, stream_index, decoder, decoder_option, hw_accel, **how)

    def add_video_stream(
        self,
        frames_per_chunk: int,
        buffer_chunk_size: int = 3,
        *,
        stream_index: int | None = None,
        decoder: str | None = None,
        decoder_option: Options = None,
        filter_desc: Description | None = None,
        hw_accel: str | None = None,
    ) -> None:
        """Add an output of video in its own pixel format, or as a filter graph makes it. YUV comes at 4:4:4."""
        buffer = ChunkBuffer(frames_per_chunk, buffer_chunk_size, self._name)
        description = describe(filter_desc) if filter_desc else None
        self._add_video(buffer, stream_index, decoder, decoder_option, hw_accel, description=description)

    def _add_video(
        self,
        buffer: ChunkBuffer,
        stream: int | None,
        decoder: str | None,
        option: Options,
        hw_accel: object,
        **how: Any,
    ) -> None:
        with self._in_use():
            header = self._header("video", stream)
            filtered = bool(how.get("description") or how.get("frame_rate"))
            given, report = _decoder_options(decoder, option), self._pump.problems.add
            options, device, steps = translate_options(header.codec, decoder, given, hw_accel, filtered, self._name)
            alpha = None if how.get("format") and layout(how["format"])[4] else False
            packets = StreamPackets(self._reader, header.index)
            video = OpenVideo(packets, replace(options, stream=header.index, alpha=alpha))
            output = VideoOutput(video, VideoRequest(**steps, **how), buffer, device, report)
            self._pump.add(output, VideoDecoding(video, partial(report, TRUNCATED)))

    def remove_stream(self, i: int) -> None:
        """Remove output `i`. The later ones move down."""
        with self._in_use():
            self._pump.remove(self._index(i, self.num_out_streams, "output"))

    def seek(self, timestamp: float, mode: Literal["precise", "key", "any"] = "precise") -> None:
        """Empty the buffers, and go on from a time in seconds.

        "precise" goes to the first frame and sample at or after it, and so does "any". "key" goes to the video's last
        keyframe at or before it, which takes no needless decoding.
        """
        if mode not in ("precise", "key", "any"):
            raise ArgumentError(f"mode={mode!r} is not 'precise', 'key' or 'any'")
        if _number("timestamp", timestamp) < 0:
            raise ArgumentError(f"timestamp must not be negative, and is {timestamp}")
        with self._in_use():
            if not self._reader.can_index:
                raise NotSeekableError(f"{self._name} can't seek. {SEEK_REMEDY}")
            self._pump.seek(min(float(timestamp), 1e9), to_keyframe=mode == "key")

    def process_packet(self, timeout: float | None = None, backoff: float = 10.0) -> int:
        """Read and decode the next packet, pausing if that completes a chunk. Returns 0, or 1 at the end.

        If a live source sends no packet for `timeout` milliseconds, it raises SourceTimeoutError and may be called
        again. With None or a negative number, the reader's own timeout applies. Waits end as soon as data comes, so
        `backoff` has no effect.
        """
        patience = _patience(timeout, backoff)
        with self._in_use():
            return 0 if self._pump.step(patience) else 1

    def process_all_packets(self) -> None:
        """Decode the rest of the source into the buffers."""
        with self._in_use():
            while self._pump.step(None):
                pass

    def is_buffer_ready(self) -> bool:
        """Whether every output has a whole chunk."""
        return self._pump.ready

    def fill_buffer(self, timeout: float | None = None, backoff: float = 10.0) -> int:
        """Process packets until every output has a whole chunk, and return 0; or until the end, and return 1."""
        patience = _patience(timeout, backoff)
        with self._in_use():
            while not self._pump.ready:
                if not self._pump.step(patience):
                    return 1
            return 0

    def pop_chunks(self) -> list[Array | None]:
        """Each output's oldest chunk, whole or not, and None for one that has nothing."""
        with self._in_use():
            self._pump.collect()
            return [self._pop(output) for output in self._pump.outputs]

    def _pop(self, output: AudioOutput | VideoOutput) -> Array | None:
        chunk = output.buffer.pop()
        return chunk and self._chunk(output.deliver(chunk[0]), chunk[1])

    def _chunk(self, array: Array, pts: float) -> Any:
        return with_time(array, pts)

    def stream(self, timeout: float | None = None, backoff: float = 10.0) -> Iterator[list[Array | None]]:
        """Yield `pop_chunks()` whenever every output has a whole chunk, and at the end what is left.

        Rather than drop chunks, it gives None for an output whose stream has ended or has yet to begin.
        """
        patience = _patience(timeout, backoff)
        with self._in_use():
            if not self._pump.outputs:
                raise StateError(f"{self._name}: it has no output; call add_basic_video_stream or the like")
        return self._stream(patience)

    def _stream(self, patience: float | None) -> Iterator[list[Array | None]]:
        while True:
            with self._in_use():
                more = True
                while more and not (self._pump.ready or self._pump.waits_in_vain()):
                    more = self._pump.step(patience)
                chunks = [self._pop(out) if out.buffer.ready or not more else None for out in self._pump.outputs]
            if all(chunk is None for chunk in chunks):
                return
            yield chunks


def _number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise ArgumentTypeError(f"{name} must be a number, not {value!r}")
    if math.isnan(value):
        raise ArgumentError(f"{name} must be a number, not NaN")
    return float(value)


def _whole(rate: Any) -> Any:
    """The rates in a stream's info are floats, and are often passed back."""
    return int(rate) if isinstance(rate, float) and rate.is_integer() else rate


def _patience(timeout: float | None, backoff: float) -> float | None:
    _number("backoff", backoff)
    return None if timeout is None or not 0 <= _number("timeout", timeout) < 1e12 else timeout / 1000


def _decoder_options(decoder: object, option: object) -> Mapping[str, Any]:
    if not isinstance(decoder, str | None):
        raise ArgumentTypeError(f"decoder must be the name of a decoder or None, not {decoder!r}")
    if option is not None and not isinstance(option, Mapping):
        raise ArgumentTypeError(f"decoder_option must be a dict, not {type(option).__name__}")
    return option or {}
