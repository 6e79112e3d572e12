"""What FFmpeg says about its muxers, encoders and pixel formats. All names are FFmpeg's."""

from dataclasses import dataclass
from typing import NamedTuple


class Colour(NamedTuple):
    """A picture's tags, as FFmpeg's codes. The defaults all mean "not specified"."""

    matrix: int = 2
    range: int = 0
    primaries: int = 2
    transfer: int = 2
    chroma_location: int = 0


class Chapter(NamedTuple):
    """Its times are in seconds, by the container's clock."""

    start: float
    stop: float
    metadata: dict[str, str]


@dataclass(frozen=True, slots=True, kw_only=True)
class MuxerInfo:
    """The codecs are its defaults: None where it holds no stream of that kind."""

    name: str
    video_codec: str | None
    audio_codec: str | None
    subtitle_codec: str | None
    global_header: bool
    opens_files: bool
    timestamps: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class EncoderTraits:
    """An empty tuple means that the encoder sets no limit, or does not say."""

    name: str
    codec: str
    media_type: str
    hardware: bool
    experimental: bool
    lossy: bool
    formats: tuple[str, ...]
    sample_rates: tuple[int, ...]
    layouts: tuple[tuple[str, int], ...]
    """Each with its number of channels."""
    options: frozenset[str]
    largest_cq: int = 0
    """Where NVENC's scale of quality ends, which for AV1 depends on FFmpeg's version."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PixelLayout:
    """`family` is "rgb", "yuv" or "gray". `direct` says whether our own kernel can write it."""

    name: str
    family: str
    depth: int
    alpha: bool
    chroma_shift: tuple[int, int]
    direct: bool
