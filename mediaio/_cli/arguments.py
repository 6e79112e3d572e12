"""The kinds of argument that several commands take."""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

from mediaio._edit.transcode_request import identity
from mediaio._errors import ArgumentError
from mediaio._io.file_destinations import check_replaceable, system_errors
from mediaio._io.source_opening import scheme_of
from mediaio._read.segments import Segment
from mediaio._read.video_reader import VideoReader

SOURCE_HELP = "a file, a URL, or - for standard input"
_TIME = r"(?:\d+:){0,2}(?:\d+\.?\d*|\.\d+)"
_SPAN = re.compile(f"({_TIME})?-({_TIME})?")


def seconds(text: str) -> float:
    if not re.fullmatch(_TIME, text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 90, 1:30 or 0:01:30.5")
    return float(sum(float(part) * 60**place for place, part in enumerate(reversed(text.split(":")))))


def span(text: str) -> tuple[float | None, float | None]:
    if (found := _SPAN.fullmatch(text)) is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a span such as 5-20, 1:00-1:30 or 90-")
    return found[1] and seconds(found[1]), found[2] and seconds(found[2])  # type: ignore[return-value]


def piece(text: str) -> Any:
    """A source, or with @START-STOP after its name, that span of it."""
    name, _, times = text.rpartition("@")
    if name and _SPAN.fullmatch(times) and not os.path.exists(text):
        return Segment(source_of(name), *span(times))
    return source_of(text)


def rate(text: str) -> Fraction:
    if not re.fullmatch(r"\d+/[1-9]\d*|\d*\.?\d+", text) or not Fraction(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a rate such as 25, 29.97 or 30000/1001")
    return Fraction(text)


def count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def size(text: str) -> int | tuple[int, int]:
    """The short side, or (height, width). On a command line the width comes first, as in every other tool."""
    found = re.fullmatch(r"([1-9]\d*)(?:x([1-9]\d*))?", text)
    if found is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not WIDTHxHEIGHT, such as 640x360, or a short side, such as 360")
    return int(found[1]) if found[2] is None else (int(found[2]), int(found[1]))


def box(text: str) -> tuple[int, int]:
    if "x" not in text or isinstance(found := size(text), int):
        raise argparse.ArgumentTypeError(f"{text!r} is not WIDTHxHEIGHT, such as 1280x720")
    return found


def pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return key, value


def add_opening(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("opening a source").add_argument
    add("--source-container", metavar="NAME", help="FFmpeg's demuxer, where the bytes don't tell")
    add("--source-option", type=pair, action="append", metavar="NAME=VALUE", help="one of the demuxer's own")
    add("--timeout", type=seconds, default=30.0, metavar="TIME", help="how long it may send nothing (default: 30)")


def opening(options: argparse.Namespace) -> dict[str, Any]:
    """Those options, as the readers take them."""
    given = dict(options.source_option or ())
    return {"container": options.source_container, "options": given, "timeout": options.timeout}


def add_shared(parser: argparse.ArgumentParser) -> None:
    add_opening(parser)
    add = parser.add_argument
    add("--start", type=seconds, metavar="TIME", help="where to begin, as seconds or [H:]MM:SS")
    add("--stop", type=seconds, metavar="TIME", help="where to end")
    add("--stream", type=int, metavar="N", help="the video stream's number, as `probe` shows it")
    add("--device", default="cpu", help="cpu (the default), cuda or cuda:N")
    add("--decoder", default="auto", help="auto (the default), nvdec, software, or a hwaccel such as vaapi")
    add("--overwrite", action="store_true", help="replace files that exist")


def add_one_output(parser: argparse.ArgumentParser, help: str) -> None:
    parser.add_argument("source", help=SOURCE_HELP)
    parser.add_argument("destination", nargs="?", help=help)
    parser.add_argument("-o", "--output", metavar="DESTINATION", help="another way to give it")


def add_many_sources(parser: argparse.ArgumentParser, help: str) -> None:
    parser.add_argument("paths", nargs="+", metavar="source", help=help)
    parser.add_argument("-o", "--output", metavar="DESTINATION", help="another way to give the destination")


def sources_and_output(options: argparse.Namespace, example: str) -> tuple[list[str], str]:
    sources, target = (options.paths, options.output) if options.output else (options.paths[:-1], options.paths[-1])
    if not sources:
        raise ArgumentError(f"give a destination after the source, as in `mediaio {example}`")
    return sources, target


def file_name(source: str, extension: str | None) -> str:
    """What a source is called in a directory."""
    path = source if scheme_of(source) is None else source.partition("?")[0].partition("#")[0]
    stem, own = os.path.splitext(os.path.basename(path))
    return ("stdin" if source == "-" else stem) + (own if extension is None else f".{extension.lstrip('.')}")


def add_picture(add: Callable[..., object], usual: str) -> None:
    """`usual` says in the help what happens without the flags."""
    for flag, effect in (
        ("--tone-map", "make HDR into SDR"),
        ("--deinterlace", "interpolate the second field of interlaced frames"),
        ("--square-pixels", "scale the width by the pixel aspect ratio"),
    ):
        add(flag, action=argparse.BooleanOptionalAction, help=f"{effect} (default: {usual})")
    add("--color-matrix", metavar="NAME", help="bt601, bt709, bt2020 or auto, in place of what the source says")


def one_output(options: argparse.Namespace) -> str:
    if (options.destination is None) == (options.output is None):
        raise ArgumentError("give one destination, after the source or with -o")
    return str(options.destination or options.output or "")


def source_of(name: str) -> Any:
    return sys.stdin.buffer if name == "-" else name


def check_destination(path: str, source: str, overwrite: bool) -> None:
    if identity(path) == identity(source_of(source)):
        raise ArgumentError(f"{path} is the source itself. Write to another name")
    check_replaceable(path, overwrite)


def make_directory(name: str) -> None:
    """A URL needs none, and would get a local one called "s3:"."""
    if name and scheme_of(name) is None:
        with system_errors(name):
            os.makedirs(name, exist_ok=True)


@contextlib.contextmanager
def seekable(name: str) -> Iterator[Any]:
    """Sampling needs the whole file, so standard input is first stored."""
    if name != "-":
        yield name
        return
    with tempfile.TemporaryFile() as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
        file.seek(0)
        yield file


def open_video(source: Any, options: argparse.Namespace, *, for_people: bool = True, **more: Any) -> VideoReader:
    """Unless a flag says otherwise, pictures `for_people` look as they do in a player."""
    for name in ("tone_map", "deinterlace", "square_pixels"):
        if (chosen := getattr(options, name)) is not None or for_people:
            more[name] = chosen is not False
    more |= opening(options) | {"decoder": options.decoder}
    return VideoReader(source, stream=options.stream, device=options.device, color_matrix=options.color_matrix, **more)
