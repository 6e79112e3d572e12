"""Make a contact sheet: evenly spaced frames, each with its time."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mediaio import samplers
from mediaio import transforms as T
from mediaio._arrays.foreign_arrays import on_host
from mediaio._cli import arguments
from mediaio._cli.frames import sampled
from mediaio._cli.messages import clock
from mediaio._errors import LimitError
from mediaio._read.video_reader import VideoReader
from mediaio._types import Ints
from mediaio._write.write_image import write_image

_GAP, _BACKGROUND, _INK = 4, 24, 235
_LONGEST_SIDE = 16000  # about the most that FFmpeg holds
# Seven rows of five pixels for each character, since FFmpeg's drawtext needs a library and a font that may be missing.
_GLYPHS = {
    "0": "0e11131519110e", "1": "040c040404040e", "2": "0e11010204081f", "3": "1e01010e01011e",
    "4": "02060a121f0202", "5": "1f101e0101110e", "6": "0608101e11110e", "7": "1f010204080808",
    "8": "0e11110e11110e", "9": "0e11110f01020c", ":": "00040400040400", ".": "00000000000404",
}  # fmt: skip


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


def label(text: str, scale: int) -> NDArray[np.bool_]:
    rows = np.array([list(bytes.fromhex(_GLYPHS[char])) for char in text], np.uint8).T
    bits = np.unpackbits(rows[:, :, None], axis=2)[:, :, 2:].reshape(7, -1)
    return bits.repeat(scale, 0).repeat(scale, 1).astype(bool)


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
    scale = max(width // 160, 1)
    down, across = height + 7 * scale + 3 * _GAP, width + _GAP
    shape = math.ceil(len(numbers) / columns) * down + _GAP, columns * across + _GAP
    if max(shape) > _LONGEST_SIDE:
        remedy = (
            "lower --count or --width" if times is None else "lower --width, or take a part with --start and --stop"
        )
        raise LimitError(f"{destination} would be {shape[1]} wide and {shape[0]} high; {remedy}")
    with _open(source, options, transforms=[T.Resize((height, width))], on_error="repeat") as video:
        frames = video.frames(numbers)
    sheet = np.full((*shape, 3), _BACKGROUND, np.uint8)
    for place, (picture, time) in enumerate(zip(on_host(frames.data), times or frames.pts, strict=True)):
        top, left = place // columns * down + _GAP, place % columns * across + _GAP
        sheet[top : top + height, left : left + width] = picture
        text = label(clock(time), scale)[:, :width]
        top, left = top + height + _GAP, left + (width - text.shape[1]) // 2
        sheet[top : top + len(text), left : left + text.shape[1]][text] = _INK
    write_image(destination, sheet, overwrite=options.overwrite)
