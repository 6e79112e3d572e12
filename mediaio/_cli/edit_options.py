"""The options that transcode, concat, split and hls share, and the library's arguments that they stand for."""

from __future__ import annotations

import argparse
import re
import sys
from typing import Any

from mediaio import transforms as T
from mediaio._cli import arguments
from mediaio._edit.overlay import ANCHORS, Overlay
from mediaio._errors import ArgumentError
from mediaio._io.file_destinations import is_pattern
from mediaio._io.source_opening import scheme_of

_PASSED_ON = (
    "start", "stop", "decoder",
    "stream", "device", "overwrite", "codec", "crf", "bit_rate", "pixel_format", "filter", "video", "audio_codec",
    "audio_bit_rate", "audio_filter", "sample_rate", "channels", "audio_stream", "threads", "tone_map", "color_matrix",
    "source_container", "timeout", "fps", "web", "keyframe_interval", "burn_subtitles", "container",
)  # fmt: skip
_FOR_VIDEO = (
    "codec", "crf", "bit_rate", "preset", "pixel_format", "resize", "fit", "fps", "filter", "option", "web", "smart",
    "keyframe_interval", "overlay", "burn_subtitles", "tone_map", "deinterlace", "square_pixels", "color_matrix",
)  # fmt: skip


def _offset(text: str) -> tuple[int, int]:
    if (found := re.fullmatch(r"(-?\d+),(-?\d+)", text)) is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not X,Y in pixels, such as 20,10")
    return int(found[1]), int(found[2])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pairs: dict[str, Any] = {"type": arguments.pair, "action": "append", "metavar": "NAME=VALUE"}
    add = parser.add_argument
    add("--container", help="FFmpeg's name for the kind of file, where the destination's name does not say")
    add("--container-option", **pairs, help="one of the muxer's own")
    add("--metadata", **pairs, help="a tag; no value removes it")
    add("--threads", type=arguments.count, metavar="N", help="for each of decoding, filtering and encoding")
    add("--progress", action=argparse.BooleanOptionalAction, help="draw a bar; by default, on a terminal")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--copy", action="store_true", help="encode nothing: short for --codec copy --audio-codec copy")
    add("--smart", action="store_true", help="cut exactly, and encode only the GOPs that a cut goes through")
    add("--web", action="store_true", help="write what every browser plays")
    arguments.add_shared(parser)
    video = parser.add_argument_group("video")
    add = video.add_argument
    add("--codec", help="such as h264, hevc, vp9, av1, h264_nvenc, or copy")
    add("--crf", type=float, help="the quality: lower is better, and 0 is lossless")
    add("--bit-rate", metavar="RATE", help="such as 2M, in place of --crf")
    add("--preset", help="the encoder's trade of speed for size, such as veryfast")
    add("--pixel-format", metavar="NAME", help="such as yuv420p; by default the source's")
    add("--fps", type=arguments.rate, help="a constant frame rate, such as 25 or 30000/1001")
    add("--keyframe-interval", type=arguments.seconds, metavar="TIME", help="the seconds from one keyframe to the next")
    add("--filter", metavar="GRAPH", help="an FFmpeg filter graph, such as hflip,eq=gamma=1.2")
    add("--option", **pairs, help="one of the encoder's own")
    arguments.add_picture(add, "no")
    add("--no-video", dest="video", action="store_false", help="leave the video out")
    add = video.add_mutually_exclusive_group().add_argument
    add("--resize", type=arguments.size, metavar="SIZE", help="WIDTHxHEIGHT, or the short side")
    add("--fit", type=arguments.box, metavar="WIDTHxHEIGHT", help="keep the picture's shape, and add black bars")
    add = parser.add_argument_group("drawing").add_argument
    add("--burn-subtitles", metavar="FILE", help="draw this file's subtitles into the picture")
    add("--overlay", metavar="IMAGE", help="draw this picture over the video")
    add("--overlay-anchor", choices=list(ANCHORS), metavar="PLACE", help=f"{', '.join(ANCHORS)}; by default the first")
    add("--overlay-offset", type=_offset, metavar="X,Y", help="pixels inwards from there")
    add("--overlay-opacity", type=float, metavar="SHARE", help="from 0 to 1")
    audio = parser.add_argument_group("audio, which is copied where it can be, and subtitles")
    add = audio.add_argument
    add("--audio-codec", metavar="CODEC", help="such as aac, opus, flac, or copy")
    add("--audio-bit-rate", metavar="RATE", help="such as 128k")
    add("--audio-filter", metavar="GRAPH", help="an FFmpeg filter graph, such as loudnorm")
    add("--audio-option", **pairs, help="one of the encoder's own")
    add("--sample-rate", type=arguments.count, metavar="HZ")
    add("--channels", type=arguments.count, metavar="N")
    add("--audio-stream", type=int, action="append", metavar="N", help="keep only this track; it may be repeated")
    for track, metavar in (("audio", "FILE[@SPAN]"), ("subtitles", "FILE")):
        add = audio.add_mutually_exclusive_group().add_argument
        add(f"--{track}", default=True, metavar=metavar, help=f"take this file's {track} in place of the source's")
        add(f"--no-{track}", dest=track, action="store_false", help=f"leave the {track} out")


def settings(options: argparse.Namespace) -> dict[str, Any]:
    chosen = {name: getattr(options, name) for name in _PASSED_ON}
    if options.smart and options.codec:
        raise ArgumentError("--smart keeps the source's codec, so leave out --codec")
    for name in ("codec", "audio_codec") if options.copy else ():
        chosen[name] = chosen[name] or "copy"
    chosen["codec"] = "smart" if options.smart else chosen["codec"]
    resizes = [T.Letterbox(options.fit)] if options.fit else [T.Resize(options.resize)] if options.resize else []
    return chosen | {
        "deinterlace": bool(options.deinterlace),
        "square_pixels": bool(options.square_pixels),
        "transforms": resizes,
        "overlay": _overlay(options),
        "audio": arguments.piece(options.audio) if isinstance(options.audio, str) else options.audio,
        "subtitles": options.subtitles,
        "options": dict(options.option or ()) | ({"preset": options.preset} if options.preset else {}),
        "audio_options": dict(options.audio_option or ()),
        "container_options": dict(options.container_option or ()),
        "source_options": dict(options.source_option or ()),
        "metadata": {key: value or None for key, value in options.metadata or ()},
        "progress": sys.stderr.isatty() if options.progress is None else options.progress,
    }


def _overlay(options: argparse.Namespace) -> Overlay | None:
    given = {name: getattr(options, f"overlay_{name}") for name in ("anchor", "offset", "opacity")}
    given = {name: value for name, value in given.items() if value is not None}
    if options.overlay is not None:
        return Overlay(options.overlay, *given.pop("offset", ()), **given)
    if given:
        raise ArgumentError(f"--overlay-{next(iter(given))} needs a picture; name one with --overlay")
    return None


def asks_for_video(options: argparse.Namespace) -> bool:
    return not options.audio or any(getattr(options, name) not in (None, False) for name in _FOR_VIDEO)


def one_file(destination: str, container: str | None) -> tuple[Any, str | None]:
    """The library's destination and container, for a name that may be - or a pattern for numbered pictures."""
    if destination == "-":
        if sys.stdout.isatty():
            raise ArgumentError("standard output is a terminal; redirect it, or name a file")
        return sys.stdout.buffer, container or "matroska"
    numbered = is_pattern(destination) and scheme_of(destination) is None
    return destination, container or ("image2" if numbered else None)
