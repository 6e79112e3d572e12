"""The types of the keyword arguments that functions hand on to a reader. Those that name some leave them out."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, TypedDict

from mediaio._filters.graph_description import Description
from mediaio._types import AudioDType, AudioOnError, ColorMatrix, Format, Layout, VideoDType, VideoOnError


class _StreamKeywords(TypedDict, total=False):
    stream: int | None
    filter: Description | None
    container: str | None
    options: Mapping[str, Any] | None
    timeout: float | None
    index_cache: str | os.PathLike[str] | bool | None


class _DecodingKeywords(_StreamKeywords, total=False):
    threads: int | None
    on_error: VideoOnError
    color_matrix: ColorMatrix | None
    tone_map: bool | None
    deinterlace: bool
    square_pixels: bool
    scan: bool


class ShotKeywords(_DecodingKeywords, total=False):
    decoder: str
    seed: int | None


class FrameKeywords(_DecodingKeywords, total=False):
    format: Format
    dtype: VideoDType
    layout: Layout


class VideoReaderOptions(FrameKeywords, ShotKeywords, total=False):
    """`VideoReader`'s keyword arguments."""

    device: str
    transforms: Any


class SampleKeywords(_StreamKeywords, total=False):
    dtype: AudioDType
    on_error: AudioOnError
    continuous: bool


class AudioReaderOptions(SampleKeywords, total=False):
    """`AudioReader`'s keyword arguments."""

    sample_rate: int | None
    channels: int | None
