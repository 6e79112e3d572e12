"""Make a contact sheet: evenly spaced frames, each with its time."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mediaio import samplers
from mediaio import transforms as T
from mediaio._arrays.foreign_arrays import on_host
from mediaio._cli import arguments
from mediaio._cli.frames import sampled
from mediaio._errors import LimitError
from mediaio._read.video_reader import VideoReader
from mediaio._types import Ints
from mediaio._views.contact_sheet import ContactSheet
from mediaio._write.write_image import write_image

_LONGEST_SIDE = 16000  # about the most that FFmpeg holds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_one_output(parser, "an image, such as sheet.jpg or sheet.png")
    add = parser.add_argument
    add("-n", "--count", type=arguments.count, default=12, metavar="N", help="how many frames (default: %(default)s)")
    add_layout(parser)


def add_layout(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--columns", type=arguments.count, metavar="N", help="by default, as many as make it about square")
    add("--width", type=arguments.count, default=320, metavar="PIXELS", help="of each frame (default: %(default)s)")
    arguments.add_picture(add, "yes")
    arguments.add_shared(parser)


def run(options: argparse.Namespace) -> int:
    arguments.check_destination(arguments.one_output(options), options.source, options.overwrite)
    with arguments.seekable(options.source) as source:
        draw(source, lambda video: np.unique(sampled(video, samplers.Uniform(options.count), options)), None, options)
    return 0


def _open(source: Any, options: argparse.Namespace, **more: Any) -> VideoReader:
    if options.source == "-":
        source.seek(0)
    return arguments.open_video(source, options, **more)


def draw(
    source: Any, choose: Callable[[VideoReader], Ints], times: Sequence[float] | None, options: argparse.Namespace
) -> None:
    """Write a sheet of the frames that `choose` gives, labelled with `times` or else with their own."""
    destination, width = arguments.one_output(options), options.width
    with _open(source, options) as video:
        numbers, info = choose(video), video.info
    aspect = 1 if options.square_pixels is False else info.pixel_aspect_ratio
    height = max(round(width * info.height / (info.width * aspect)), 1)
    columns = min(options.columns or math.ceil(math.sqrt(len(numbers))), len(numbers))
    sheet = ContactSheet(len(numbers), columns, (height, width), max(width // 160, 1))
    if max(shape := sheet.shape) > _LONGEST_SIDE:
        remedy = (
            "lower --count or --width" if times is None else "lower --width, or take a part with --start and --stop"
        )
        raise LimitError(f"{destination} would be {shape[1]} wide and {shape[0]} high; {remedy}")
    with _open(source, options, transforms=[T.Resize((height, width))], on_error="repeat") as video:
        frames = video.frames(numbers)
    write_image(destination, sheet.draw(on_host(frames.data), times or frames.pts), overwrite=options.overwrite)
