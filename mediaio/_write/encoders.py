"""Finds the encoders for a name, and checks their options."""

from __future__ import annotations

import difflib
import functools
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from mediaio._errors import ArgumentError, ArgumentTypeError, EncodeError, NoSuchEncoderError
from mediaio._io.ffmpeg_errors import translated
from mediaio._public import public
from mediaio._write.containers import PICTURE_FORMATS, can_hold, raw_formats
from mediaio_ext.core.descriptions import EncoderTraits, MuxerInfo
from mediaio_ext.encode import encoder

_ALIASES = {"h265": "hevc", "avc": "h264", "jpeg": "mjpeg", "jpg": "mjpeg", "wav": "pcm_s16le", "pcm": "pcm_s16le"}
# Where a codec has several encoders, the better or faster first.
_PREFERRED = ("libx264", "libsvtav1", "libaom-av1", "prores_ks")
_COMMON = {
    "video": ("h264", "hevc", "vp9", "av1", "vp8", "mpeg4", "prores", "ffv1", "mjpeg", "png", "gif", "theora"),
    "audio": ("aac", "opus", "mp3", "vorbis", "flac", "alac", "ac3", "pcm_s16le", "pcm_f32le"),
}
_PICTURE_LIBRARIES = {"webp": "libwebp", "jpegxl": "libjxl", "av1": "libaom or SVT-AV1"}
# These wrap a device, but older releases of FFmpeg don't mark them as hardware.
_DEVICES = ("_omx", "_v4l2m2m", "_mf", "_videotoolbox")


@public
@dataclass(frozen=True)
class EncoderInfo:
    """Which encoder a stream has, and why."""

    name: str
    """FFmpeg's name for it."""
    hardware: bool
    reason: str


@functools.cache
def all_encoders() -> dict[str, EncoderTraits]:
    return {traits.name: traits for traits in encoder.encoders()}


def software_encoders(codec: str) -> list[EncoderTraits]:
    found = [
        traits
        for traits in all_encoders().values()
        if traits.codec == codec and not traits.hardware and not traits.name.endswith((*_DEVICES, "264rgb"))
    ]
    rank = {name: place for place, name in enumerate(_PREFERRED)}
    return sorted(found, key=lambda traits: (traits.experimental, rank.get(traits.name, len(rank))))


def alternatives(media_type: str, container: MuxerInfo) -> list[EncoderTraits]:
    """The well-known encoders that this FFmpeg has and the container takes."""
    return [
        traits for codec in _COMMON[media_type] if can_hold(container, codec) for traits in software_encoders(codec)
    ]


def listing(encoders: Iterable[EncoderTraits]) -> str:
    return ", ".join(repr(traits.name) for traits in encoders) or "none"


def find_encoders(codec: object, media_type: str, container: MuxerInfo, name: str) -> list[EncoderTraits]:
    """The encoders that `codec` stands for, the best first. It names an encoder or a codec; None leaves the choice."""
    default = container.video_codec if media_type == "video" else container.audio_codec
    if default is None:
        raise ArgumentError(f"{name}: the container {container.name!r} holds no {media_type}; try .mp4 or .mkv")
    others = alternatives(media_type, container)
    if codec is None:
        # A picture's extension names its codec, so no other will do.
        found = software_encoders(default) or ([] if container.name in PICTURE_FORMATS else others[:1])
        codec = default
        if not found and default in _PICTURE_LIBRARIES:
            raise NoSuchEncoderError(
                f"{name}: this FFmpeg can't write {default}, as it was built without {_PICTURE_LIBRARIES[default]}. "
                "Write .png or .jpg, or install mediaio with an FFmpeg that has it"
            )
    elif not isinstance(codec, str):
        raise ArgumentTypeError(f"codec must be a name such as 'h264' or 'aac', not {codec!r}")
    else:
        named = all_encoders().get(codec)
        # "opus" and "vorbis" also name FFmpeg's own experimental encoders, which are not what is meant.
        exact = named is not None and not (named.experimental and named.codec == codec)
        found = [named] if named and exact else software_encoders(_ALIASES.get(codec.lower(), codec.lower()))
    if not found or found[0].media_type != media_type:
        raise NoSuchEncoderError(
            f"{name}: this FFmpeg has no {media_type} encoder for {codec!r}. "
            f"Among those that it has, the container {container.name!r} takes {listing(others)}"
        )
    if not can_hold(container, found[0].codec):
        raise NoSuchEncoderError(
            f"{name}: the container {container.name!r} can't hold {found[0].codec}. "
            f"Write a .mkv file, or use one of {listing(others)}"
        )
    return [replace(one, formats=raw_formats(container)) if one.codec == "rawvideo" else one for one in found]


def check_options(traits: EncoderTraits, options: Mapping[str, str], name: str) -> None:
    for key in options:
        if key not in traits.options:
            nearest = ", ".join(map(repr, difflib.get_close_matches(key, traits.options, 3, 0)))
            raise ArgumentError(
                f"{name}: {traits.name} has no option {key!r}; the nearest are {nearest}. "
                f"`ffmpeg -h encoder={traits.name}` lists its own"
            )
    with translated(f"{name}: an option of {traits.name} has a bad value", ArgumentError):
        encoder.Encoder(traits.name, options, False)


def bit_rate_option(bit_rate: object, traits: EncoderTraits, name: str) -> dict[str, str]:
    if bit_rate is None:
        return {}
    if isinstance(bit_rate, bool) or not isinstance(bit_rate, numbers.Real | str):
        raise ArgumentTypeError(f"bit_rate must be bits per second, such as 2_000_000 or '2M', not {bit_rate!r}")
    if not isinstance(bit_rate, str) and not 1 <= float(bit_rate) < 2**62:
        raise ArgumentError(f"bit_rate must be a positive number of bits per second, not {bit_rate!r}")
    if not traits.lossy:
        raise ArgumentError(f"{name}: {traits.name} is lossless and has no bit rate to set; leave bit_rate out")
    return {"b": bit_rate if isinstance(bit_rate, str) else str(round(float(bit_rate)))}


def new_encoder(traits: EncoderTraits, options: Mapping[str, str], container: MuxerInfo, name: str) -> encoder.Encoder:
    strict = {"strict": "experimental"} if traits.experimental else {}
    with translated(name, EncodeError):
        return encoder.Encoder(traits.name, strict | dict(options), container.global_header)
