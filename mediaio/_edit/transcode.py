"""transcode."""

from __future__ import annotations

import contextlib
import numbers
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from mediaio import transforms as T
from mediaio._arguments import generator, optional_seconds, positive
from mediaio._arrays.cuda_device import get_device
from mediaio._convert import ArrayFormat, Chain, normalise
from mediaio._decode.decode_options import DecodeOptions
from mediaio._demux.packet_reader import PacketReader
from mediaio._edit import tags
from mediaio._edit.progress import Bar, Progress
from mediaio._edit.transcode_job import Transcoded, TranscodeJob
from mediaio._edit.transcode_request import Editing, TranscodeRequest, identity
from mediaio._errors import ArgumentError, ArgumentTypeError, warn
from mediaio._filters.graph_description import Description, describe
from mediaio._index.timeline import bounds
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.ffmpeg_options import ffmpeg_options
from mediaio._io.source import SourceOptions
from mediaio._io.source_opening import SourceLike, open_source
from mediaio._read.frames import Frames
from mediaio._read.picture_switches import check_picture_switches
from mediaio._write.audio_encoder import AudioEncoding
from mediaio._write.audio_stream import MOST_CHANNELS, MOST_RATE, checked_count
from mediaio._write.destination_opening import DestinationLike
from mediaio._write.output_file import OutputFile, checked_mapping
from mediaio._write.video_plan import VideoEncoding
from mediaio._write.writer import encoder_options


def transcode(
    source: SourceLike,
    destination: DestinationLike,
    *,
    start: float | None = None,
    stop: float | None = None,
    transforms: Any = (),
    filter: Description | None = None,
    fn: Callable[[Frames], Any] | None = None,
    codec: str | None = None,
    audio_codec: str | None = None,
    device: str = "cpu",
    progress: bool | Callable[[Progress], object] = False,
    overwrite: bool = True,
    crf: float | None = None,
    bit_rate: int | str | None = None,
    pixel_format: str | None = None,
    options: Mapping[str, Any] | None = None,
    audio_bit_rate: int | str | None = None,
    audio_filter: Description | None = None,
    audio_options: Mapping[str, Any] | None = None,
    sample_rate: int | None = None,
    channels: int | None = None,
    format: str = "rgb",
    dtype: Any = None,
    layout: str = "NHWC",
    chunk_size: int | None = None,
    video: bool = True,
    audio: bool = True,
    subtitles: bool = True,
    stream: int | None = None,
    audio_stream: int | Iterable[int] | None = None,
    metadata: Mapping[str, Any] | None = None,
    container: str | None = None,
    container_options: Mapping[str, Any] | None = None,
    source_container: str | None = None,
    source_options: Mapping[str, Any] | None = None,
    tone_map: bool | None = None,
    deinterlace: bool = False,
    square_pixels: bool = False,
    color_matrix: str | None = None,
    decoder: str = "auto",
    threads: int | None = None,
    seed: int | None = None,
    timeout: float | None = 30.0,
) -> Transcoded:
    """Convert, resize, filter, trim, remux or edit a file, in one pass and in bounded memory.

    Frame times, audio and subtitle tracks, orientation, aspect ratio, colour tags, bit depth, tags and chapters are
    kept. A track that the destination can't hold is left out with a `MediaWarning`.

    Args:
        source: A path, a URL, bytes or another buffer, or an object with `read`. It need not seek.
        destination: A path, a URL, or an object with `write`. It can't be the source.
        start: The source's time, in seconds, to begin at.
        stop: The source's time to end just before.
        transforms: Steps from `mediaio.transforms`, or torchvision's twins. They follow `filter`.
        filter: An FFmpeg graph for the video, which may change its size and rate. Its time 0 is `start`.
        fn: Called in this thread with each chunk of `Frames`, after `transforms`. It returns as many frames, in any
            DLPack array; it may draw on `frames.data` and return that.
        codec: As in `Writer.add_video`, or "copy".
        audio_codec: As in `Writer.add_audio`, or "copy". By default audio is copied if nothing needs it encoded.
        device: "cpu", "cuda" or "cuda:N": where frames are decoded, transformed and given to `fn`.
        progress: True draws a bar. A callable is given a `Progress` a few times a second.
        overwrite: Whether a destination that exists may be replaced.
        crf: The video's quality: lower is better, and 0 is lossless.
        bit_rate: The video's bits a second, in place of `crf`.
        pixel_format: By default the source's, or the nearest that the encoder takes.
        options: FFmpeg's options for the video encoder, such as {"preset": "fast"}.
        audio_bit_rate: Bits a second for each audio track.
        audio_filter: An FFmpeg graph for each audio track.
        audio_options: FFmpeg's options for the audio encoder.
        sample_rate: The rate to resample to.
        channels: The number of channels to mix to.
        format: What `fn` is given and returns: "rgb", "bgr", "rgba", "gray" or "yuv".
        dtype: What `fn` is given. By default "uint8", or "uint16" if the source has more than 8 bits.
        layout: "NHWC" or "NCHW", for `fn`.
        chunk_size: How many frames `fn` is given at a time. By default 16, or fewer if they are large.
        video: False leaves the video out. So do `audio` and `subtitles`, for theirs.
        stream: The source's number for the video stream. By default, the main one.
        audio_stream: The numbers of the audio streams to keep. By default, all.
        metadata: Tags to add to the source's, or to remove with None.
        container: As in `Writer`, like `container_options`.
        source_container: What the readers call `container`. `source_options` are their `options`.
        tone_map: True makes HDR into 8-bit BT.709 SDR, after `filter` and `transforms`.
        deinterlace: As in `VideoReader`, like `square_pixels` and `color_matrix`. They come before `filter`.
        decoder: "auto", "nvdec", "software", or the name of an FFmpeg decoder.
        threads: The most threads for each of decoding, filtering and encoding.
        seed: Makes random transforms repeatable. They are drawn once for the whole video.
        timeout: How many seconds the source may send, or a connection take, nothing for.
    """
    if not (isinstance(progress, bool) or callable(progress) or progress is None):
        raise ArgumentTypeError(f"progress must be True, False or a function, not {progress!r}")
    check_picture_switches(tone_map, deinterlace, square_pixels)
    generator(seed)  # refuses a bad one
    low, high = bounds(optional_seconds("start", start), optional_seconds("stop", stop))
    settings = encoder_options(options)
    chain = normalise(transforms)
    request = TranscodeRequest(
        start=max(low, 0.0),
        stop=high,
        video=_switch("video", video),
        filter=None if filter is None else describe(filter),
        transforms=chain,
        seed=int.from_bytes(os.urandom(8)) if seed is None else seed,
        tone_map=None if tone_map is None else bool(tone_map),
        square_pixels=square_pixels,
        editing=_editing(fn, format, dtype, layout, chunk_size, chain),
        encoding=VideoEncoding(codec=codec, crf=crf, bit_rate=bit_rate, pixel_format=pixel_format, options=settings),
        device=(chosen := get_device(device)),
        decoding=DecodeOptions(
            stream=stream, decoder=decoder, device=chosen.name, threads=threads, color_matrix=color_matrix,
            deinterlace=deinterlace, alpha=None,
        ),
        audio=_switch("audio", audio),
        audio_streams=_stream_numbers(audio_stream),
        audio_encoding=AudioEncoding(
            codec=audio_codec,
            bit_rate=audio_bit_rate,
            filter=None if audio_filter is None else describe(audio_filter),
            options=encoder_options(audio_options),
            sample_rate=None if sample_rate is None else checked_count("sample_rate", sample_rate, MOST_RATE),
            channels=None if channels is None else checked_count("channels", channels, MOST_CHANNELS),
        ),
        subtitles=_switch("subtitles", subtitles),
    )  # fmt: skip
    changes = checked_mapping("metadata", metadata)
    if seed is not None and not chain:
        warn("seed has no effect, as there are no transforms")
    output = OutputFile(
        destination, container=container, overwrite=overwrite, options=container_options, timeout=timeout
    )
    if identity(source) == identity(destination):
        raise ArgumentError(f"{output.name} is the source itself. Write to another name, and rename that afterwards")
    with contextlib.ExitStack() as stack:
        opened = open_source(source, SourceOptions(source_container, source_options, timeout))
        stack.callback(opened.close)
        with translated(opened.name):
            reader = stack.enter_context(contextlib.closing(PacketReader(opened)))
        output.metadata = ffmpeg_options(tags.file_tags(reader, changes))
        job = TranscodeJob(reader, output, request)
        if progress is True:
            progress = stack.enter_context(contextlib.closing(Bar(output.name)))
        return job.run(progress or None)


def _count(name: str, value: object) -> int | None:
    return None if value is None else positive(name, value)


def _switch(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise ArgumentTypeError(f"{name} must be True or False, not a {type(value).__name__}")
    return value


def _stream_numbers(value: Any) -> tuple[int, ...] | None:
    if value is None:
        return None
    several = isinstance(value, Iterable) and not isinstance(value, str | numbers.Number)
    return tuple(dict.fromkeys(value)) if several else (value,)


def _editing(fn: Any, format: str, dtype: Any, layout: str, chunk_size: int | None, chain: Chain) -> Editing | None:
    if fn is None:
        if (format, layout) != ("rgb", "NHWC") or dtype is not None or chunk_size is not None:
            raise ArgumentError(
                "format, dtype, layout and chunk_size describe the arrays that fn is given, and there is no fn. "
                "pixel_format says what the file holds, and container what kind of file it is"
            )
        if any(isinstance(step, T.Normalize) for step in chain):
            raise ArgumentError("Normalize makes values that no file can hold; it is for an fn that undoes it")
        return None
    if not callable(fn):
        raise ArgumentTypeError(f"fn must be a function from Frames to an array, not {fn!r}")
    if layout == "CNHW":
        raise ArgumentError("layout='CNHW' is for the readers; fn is given 'NHWC' or 'NCHW'")
    checked = ArrayFormat(format, "uint8" if dtype is None else dtype, layout)
    return Editing(
        fn=fn,
        format=format,
        dtype=None if dtype is None else checked.dtype,
        layout=layout,
        chunk_size=_count("chunk_size", chunk_size),
    )
