"""Save sampled frames as images or as one .npy array."""

from __future__ import annotations

import argparse
import contextlib
import os
from collections.abc import Iterator

import numpy as np

from mediaio import samplers
from mediaio import transforms as T
from mediaio._arguments import generator
from mediaio._arrays.device import Array
from mediaio._arrays.foreign_arrays import on_host
from mediaio._cli import arguments
from mediaio._cli.messages import printable
from mediaio._errors import ArgumentError, OutOfRangeError
from mediaio._io.file_destinations import is_pattern, system_errors
from mediaio._read.frame_requests import frame_numbers, frames_on_screen
from mediaio._read.video_reader import VideoReader
from mediaio._types import Ints
from mediaio._write.write_image import write_image

_COUNT = 8
_BATCH_BYTES = 64 << 20
_IMAGES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".ppm")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_one_output(
        parser, "a directory, a name with a field such as frame_%%05d.jpg, one image, or a .npy file"
    )
    which = parser.add_argument_group("which frames").add_mutually_exclusive_group().add_argument
    which("-n", "--count", type=arguments.count, metavar="N", help=f"so many, evenly spaced (default: {_COUNT})")
    which("--fps", type=float, help="so many for each second")
    which("--keyframes", action="store_true", help="the keyframes")
    which("--all", action="store_true", help="every frame")
    which("--at", type=arguments.seconds, nargs="+", metavar="TIME", help="those on screen at these times")
    which("--index", type=int, nargs="+", metavar="N", help="those with these numbers, from 0")
    parser.add_argument("--resize", type=arguments.size, metavar="SIZE", help="WIDTHxHEIGHT, or the short side")
    parser.add_argument("--dtype", default="uint8", choices=["uint8", "uint16", "float32"], help="default: uint8")
    arguments.add_picture(parser.add_argument, "yes for images, no for .npy")
    arguments.add_shared(parser)


def run(options: argparse.Namespace) -> int:
    destination = arguments.one_output(options)
    if destination == "-":
        raise ArgumentError("frames can't go to standard output; name a directory, an image or a .npy file")
    if (options.at or options.index) and (options.start, options.stop) != (None, None):
        raise ArgumentError("--at and --index name the frames themselves, so leave out --start and --stop")
    transforms = [T.Resize(options.resize)] if options.resize else []
    one_image = destination.lower().endswith(_IMAGES) and not is_pattern(destination)
    array = destination.lower().endswith(".npy")
    with (
        arguments.seekable(options.source) as source,
        arguments.open_video(
            source, options, for_people=not array, transforms=transforms, dtype=options.dtype
        ) as video,
    ):
        numbers = _chosen(video, options, 1 if one_image else _COUNT)
        if array:
            arguments.check_destination(destination, options.source, options.overwrite)
            _save_array(video, numbers, destination)
            print(*(f"{number}\t{video.timestamps[number]:.3f}" for number in numbers), sep="\n")
        else:
            _save_images(video, np.unique(numbers), destination, one_image, options)
    return 0


def sampled(video: VideoReader, sampler: samplers.Sampler, options: argparse.Namespace) -> Ints:
    timeline = video._timeline("sampling")
    numbers = sampler._in_span(timeline, options.start, options.stop, generator(0))
    if not len(numbers):
        raise OutOfRangeError(f"{options.source} has no such frames in that span; it lasts {timeline.end:.3f} s")
    return numbers


def _chosen(video: VideoReader, options: argparse.Namespace, count: int) -> Ints:
    if options.at:
        return frames_on_screen(options.at, video._timeline("--at"), options.source)
    if options.index:
        return frame_numbers(options.index, len(video), options.source)
    if options.fps is not None:
        return sampled(video, samplers.Fps(options.fps), options)
    if options.keyframes or options.all:
        return sampled(video, samplers.All() if options.all else samplers.Keyframes(), options)
    return sampled(video, samplers.Uniform(options.count or count), options)


def _pictures(video: VideoReader, numbers: Ints) -> Iterator[Array]:
    """In bounded memory, however many there are."""
    done, step = 0, 1
    while done < len(numbers):
        batch = on_host(video.frames(numbers[done : done + step]).data)
        done, step = done + step, max(_BATCH_BYTES // batch[0].nbytes, 1)
        yield from batch


def _save_array(video: VideoReader, numbers: Ints, path: str) -> None:
    directory, name = os.path.split(os.path.realpath(path))
    temporary = os.path.join(directory, f".{os.urandom(6).hex()}.tmp")
    try:
        with system_errors(path):
            with open(temporary, "xb") as file:
                for picture in _pictures(video, numbers):
                    if not file.tell():
                        header = np.lib.format.header_data_from_array_1_0(picture)
                        np.lib.format.write_array_header_1_0(file, header | {"shape": (len(numbers), *picture.shape)})
                    file.write(picture.data)
            os.replace(temporary, os.path.join(directory, name))
    finally:
        with contextlib.suppress(OSError):
            os.unlink(temporary)


def _save_images(video: VideoReader, numbers: Ints, name: str, one_image: bool, options: argparse.Namespace) -> None:
    """Each is named by its frame's number."""
    if one_image and len(numbers) > 1:
        raise ArgumentError(f"{name} holds one picture; for {len(numbers)}, name a directory or frame_%05d.png")
    directory, pattern = os.path.split(name)
    if not (one_image or is_pattern(name)):
        if os.path.splitext(name)[1] and not os.path.isdir(name):
            raise ArgumentError(f"{name} is not an image or a .npy file; if it is to be a directory, end it with /")
        directory, pattern = name, "%06d.png"
    try:
        paths = [os.path.join(directory, pattern if one_image else pattern % number) for number in numbers]
    except (TypeError, ValueError):
        raise ArgumentError(f"{name}: beside the field for the number, write a % as %%") from None
    for path in paths:
        arguments.check_destination(path, options.source, options.overwrite)
    arguments.make_directory(directory)
    for number, path, picture in zip(numbers, paths, _pictures(video, numbers), strict=True):
        write_image(path, picture, overwrite=options.overwrite)
        print(f"{number}\t{video.timestamps[number]:.3f}\t{printable(path)}")
