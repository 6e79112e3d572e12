"""Which muxer a destination gets, what it can hold, and the options that it has unless the caller says otherwise."""

from __future__ import annotations

import dataclasses
import math
import os
from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction

from mediaio._errors import ArgumentError, ArgumentTypeError
from mediaio_ext.core.descriptions import MuxerInfo
from mediaio_ext.encode import muxer

MP4_FAMILY = frozenset({"mp4", "mov", "ipod", "3gp", "3g2", "f4v", "psp"})
PROGRAM_STREAMS = frozenset({"mpeg", "vob", "dvd", "vcd", "svcd"})
PICTURES = frozenset({"image2", "image2pipe"})
PICTURE_FORMATS = PICTURES | {"gif", "apng", "webp", "avif"}
MAY_BE_EMPTY = frozenset({"wav", "aiff", "au", "caf", "flac"})
_EVEN_RATE = PICTURES | {"avi", "yuv4mpegpipe", "mxf", "dv"}
_MOST_DELAY = 65535
_BY_SCHEME = {"rtmp": "flv", "rtmps": "flv", "rtsp": "rtsp", "rtp": "rtp_mpegts", "udp": "mpegts", "srt": "mpegts"}
# FFmpeg's own defaults for these are codecs that browsers don't play.
_H264_AND_AAC = {"mpegts", "flv", "rtsp", "rtp_mpegts"}
# So are its defaults for these when it lacks x264, even if it has OpenH264.
_H264 = {"mp4", "mov", "psp", "matroska"}
# These hand their streams to the muxer for the file name's extension.
_SEGMENTERS = {"segment", "stream_segment,ssegment"}
# Muxers that don't say what they hold, or that say no to what they do.
_HOLDS = {
    "ogg": {"theora", "vp8", "vorbis", "opus", "flac", "speex"},
    "mpegts": {
        "h264", "hevc", "vvc", "mpeg1video", "mpeg2video", "mpeg4", "vc1", "dirac",
        "aac", "aac_latm", "ac3", "eac3", "mp2", "mp3", "opus", "dts", "truehd", "s302m",
        "dvb_subtitle", "dvb_teletext",
    },
    **{name: {
        "h264", "hevc", "vvc", "mpeg1video", "mpeg2video", "mpeg4", "cavs",
        "mp1", "mp2", "mp3", "ac3", "dts", "mlp", "truehd", "pcm_s16be", "pcm_dvd", "dvd_subtitle",
    } for name in PROGRAM_STREAMS},
    **{name: {name} for name in ("gif", "apng", "flac", "opus", "h264", "hevc")},
    "adts": {"aac"},
}  # fmt: skip
# The muxers that must name raw video's pixel format, each with those that it can name by other means than a tag.
_UNTAGGED_RAW = {
    "avi": ("bgr24", "bgra", "rgb555le", "pal8", "monow"),
    "mov": (
        "rgb24", "bgr24", "rgba", "argb", "abgr", "bgra", "rgb48be", "rgb565be", "rgb565le", "rgb555be", "rgb555le",
        "uyvy422", "yuyv422", "gray", "gray16be", "monow",
    ),
    **dict.fromkeys(("matroska", "nut", "asf", "asf_stream"), ()),
}  # fmt: skip
# MP4 drops any other tag, unless it stores all of them in QuickTime's way, which fewer players read.
_MP4_TAGS = {
    "title", "artist", "album_artist", "composer", "album", "date", "comment", "genre", "copyright", "grouping",
    "lyrics", "description", "synopsis", "show", "episode_id", "network", "keywords", "track", "disc", "location",
    "creation_time", "encoder", "major_brand", "minor_version", "compatible_brands",
}  # fmt: skip


def choose_container(container: object, file_name: str, name: str, scheme: str = "") -> MuxerInfo:
    """The muxer that `container` names, by its name or its extension, or else the one for the destination."""
    if container is None:
        found = muxer.find_muxer(_BY_SCHEME.get(scheme, "").encode(), _by_extension(os.path.splitext(file_name)[1]))
        if found is None:
            raise ArgumentError(
                f"{name}: its name does not say what kind of file to write. "
                "Use an extension such as .mp4, .mkv, .webm or .wav, or pass container='mp4'."
            )
    elif isinstance(container, str):
        word = container.lower().lstrip(".").replace("\0", " ")
        # The extension tells image2 which codec to use.
        by_name = word and muxer.find_muxer(os.fsencode(word), _by_extension(os.path.splitext(file_name)[1]))
        found = by_name or muxer.find_muxer(b"", _by_extension(f".{word}"))
        found = found or _device(word)
        if found is None:
            raise ArgumentError(
                f"{name}: FFmpeg has no container {container!r}. Common ones are 'mp4', 'matroska', 'webm' and 'wav'; "
                "mediaio.ffmpeg_utils.get_muxers() lists them all."
            )
    else:
        raise ArgumentTypeError(f"container must be a name such as 'mp4', not {container!r}")
    if found.name in _SEGMENTERS and (inner := muxer.find_muxer(b"", _by_extension(os.path.splitext(file_name)[1]))):
        model = choose_container(inner.name, file_name, name) if inner.name not in _SEGMENTERS else inner
        return dataclasses.replace(found, video_codec=model.video_codec, audio_codec=model.audio_codec)
    if found.name in _H264 and found.video_codec is not None:
        return dataclasses.replace(found, video_codec="h264")
    return dataclasses.replace(found, video_codec="h264", audio_codec="aac") if found.name in _H264_AND_AAC else found


def _device(name: str) -> MuxerInfo | None:
    from mediaio_ext.core import libraries  # It is slow to load.

    libraries.register_devices()
    return muxer.find_muxer(os.fsencode(name), b"")


def is_device(info: MuxerInfo) -> bool:
    from mediaio_ext.core import libraries

    return any(name == info.name and device for name, _, device in libraries.muxers())


def _by_extension(extension: str) -> bytes:
    return os.fsencode(f"name{extension}")


def single_picture(info: MuxerInfo) -> MuxerInfo:
    """The muxer that writes image2's pictures to one destination."""
    return dataclasses.replace(info, name="image2pipe", opens_files=False)


def can_hold(info: MuxerInfo, codec: str) -> bool:
    """False only where the muxer is known to refuse the codec, or to write what can't be read."""
    if info.name in _HOLDS:
        return codec in _HOLDS[info.name]
    if info.name in ("wav", "w64") and codec in ("aac", "vorbis"):
        return False  # Their packets would lose their boundaries.
    # WAV shares its table with AVI, and Matroska's says nothing of the codecs that it stores as AVI does.
    answer = muxer.can_hold(info.name, codec)
    return answer is not False or (info.name == "matroska" and codec not in ("mov_text", "bin_data", "none"))


def has_ts_segments(info: MuxerInfo, options: Mapping[str, object]) -> bool:
    return info.name == "hls" and str(options.get("hls_segment_type")) not in ("fmp4", "1")


def check_segments(info: MuxerInfo, options: Mapping[str, object], codec: str, name: str) -> None:
    """MPEG-TS takes any codec, as data that nothing can read."""
    if has_ts_segments(info, options) and codec not in _HOLDS["mpegts"]:
        raise ArgumentError(
            f"{name}: its segments are MPEG-TS, which can't hold {codec}. Encode H.264 and AAC, or set the "
            "container's option hls_segment_type to fmp4"
        )


def raw_formats(info: MuxerInfo) -> tuple[str, ...]:
    """The pixel formats of raw video that are read back as themselves. Empty if the muxer sets no limit.

    Given another, FFmpeg writes it without complaint, and readers guess from its number of bits.
    """
    if info.name not in _UNTAGGED_RAW:
        return ()
    # The full-range formats share their tags with the others. Only Matroska notes the range too.
    tagged = [name for name in muxer.tagged_pixel_formats(info.name) if "yuvj" not in name or info.name == "matroska"]
    return tuple(dict.fromkeys((*_UNTAGGED_RAW[info.name], *tagged)))


def can_copy_raw(info: MuxerInfo, demuxer: str, pixel_format: str) -> bool:
    """Whether raw video from this demuxer keeps its pixel format without the encoder, which describes it afresh."""
    formats = raw_formats(info)
    if not formats or demuxer == info.name:
        return True
    # NUT goes by tags alone, and these two describe most RGB by its number of bits.
    if {demuxer, info.name} == {"avi", "nut"} or (demuxer, info.name) == ("mov", "nut"):
        other = demuxer if info.name == "nut" else info.name
        if pixel_format not in (*muxer.tagged_pixel_formats(other), "yuyv422", "uyvy422"):
            return False
    return pixel_format in formats and (info.name, pixel_format) != ("mov", "gray")  # MOV's grey is inverted.


def has_even_rate(info: MuxerInfo) -> bool:
    """Whether frames can only be at multiples of one duration."""
    return info.name in _EVEN_RATE or not info.timestamps


def final_delay(info: MuxerInfo, seconds: Fraction) -> dict[str, str]:
    """The option for the muxers that would give the last frame the duration of the one before."""
    if info.name not in ("gif", "apng") or not seconds:
        return {}
    if info.name == "gif":
        return {"final_delay": str(min(max(round(100 * seconds), 2), _MOST_DELAY))}
    seconds = min(seconds, Fraction(_MOST_DELAY))
    return {"final_delay": str(seconds.limit_denominator(_MOST_DELAY // math.ceil(seconds)))}


def default_options(
    info: MuxerInfo,
    chosen: Mapping[str, str],
    *,
    seekable: bool,
    rereadable: bool,
    video: bool,
    clocks: Sequence[Fraction],
    tags: Collection[str],
) -> dict[str, str]:
    """`chosen` are the caller's options, and `clocks` the streams' time bases."""
    if info.name == "hls" and "delete_segments" not in chosen.get("hls_flags", ""):
        return {"hls_list_size": "0"}  # FFmpeg lists only the last five segments, as for a live stream.
    if info.name in ("matroska", "webm") and seekable and rereadable:
        return {"cues_to_front": "1"}
    if info.name == "yuv4mpegpipe":
        return {"strict": "unofficial"}  # for more than 8 bits
    if info.name == "wav" and seekable:
        return {"rf64": "auto"}  # A plain WAV file ends at 4 GiB.
    if info.name not in MP4_FAMILY:
        return {}
    options = {"movflags": "+faststart" if rereadable else "+0"}
    if not seekable:
        # Held back until the first fragment, the header can have the edit list that hides the encoders' delay.
        options["movflags"] = "+frag_keyframe+delay_moov+default_base_moof"
        if not video:
            options["frag_duration"] = "1000000"
    if info.name == "mp4":
        options["strict"] = "unofficial"  # for Dolby Vision's record, and the stereo and 360-degree boxes
    if any(tag.lower() not in _MP4_TAGS for tag in tags):
        options["movflags"] += "+use_metadata_tags"
    # Edit lists count in these ticks, so the usual milliseconds would round the length of each stream.
    ticks = math.lcm(1000, *(clock.denominator for clock in clocks))
    options["movie_timescale"] = str(ticks if ticks <= 10_000_000 else max(clock.denominator for clock in clocks))
    return options
