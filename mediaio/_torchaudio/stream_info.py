"""What a StreamReader says of its source's streams and of its outputs. The names are torchaudio's."""

from __future__ import annotations

from dataclasses import dataclass

from mediaio._convert.orientation import Orientation
from mediaio_ext.demux.stream_header import StreamHeader


@dataclass(frozen=True)
class SourceStream:
    """A stream of the source. Numbers that the source does not state are 0."""

    media_type: str
    codec: str
    codec_long_name: str
    format: str | None
    bit_rate: int
    num_frames: int
    bits_per_sample: int
    metadata: dict[str, str]


@dataclass(frozen=True)
class SourceAudioStream(SourceStream):
    sample_rate: float
    num_channels: int


@dataclass(frozen=True)
class SourceVideoStream(SourceStream):
    width: int
    height: int
    frame_rate: float


@dataclass(frozen=True)
class OutputStream:
    """An output. `filter_description` is its graph, or one that would do the same."""

    source_index: int
    filter_description: str
    media_type: str
    format: str


@dataclass(frozen=True)
class OutputAudioStream(OutputStream):
    sample_rate: float
    num_channels: int


@dataclass(frozen=True)
class OutputVideoStream(OutputStream):
    width: int
    height: int
    frame_rate: float


def source_stream(header: StreamHeader) -> SourceStream:
    common = (
        header.media_type, header.codec, header.codec_long_name, header.pixel_format or header.sample_format,
        header.bit_rate, header.frame_count, header.bits_per_sample, dict(header.metadata),
    )  # fmt: skip
    if header.media_type == "audio":
        return SourceAudioStream(*common, float(header.sample_rate), header.channels)
    if header.media_type == "video":
        height, width = Orientation.from_matrix(header.display_matrix).displayed(*header.cropped_size)
        return SourceVideoStream(*common, width, height, float(header.frame_rate or 0))
    return SourceStream(*common)
