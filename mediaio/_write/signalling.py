"""What a video stream says of itself besides its colour tags: field order, HDR10's metadata, crop and Dolby Vision.

Each is carried by some bitstreams and some containers. Where neither can, there is a warning.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from mediaio._convert import Orientation
from mediaio._errors import warn
from mediaio._write import colour_tags
from mediaio._write.containers import MP4_FAMILY
from mediaio._write.video_plan import VideoPlan
from mediaio_ext.core.descriptions import MuxerInfo
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.stream_description import FFMPEG_KNOWS_CROP
from mediaio_ext.demux.stream_header import ContentLightLevel, MasteringDisplay, StreamHeader
from mediaio_ext.encode.muxer import keeps_display_matrix

PROGRESSIVE = "progressive"
_TAGGED_CONTAINERS = {"mp4", "mov", "matroska", "webm"}
_FIELD_CONTAINERS = {"mov", "matroska", "webm", "yuv4mpegpipe", "mxf"}
_FIELD_CODECS = {"h264", "hevc", "mpeg2video", "mpeg4", "prores", "dnxhd", "dvvideo", "ffv1", "vc1", "mjpeg", "utvideo"}
# The flags with which an encoder codes fields. NVENC is not among them, as recent GPUs refuse to.
_FIELD_FLAGS = {
    **dict.fromkeys(("libx264", "libx264rgb", "mpeg2video", "mpeg4"), "+ildct+ilme"),
    **dict.fromkeys(("prores", "prores_aw", "prores_ks"), "+ildct"),
    **dict.fromkeys(("ffv1", "dvvideo"), ""),
}
_LIGHT_CONTAINERS = _TAGGED_CONTAINERS | {"mxf"}
# Each library's option, and its keys for the mastering display and the light level.
_LIGHT_PARAMETERS = {
    "libx265": ("x265-params", "master-display", "max-cll"),
    "libx264": ("x264-params", "mastering-display", "cll"),
    "libsvtav1": ("svtav1-params", "mastering-display", "content-light"),
}


def is_interlaced(field_order: str | None) -> bool:
    return field_order not in (None, PROGRESSIVE)


@dataclass(frozen=True, kw_only=True)
class Signals:
    """What an encoded stream is to say of itself. The fields are `StreamHeader`'s."""

    field_order: str | None = None
    mastering_display: MasteringDisplay | None = None
    content_light_level: ContentLightLevel | None = None

    @classmethod
    def of(cls, header: StreamHeader) -> Signals:
        level = header.content_light_level
        return cls(
            field_order=header.field_order if is_interlaced(header.field_order) else None,
            mastering_display=header.mastering_display,
            content_light_level=level if level and (level.max_content or level.max_average) else None,
        )

    @property
    def has_light(self) -> bool:
        return bool(self.mastering_display or self.content_light_level)

    def without_light(self) -> Signals:
        return Signals(field_order=self.field_order)

    def with_rows_moved(self, name: str) -> Signals:
        """For pictures whose fields no longer lie in alternate rows."""
        if not is_interlaced(self.field_order):
            return self
        warn(f"{name} is interlaced, and resizing, cropping or turning it mixes its fields; pass deinterlace=True")
        return replace(self, field_order=PROGRESSIVE)


def encoded_field_order(signals: Signals, codec: str) -> str | None:
    """The name that the ffmpeg command gives it: JPEG stores its fields apart, and other codecs interleave them."""
    order = signals.field_order
    if order is None or order == PROGRESSIVE:
        return order
    return order[0] * 2 if codec == "mjpeg" else "tb" if order[0] == "t" else "bt"


def encoder_options(signals: Signals, plan: VideoPlan, height: int, container: MuxerInfo, name: str) -> dict[str, str]:
    """The options that put the signals into the bitstream. Warns of those that the file will lack."""
    traits, options = plan.traits, {}
    if is_interlaced(signals.field_order):
        flags = _FIELD_FLAGS.get(traits.name)
        if traits.codec == "h264" and (height % 4 or "baseline" in str(plan.options)):
            flags = None
        if flags:
            options["flags"] = flags
        # Decoders of the lossy codecs take no notice of the container's field order.
        if flags is None and (traits.lossy or container.name not in _FIELD_CONTAINERS):
            warn(
                f"{name} is interlaced, but {traits.name} can't say so here, and players will show it combed. "
                "Pass deinterlace=True"
            )
    if signals.has_light:
        option, *keys = _LIGHT_PARAMETERS.get(traits.name, ("",))
        if option in traits.options:
            values = zip(keys, _light_values(signals, traits.name), strict=True)
            options[option] = ":".join(f"{key}={value}" for key, value in values if value)
        elif container.name not in _LIGHT_CONTAINERS:
            warn(f"{name} loses HDR10's metadata, which {traits.name} can't carry; write .mp4 or .mkv, or use 'hevc'")
    return {key: value for key, value in options.items() if value}


def _light_values(signals: Signals, encoder: str) -> tuple[str | None, str | None]:
    display, level = signals.mastering_display, signals.content_light_level
    light = f"{level.max_content},{level.max_average}" if level else None
    if display is None:
        return None, light

    def pair(first: float, second: float, parts: int) -> str:
        whole = encoder != "libsvtav1"  # x264 and x265 take the SEI message's own units.
        return f"({round(first * parts)},{round(second * parts)})" if whole else f"({first:.6f},{second:.6f})"

    colours = {"G": "green", "B": "blue", "R": "red", "WP": "white_point"}
    text = "".join(
        letter + pair(getattr(display, f"{colour}_x"), getattr(display, f"{colour}_y"), 50_000)
        for letter, colour in colours.items()
    )
    # x264 refuses a display without a range, which Matroska allows.
    usable = display.max_luminance > display.min_luminance
    return f"{text}L{pair(display.max_luminance, display.min_luminance, 10_000)}" if usable else None, light


def lost_in_encode(header: StreamHeader, *, maps_tones: bool) -> Iterator[str]:
    """A stream's dynamic HDR metadata. Tone mapping asks for plain SDR, which has no use for it."""
    if (dolby := header.dolby_vision) and not dolby.bl_signal_compatibility_id:
        yield "Dolby Vision, without which its colours are wrong"
    elif dolby and not maps_tones:
        yield "Dolby Vision"
    if header.hdr10_plus and not maps_tones:
        yield "HDR10+ metadata"


def copy_loses_crop(header: StreamHeader, container: MuxerInfo) -> bool:
    return any(header.crop) and not (FFMPEG_KNOWS_CROP and container.name in _TAGGED_CONTAINERS)


def copy_loses_orientation(header: StreamHeader, container: MuxerInfo) -> bool:
    turned = Orientation.from_matrix(header.display_matrix) != Orientation()
    return turned and container.name not in MP4_FAMILY and not keeps_display_matrix(container.name)


def lost_in_copy(header: StreamHeader, codec: Codec, first: Packets, container: MuxerInfo) -> Iterator[str]:
    """What only the source's container says of a stream, and this one can't. `first` is its first copied packet."""
    name = container.name
    if copy_loses_crop(header, container):
        yield "its crop, and is shown whole (encode it, or with FFmpeg 7.1 or later write .mp4 or .mkv)"
    if is_interlaced(header.field_order) and header.codec not in _FIELD_CODECS and name not in _FIELD_CONTAINERS:
        yield "its field order (write .mkv or .mov)"
    if (signals := Signals.of(header)).has_light and name not in _LIGHT_CONTAINERS:
        display, level = bits.light_messages(codec, first)
        if (signals.mastering_display and not display) or (signals.content_light_level and not level):
            yield "HDR10's metadata (write .mp4 or .mkv)"
    if header.dolby_vision and name not in ("mp4", "matroska"):
        yield "Dolby Vision's configuration record (write .mp4 or .mkv)"
    is_yuv = (header.pixel_format or "").startswith(("yuv", "yuy", "uyv", "nv"))
    if is_yuv and (lost := colour_tags.lost_tag(header.codec, container, codec.colour)):
        yield f"its {lost}, and is shown in other colours (write .mkv, or encode it)"
