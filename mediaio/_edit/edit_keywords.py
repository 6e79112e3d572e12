"""The types of `transcode`'s keyword arguments, for the functions that take them too."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from mediaio._edit.progress import Progress
from mediaio._filters.graph_description import Description
from mediaio._io.source_opening import SourceLike
from mediaio._read.frames import Frames
from mediaio._read.segments import Segment
from mediaio._types import ColorMatrix, Format, VideoDType, WrittenLayout
from mediaio._write.writer_keywords import EncodingKeywords


class _EditKeywords(EncodingKeywords, total=False):
    transforms: Any
    fn: Callable[[Frames], Any] | None
    overlay: Any
    burn_subtitles: str | os.PathLike[str] | None
    keyframe_interval: float | None
    web: bool
    audio_codec: str | None
    device: str
    progress: bool | Callable[[Progress], object]
    crf: float | None
    pixel_format: str | None
    audio_bit_rate: int | str | None
    audio_filter: Description | None
    audio_options: Mapping[str, Any] | None
    sample_rate: int | None
    channels: int | None
    format: Format
    dtype: VideoDType | None
    layout: WrittenLayout
    chunk_size: int | None
    video: bool
    audio: bool | SourceLike | Segment
    subtitles: bool | SourceLike
    stream: int | None
    audio_stream: int | Iterable[int] | None
    source_container: str | None
    source_options: Mapping[str, Any] | None
    tone_map: bool | None
    deinterlace: bool
    square_pixels: bool
    color_matrix: ColorMatrix | None
    decoder: str
    threads: int | None
    seed: int | None


class ConcatKeywords(_EditKeywords, total=False):
    start: float | None
    stop: float | None


class SplitKeywords(_EditKeywords, total=False):
    fps: float | None


class TranscodeOptions(ConcatKeywords, SplitKeywords, total=False):
    """`transcode`'s keyword arguments."""
