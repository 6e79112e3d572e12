"""transcode."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from mediaio._edit.edit_job import run_edit
from mediaio._edit.edit_options import EditOptions
from mediaio._edit.edit_output import Transcoded
from mediaio._edit.planning import EditPlanner
from mediaio._edit.progress import Progress
from mediaio._errors import ArgumentTypeError
from mediaio._filters.graph_description import Description
from mediaio._io.source_opening import SourceLike
from mediaio._read.frames import Frames
from mediaio._read.segments import Segment, as_segment
from mediaio._types import ColorMatrix, Format, VideoDType, WrittenLayout
from mediaio._write.destination_opening import DestinationLike


def transcode(
    source: SourceLike | Segment,
    destination: DestinationLike,
    *,
    start: float | None = None,
    stop: float | None = None,
    transforms: Any = (),
    filter: Description | None = None,
    fn: Callable[[Frames], Any] | None = None,
    fps: float | None = None,
    overlay: Any = None,
    burn_subtitles: str | os.PathLike[str] | None = None,
    keyframe_interval: float | None = None,
    web: bool = False,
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
    format: Format = "rgb",
    dtype: VideoDType | None = None,
    layout: WrittenLayout = "NHWC",
    chunk_size: int | None = None,
    video: bool = True,
    audio: bool | SourceLike | Segment = True,
    subtitles: bool | SourceLike = True,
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
    color_matrix: ColorMatrix | None = None,
    decoder: str = "auto",
    threads: int | None = None,
    seed: int | None = None,
    timeout: float | None = 30.0,
) -> Transcoded:
    """Convert, resize, filter, trim, remux or edit a file, in one pass and in bounded memory.

    Frame times, audio and subtitle tracks, orientation, aspect ratio, colour tags, bit depth, tags and chapters are
    kept. A track that the destination can't hold is left out with a `MediaWarning`.

    Args:
        source: A path, a URL, bytes or another buffer, or an object with `read`. It need not seek. A `Segment`
            stands for its span.
        destination: A path, a URL, or an object with `write`. It can't be the source.
        start: The source's time, in seconds, to begin at.
        stop: The source's time to end just before.
        transforms: Steps from `mediaio.transforms`, or torchvision's twins. They follow `filter`.
        filter: An FFmpeg graph for the video, which may change its size and rate. Its time 0 is `start`.
        fn: Called in this thread with each chunk of `Frames`, after `transforms`. It returns as many frames, in any
            DLPack array; it may draw on `frames.data` and return that.
        fps: A constant rate to bring the video to, by repeating or dropping frames.
        overlay: A picture's file, an array, an `Overlay` that places one, or a list of them, to draw over the result.
        burn_subtitles: A file whose subtitles are drawn over the result, by the source's clock.
        keyframe_interval: The seconds from one keyframe to the next.
        web: Write what every browser plays: 8-bit 4:2:0 in BT.709, progressive, with square pixels and an even size.
        codec: As in `Writer.add_video`; "copy"; or "smart", which encodes only the GOPs that a cut goes through.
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
        video: False leaves the video out.
        audio: False leaves it out. A source or a `Segment` takes its place, from the result's start until its end.
        subtitles: False leaves them out. A file takes their place, by the source's clock.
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
    arguments = dict(locals())
    del arguments["source"], arguments["destination"]
    edit = EditOptions(**arguments)
    with EditPlanner(edit) as planner:
        file = planner.file(destination)
        return run_edit([planner.output(file, planner.pieces(as_segment(source), file))], edit.progress)[0]


def edit_options(function: str, given: Mapping[str, Any]) -> EditOptions:
    """From the keywords of a function that takes `transcode`'s."""
    defaults = transcode.__kwdefaults__ or {}
    if unknown := [name for name in given if name not in defaults]:
        raise ArgumentTypeError(f"{function}() got an unexpected keyword argument {unknown[0]!r}")
    return EditOptions(**{**defaults, **given})
