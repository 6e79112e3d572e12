"""TorchCodec's descriptions of containers and streams, from the streams' headers."""

from __future__ import annotations

import contextlib
import dataclasses
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from mediaio._demux.probing import as_decoded, video_info
from mediaio._demux.stream_choice import best_stream
from mediaio._index.timeline import Timeline
from mediaio._read.audio_reader import AudioReader
from mediaio._read.video_reader import VideoReader
from mediaio.integrations._errors import runtime_errors
from mediaio.integrations._streams import ContainerClock, open_seekable, packets_of, probed
from mediaio.integrations.torchcodec._results import Record
from mediaio_ext.demux.stream_header import StreamHeader


@dataclass(repr=False)
class StreamMetadata(Record):
    """What the header says of a stream of any type. Times are the container's own."""

    duration_seconds_from_header: float | None
    begin_stream_seconds_from_header: float | None
    bit_rate: float | None
    codec: str | None
    time_base: Fraction | None
    stream_index: int
    media_type: str


@dataclass(repr=False)
class VideoStreamHeaderMetadata(StreamMetadata):
    """What the header says of a video stream. The size is as displayed, and `rotation` is counter-clockwise."""

    width: int | None
    height: int | None
    num_frames_from_header: int | None
    average_fps_from_header: float | None
    pixel_aspect_ratio: Fraction | None
    rotation: float | None
    color_primaries: str | None
    color_space: str | None
    color_transfer_characteristic: str | None
    pixel_format: str | None


@dataclass(repr=False)
class VideoStreamMetadata(VideoStreamHeaderMetadata):
    """A `VideoDecoder`'s stream. These further fields come from the index, and so are exact."""

    begin_stream_seconds_from_content: float | None
    end_stream_seconds_from_content: float | None
    num_frames_from_content: int | None
    duration_seconds: float
    begin_stream_seconds: float
    end_stream_seconds: float
    num_frames: int
    average_fps: float | None


@dataclass(repr=False)
class AudioStreamHeaderMetadata(StreamMetadata):
    """What the header says of an audio stream."""

    sample_rate: int | None
    num_channels: int | None
    sample_format: str | None


@dataclass(repr=False)
class AudioStreamMetadata(AudioStreamHeaderMetadata):
    """An `AudioDecoder`'s stream, before any resampling or mixing. The duration is the header's or the container's."""

    duration_seconds: float | None
    begin_stream_seconds: float | None


@dataclass(repr=False)
class DemuxerMetadata(Record):
    """What the header says of a container."""

    duration_seconds_from_header: float | None
    bit_rate_from_header: float | None
    best_video_stream_index: int | None
    best_audio_stream_index: int | None


@dataclass(repr=False)
class ContainerMetadata(DemuxerMetadata):
    """A container and all its streams."""

    streams: list[StreamMetadata]


@runtime_errors()
def get_container_metadata(source: Any) -> ContainerMetadata:
    """Describe a source from its headers."""
    with contextlib.closing(open_seekable(source)) as opened:
        reader = probed(opened)
        video, audio = (best_stream(reader.headers, media_type) for media_type in ("video", "audio"))
        return ContainerMetadata(
            duration_seconds_from_header=reader.duration or None,
            bit_rate_from_header=reader.container.bit_rate or None,
            best_video_stream_index=None if video is None else video.index,
            best_audio_stream_index=None if audio is None else audio.index,
            streams=list(map(_from_header, reader.headers)),
        )


def video_metadata(reader: VideoReader, timeline: Timeline, *, with_content: bool) -> VideoStreamMetadata:
    """`timeline` has the container's times."""
    video = reader._open_access().video
    header, picture = video.header, video.first.format
    # Probing decodes a frame. An MP4 of H.264 or HEVC whose rate is constant says enough without that.
    if header.base_frame_rate is None or header.start_time is None or header.codec not in ("h264", "hevc"):
        header = probed(video.packets.source).headers[header.index]
    if header.codec in ("h264", "hevc") or header.pixel_format is None:
        aspect = Fraction(*picture.aspect) if min(picture.aspect) > 0 else header.codec_aspect_ratio
        header = dataclasses.replace(as_decoded(header, picture), codec_aspect_ratio=aspect)
    begin, end, count = float(timeline.timestamps[0]), timeline.end, len(timeline)
    return VideoStreamMetadata(
        **vars(stated := _from_video_header(header)),
        begin_stream_seconds_from_content=begin if with_content else None,
        end_stream_seconds_from_content=end if with_content else None,
        num_frames_from_content=count if with_content else None,
        duration_seconds=end - begin,
        begin_stream_seconds=begin,
        end_stream_seconds=end,
        num_frames=count,
        average_fps=count / (end - begin) if end > begin else stated.average_fps_from_header,
    )


def audio_metadata(reader: AudioReader) -> AudioStreamMetadata:
    packets = packets_of(reader)
    container = packets.reader if packets.header.sample_format else probed(packets.source)
    stated = _from_header(container.headers[packets.stream])
    return AudioStreamMetadata(
        **vars(stated),
        duration_seconds=stated.duration_seconds_from_header or container.duration or None,
        begin_stream_seconds=stated.begin_stream_seconds_from_header or 0.0,
    )


def _from_header(header: StreamHeader) -> StreamMetadata:
    if header.media_type == "video":
        return _from_video_header(header)
    if header.media_type == "audio":
        return AudioStreamHeaderMetadata(
            **_common(header), sample_rate=header.sample_rate, num_channels=header.channels,
            sample_format=header.sample_format,
        )  # fmt: skip
    return StreamMetadata(**_common(header))


def _from_video_header(header: StreamHeader) -> VideoStreamHeaderMetadata:
    info = video_info(header)
    return VideoStreamHeaderMetadata(
        **_common(header),
        width=info.width,
        height=info.height,
        num_frames_from_header=info.frame_count,
        average_fps_from_header=float(header.base_frame_rate) if header.base_frame_rate else None,
        pixel_aspect_ratio=header.codec_aspect_ratio or Fraction(0),
        rotation=None if header.display_matrix is None else (info.rotation + 180.0) % 360 - 180,
        color_primaries=info.color_primaries,
        color_space=info.color_space,
        color_transfer_characteristic=info.color_transfer,
        pixel_format=info.pixel_format,
    )


def _common(header: StreamHeader) -> dict[str, Any]:
    seconds = ContainerClock(0.0, header.time_base).seconds
    return {
        "duration_seconds_from_header": seconds(header.duration) if (header.duration or 0) > 0 else None,
        "begin_stream_seconds_from_header": None if header.start_time is None else seconds(header.start_time),
        "bit_rate": float(header.bit_rate),
        "codec": "none" if header.codec == "unknown" else header.codec,
        "time_base": header.time_base,
        "stream_index": header.index,
        "media_type": header.media_type,
    }
