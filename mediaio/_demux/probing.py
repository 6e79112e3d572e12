"""`probe`, and the descriptions that it returns."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from mediaio._demux.packet_inspector import Inspector
from mediaio._demux.packet_reader import PacketReader
from mediaio._demux.picture_format import PictureFormat, check_refusal
from mediaio._demux.stream_choice import default_stream
from mediaio._errors import FormatError, LimitError
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.source import SourceOptions
from mediaio._io.source_opening import SourceLike, open_source
from mediaio._public import public
from mediaio_ext.core.errors import FFmpegError
from mediaio_ext.demux.container import bit_depth
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.stream_header import NO_CROP, ContentLightLevel, DolbyVision, MasteringDisplay, StreamHeader

# The packets through which a stream of unknown size is searched for a keyframe.
_LONGEST_SEARCH = 1000

for _part in (MasteringDisplay, ContentLightLevel, DolbyVision):
    public(_part)


@public
@dataclass(frozen=True, kw_only=True)
class StreamInfo:
    """One stream, as its header describes it. What the file does not say is None."""

    index: int
    """The container's number for it, which `stream=` takes."""
    media_type: str
    """One of video, audio, subtitle, data, attachment and unknown."""
    codec: str
    duration: float | None
    """In seconds."""
    bit_rate: int | None
    """In bits per second."""
    default: bool
    """Whether the file marks it as the one to play."""
    metadata: dict[str, str] = field(hash=False)
    codec_tag: str | None = None
    """The container's own code for the codec (its FourCC), such as "avc1"."""
    encrypted: bool = False

    def to_dict(self) -> dict[str, Any]:
        """The fields, as data that `json.dumps` takes."""
        return dataclasses.asdict(self)


@public
@dataclass(frozen=True, kw_only=True)
class VideoInfo(StreamInfo):
    """A video stream. The names of pixel formats and colour tags are FFmpeg's."""

    width: int
    """As displayed, so after the container's crop and the rotation."""
    height: int
    fps: float | None
    """The average frame rate."""
    frame_count: int | None
    """What the header claims. `len(VideoReader(source))` is exact."""
    pixel_format: str | None
    bit_depth: int | None
    rotation: int
    """0, 90, 180 or 270: the degrees counter-clockwise by which the stored picture is turned for display."""
    mirrored: bool
    """Whether the stored picture is also mirrored for display."""
    pixel_aspect_ratio: float
    """The width of a displayed pixel over its height. It is reported, not applied."""
    color_space: str | None
    color_range: str | None
    color_primaries: str | None
    color_transfer: str | None
    attached_picture: bool
    """Whether it is cover art."""
    field_order: str | None = None
    """As ffprobe names it: "progressive"; or for interlaced video "tt", "bb", "tb" or "bt"."""
    mastering_display: MasteringDisplay | None = None
    content_light_level: ContentLightLevel | None = None
    dolby_vision: DolbyVision | None = None


@public
@dataclass(frozen=True, kw_only=True)
class AudioInfo(StreamInfo):
    """An audio stream."""

    sample_rate: int
    channels: int
    sample_format: str | None
    channel_layout: str | None = None
    """FFmpeg's name, such as "stereo" or "5.1(side)". None where the file gives only the number of channels."""


@public
@dataclass(frozen=True, kw_only=True)
class MediaInfo:
    """A source and its streams."""

    format: str
    """The name of FFmpeg's demuxer, such as "matroska,webm"."""
    duration: float | None
    """In seconds, as the container states or FFmpeg estimates it."""
    bit_rate: int | None
    metadata: dict[str, str] = field(hash=False)
    streams: tuple[StreamInfo, ...]
    video: VideoInfo | None
    """The video stream that is read by default. Cover art does not count."""
    audio: AudioInfo | None
    """The audio stream that is read by default."""

    def to_dict(self) -> dict[str, Any]:
        """The fields, as data that `json.dumps` takes."""
        return {**dataclasses.asdict(self), "streams": [stream.to_dict() for stream in self.streams]}


def probe(
    source: SourceLike,
    *,
    container: str | None = None,
    options: Mapping[str, Any] | None = None,
    timeout: float | None = 30.0,
) -> MediaInfo:
    """Describe a source from its headers and first packets.

    Args:
        source: A path, a URL, bytes or another buffer, or an object with `read`.
        container: The name of FFmpeg's demuxer, where the content does not tell.
        options: The demuxer's options, and `headers`, `ca_file` or `storage_options` for a URL.
        timeout: The seconds for which the source may send nothing, or None to wait for ever.
    """
    opening = SourceOptions(container, options, timeout)
    with contextlib.closing(open_source(source, opening)) as opened, translated(opened.name):
        reader = PacketReader(opened)
        demuxer, headers = reader.container, reader.headers
        video, audio = default_stream(headers, "video"), default_stream(headers, "audio")
        # A stream that has yet to show a picture may never do so, and only a local file is cheap to search.
        worth_reading = video is not None and (video.pixel_format or (opened.seekable and not opened.remote))
        if video is not None and worth_reading and (picture := _first_picture(reader, video)):
            video = headers[video.index] = as_decoded(video, picture)
        if all(map(_is_blank, headers)):
            check_refusal(reader.complaint, opened.name)
            raise FormatError(
                f"{opened.name} was taken for {demuxer.format_name}, but has no stream that FFmpeg can make out. "
                "It is damaged, or is not media."
            )
        return MediaInfo(
            format=demuxer.format_name,
            duration=reader.duration,
            bit_rate=demuxer.bit_rate or None,
            metadata=demuxer.metadata(),
            streams=tuple(map(stream_info, headers)),
            video=None if video is None else video_info(video),
            audio=None if audio is None else audio_info(audio),
        )


def _first_picture(reader: PacketReader, header: StreamHeader) -> PictureFormat | None:
    """The format at the first entry point, if one comes soon and can be decoded."""
    codec = reader.codecs[header.index]
    if not codec.decoders() or header.index in reader.locked:
        return None
    reader.select([header.index])
    inspector = Inspector(codec, reader.name)
    with contextlib.suppress(LimitError, FormatError, FFmpegError):
        for _ in range(1 if header.width else _LONGEST_SEARCH):
            batch = Packets(1)
            more = reader.read_on(batch, header.index, 1)
            inspector.inspect(batch)
            if inspector.sections or not more:
                break
    return inspector.sections[0].format if inspector.sections else None


def as_decoded(header: StreamHeader, picture: PictureFormat) -> StreamHeader:
    """A video stream's header, corrected by one of its pictures, which may also carry an orientation."""
    tags = ("height", "width", "pixel_format", "color_space", "color_range", "color_primaries", "color_transfer")
    changes: dict[str, Any] = {name: getattr(picture, name) for name in tags}
    changes = {name: None if value == "unknown" else value for name, value in changes.items()}
    aspect = header.sample_aspect_ratio or (Fraction(*picture.aspect) if min(picture.aspect) > 0 else None)
    matrix = picture.display_matrix or header.display_matrix
    # For a stream of which it has seen nothing, FFmpeg gives the container's clock as the frame rate.
    rate = header.frame_rate if header.width else None
    header = dataclasses.replace(header, **changes, display_matrix=matrix, sample_aspect_ratio=aspect, frame_rate=rate)
    return header if min(header.cropped_size) > 0 else dataclasses.replace(header, crop=NO_CROP)


def stream_info(header: StreamHeader) -> StreamInfo:
    """The public description of any stream."""
    if header.media_type == "video":
        return video_info(header)
    return audio_info(header) if header.media_type == "audio" else StreamInfo(**_common(header))


def video_info(header: StreamHeader) -> VideoInfo:
    """The public description of a video stream."""
    rotation, mirrored = orientation_of(header.display_matrix)
    sideways = rotation in (90, 270)
    aspect, (height, width) = header.sample_aspect_ratio or 1, header.cropped_size
    return VideoInfo(
        **_common(header),
        width=height if sideways else width,
        height=width if sideways else height,
        fps=None if header.frame_rate is None else float(header.frame_rate),
        frame_count=header.frame_count or None,
        pixel_format=header.pixel_format,
        bit_depth=None if header.pixel_format is None else bit_depth(header.pixel_format),
        rotation=rotation,
        mirrored=mirrored,
        pixel_aspect_ratio=float(1 / aspect if sideways else aspect),
        color_space=header.color_space,
        color_range=header.color_range,
        color_primaries=header.color_primaries,
        color_transfer=header.color_transfer,
        attached_picture=header.attached_picture,
        field_order=header.field_order,
        mastering_display=header.mastering_display,
        content_light_level=header.content_light_level,
        dolby_vision=header.dolby_vision,
    )


def audio_info(header: StreamHeader) -> AudioInfo:
    """The public description of an audio stream."""
    return AudioInfo(
        **_common(header),
        sample_rate=header.sample_rate,
        channels=header.channels,
        sample_format=header.sample_format,
        channel_layout=header.channel_layout,
    )


def orientation_of(matrix: Sequence[int] | None) -> tuple[int, bool]:
    """A display matrix as ffprobe's rotation, to the nearest quarter turn from 0 to 270, and whether it mirrors."""
    if matrix is None:
        return 0, False
    a, b, _, c, d = matrix[:5]
    x_scale, y_scale = math.hypot(a, c), math.hypot(b, d)
    if not (x_scale and y_scale):
        return 0, False
    return round(-math.degrees(math.atan2(b / y_scale, a / x_scale)) / 90) % 4 * 90, a * d < b * c


def _common(header: StreamHeader) -> dict[str, Any]:
    return {
        "index": header.index,
        "media_type": header.media_type,
        "codec": header.codec,
        "duration": None if header.duration is None else float(header.duration * header.time_base),
        "bit_rate": header.bit_rate or None,
        "default": header.default,
        "metadata": dict(header.metadata),
        "codec_tag": header.codec_tag or None,
        "encrypted": header.encrypted,
    }


def _is_blank(header: StreamHeader) -> bool:
    """Demuxers of raw streams and pictures announce a stream whatever the bytes are."""
    return not {"video": header.width, "audio": header.sample_rate and header.channels}.get(header.media_type, True)


def codec_name(stream: StreamHeader | StreamInfo) -> str:
    """For people. A codec that FFmpeg does not know goes by its tag."""
    return f"unknown codec {stream.codec_tag}" if stream.codec == "unknown" and stream.codec_tag else stream.codec
