"""Convert, resize, filter, trim or remux one file or many."""

from __future__ import annotations

import argparse
import os
import sys
from typing import Any

from mediaio import transforms as T
from mediaio._cli import arguments
from mediaio._cli.messages import complain, say
from mediaio._edit.transcode import transcode
from mediaio._edit.transcode_request import identity
from mediaio._errors import ArgumentError, MediaError
from mediaio._io.file_destinations import is_pattern
from mediaio._io.source_opening import scheme_of

_PASSED_ON = (
    "start", "stop", "stream", "device", "overwrite", "codec", "crf", "bit_rate", "pixel_format", "filter", "video",
    "audio_codec", "audio_bit_rate", "audio_filter", "sample_rate", "channels", "audio_stream", "audio", "subtitles",
    "threads", "tone_map", "color_matrix",
)  # fmt: skip


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] source destination\n       %(prog)s [options] source... directory/"
    add = parser.add_argument
    add(
        "paths",
        nargs="+",
        metavar="source",
        help="files or URLs, and last the destination; - is standard input or output",
    )
    add("-o", "--output", metavar="DESTINATION", help="another way to give the destination or the directory")
    add("--ext", help="the extension of the files written to a directory; by default each source's own")
    add("--container", help="FFmpeg's name for the kind of file, where the destination's name does not say")
    add("--copy", action="store_true", help="encode nothing: short for --codec copy --audio-codec copy")
    add("--metadata", type=arguments.pair, action="append", metavar="NAME=VALUE", help="a tag; no value removes it")
    add("--no-subtitles", dest="subtitles", action="store_false", help="leave the subtitles out")
    add("--threads", type=arguments.count, metavar="N", help="for each of decoding, filtering and encoding")
    add("--progress", action=argparse.BooleanOptionalAction, help="draw a bar; by default, on a terminal")
    arguments.add_shared(parser)
    add = parser.add_argument_group("video").add_argument
    add("--codec", help="such as h264, hevc, vp9, av1, h264_nvenc, or copy")
    add("--crf", type=float, help="the quality: lower is better, and 0 is lossless")
    add("--bit-rate", metavar="RATE", help="such as 2M, in place of --crf")
    add("--preset", help="the encoder's trade of speed for size, such as veryfast")
    add("--pixel-format", metavar="NAME", help="such as yuv420p; by default the source's")
    add("--resize", type=arguments.size, metavar="SIZE", help="WIDTHxHEIGHT, or the short side")
    add("--filter", metavar="GRAPH", help="an FFmpeg filter graph, such as fps=10,hflip")
    add("--option", type=arguments.pair, action="append", metavar="NAME=VALUE", help="one of the encoder's own")
    arguments.add_picture(add, "no")
    add("--no-video", dest="video", action="store_false", help="leave the video out")
    add = parser.add_argument_group("audio, which is copied where it can be").add_argument
    add("--audio-codec", metavar="CODEC", help="such as aac, opus, flac, or copy")
    add("--audio-bit-rate", metavar="RATE", help="such as 128k")
    add("--audio-filter", metavar="GRAPH", help="an FFmpeg filter graph, such as loudnorm")
    add("--sample-rate", type=arguments.count, metavar="HZ")
    add("--channels", type=arguments.count, metavar="N")
    add("--audio-stream", type=int, action="append", metavar="N", help="keep only this track; it may be repeated")
    add("--no-audio", dest="audio", action="store_false", help="leave the audio out")


def run(options: argparse.Namespace) -> int:
    settings, jobs = _settings(options), _jobs(options)
    failures = 0
    for source, destination in jobs:
        numbered = is_pattern(destination) and scheme_of(destination) is None and len(jobs) == 1
        container = options.container or ("image2" if numbered else "matroska" if destination == "-" else None)
        try:
            target = sys.stdout.buffer if destination == "-" else destination
            transcode(arguments.source_of(source), target, container=container, **settings)
        except MediaError as error:
            complain(error)
            failures += 1
    if failures and len(jobs) > 1:
        say(f"{failures} of {len(jobs)} files failed")
    return failures > 0


def _settings(options: argparse.Namespace) -> dict[str, Any]:
    settings = {name: getattr(options, name) for name in _PASSED_ON}
    for name in ("codec", "audio_codec") if options.copy else ():
        settings[name] = settings[name] or "copy"
    return settings | {
        "deinterlace": bool(options.deinterlace),
        "square_pixels": bool(options.square_pixels),
        "transforms": [T.Resize(options.resize)] if options.resize else [],
        "options": dict(options.option or ()) | ({"preset": options.preset} if options.preset else {}),
        "metadata": {key: value or None for key, value in options.metadata or ()},
        "progress": sys.stderr.isatty() if options.progress is None else options.progress,
    }


def _jobs(options: argparse.Namespace) -> list[tuple[str, str]]:
    """Each source with its destination. Clashes are found before anything is written."""
    sources, target = (options.paths, options.output) if options.output else (options.paths[:-1], options.paths[-1])
    if not sources:
        raise ArgumentError("give a destination after the source, as in `mediaio transcode in.mov out.mp4`")
    unnamed = not os.path.splitext(target)[1] and target != "-" and scheme_of(target) is None
    if not (os.path.isdir(target) or target.endswith(os.sep) or (unnamed and (options.ext or len(sources) > 1))):
        if len(sources) > 1 or options.ext:
            raise ArgumentError(f"several sources, or --ext, need a directory, and {target} is none; end it with /")
        if target == "-" and sys.stdout.isatty():
            raise ArgumentError("standard output is a terminal; redirect it, or name a file")
        return [(sources[0], target)]
    taken = {identity(source): f"would replace the source {source}" for source in sources}
    jobs = [(source, os.path.join(target, _file_name(source, options.ext))) for source in sources]
    for _, destination in jobs:
        if (clash := taken.get(key := identity(destination))) is not None:
            raise ArgumentError(f"{destination} {clash}; nothing was written")
        taken[key] = "would be written from two sources of the same name"
    arguments.make_directory(target)
    return jobs


def _file_name(source: str, extension: str | None) -> str:
    path = source if scheme_of(source) is None else source.partition("?")[0].partition("#")[0]
    stem, own = os.path.splitext(os.path.basename(path))
    return ("stdin" if source == "-" else stem) + (own if extension is None else f".{extension.lstrip('.')}")
