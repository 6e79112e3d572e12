"""read_image and read_images."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import closing
from typing import Any, Literal, Unpack, overload

import numpy as np

from mediaio._arguments import generator
from mediaio._arrays.cuda_device import get_device
from mediaio._arrays.device import Array, Device
from mediaio._decode.open_video import OpenVideo
from mediaio._decode.picture_job import PictureJob, WantedPicture, at_hand, software_setup
from mediaio._errors import ArgumentError, ArgumentTypeError, DecodeError, warn
from mediaio._io.ffmpeg_errors import forward_log, translated
from mediaio._io.source import Source
from mediaio._io.source_opening import SourceLike, open_source
from mediaio._loader.read_many import read_listed
from mediaio._loader.source_list import label
from mediaio._loader.video_reading import reader_settings
from mediaio._read.plain_pictures import picture_conversion, plain_header, suit_plain_pictures
from mediaio._read.random_access import RandomAccess
from mediaio._read.read_clip import spooled
from mediaio._read.reader_keywords import VideoReaderOptions
from mediaio._read.segments import Group
from mediaio._read.video_settings import VideoSettings
from mediaio._runtime import scheduler
from mediaio._types import Pixels
from mediaio.samplers import Indices
from mediaio_ext.core.scheduler import RunQueue


class _PictureSettings(VideoSettings):
    first_picture = True


def read_image(source: SourceLike, **reader_options: Unpack[VideoReaderOptions]) -> Pixels:
    """A picture, upright, as an array of (height, width, channels). Of an animation or a video, the first frame.

    Its bytes decide its format: JPEG, PNG, WebP, GIF, TIFF, BMP, AVIF, HEIC, or any other that FFmpeg reads. One that
    is truncated or damaged raises; with `on_error="repeat"`, what can be decoded of it is returned with a warning.

    Args:
        source: A path, a URL, bytes or another buffer, or an object with `read`.
        reader_options: `VideoReader`'s arguments, such as `transforms`, `format`, `dtype`, `layout` and `device`.
    """
    settings = reader_settings(reader_options, "read_image", _PictureSettings)
    device = get_device(settings.device)
    with closing(open_source(source, settings.opening)) as given, closing(spooled(given)) as opened:
        picture = _plain_picture(opened, settings, device) if suit_plain_pictures(settings) else None
        return _first_frame(opened, settings) if picture is None else picture


def _generator(settings: VideoSettings) -> np.random.Generator | None:
    return generator(settings.seed) if settings.is_random else None


def _plain_picture(source: Source, settings: VideoSettings, device: Device) -> Pixels | None:
    if (header := plain_header(source)) is None:
        return None
    size, rng = (header.height, header.width), _generator(settings)
    conversion = picture_conversion(source.name, size, header.orientation, settings, settings.transforms, rng)
    out = device.empty(conversion.shape, conversion.dtype, source.name)
    if (fence := device.fence()) is not None:
        fence.wait()
    picture = WantedPicture(at_hand(source, header), header, conversion.plan(*size))
    picture.addresses = [device.address(out)]
    job = PictureJob(source.name, [picture], software_setup(header, device.name))
    RunQueue(scheduler.cores()).add([job], summon=False)
    try:
        job.drive()
    finally:
        job.cancel(wait=True)
    forward_log()
    return None if job.met_damage or job.errors else out


def _first_frame(source: Source, settings: VideoSettings) -> Pixels:
    with translated(source.name):
        video = OpenVideo.open(source, settings.decoding)
        access = RandomAccess(video, settings)
    with closing(video.packets), closing(video):
        frames = access.read(np.array(0), None, _generator(settings), access.conversions)
    if frames.damaged.any():
        _report_damage(source.name, settings)
    return frames.data


def _report_damage(name: str, settings: VideoSettings) -> None:
    if settings.on_error == "raise":
        raise DecodeError(f"{name} is truncated or damaged; on_error='repeat' gives what can be decoded of it", 0)
    warn(f"{name} is truncated or damaged, so a part of its picture may be wrong")


@overload
def read_images(
    sources: Iterable[Any], *, stack: Literal[True], **reader_options: Unpack[VideoReaderOptions]
) -> Pixels: ...
@overload
def read_images(
    sources: Iterable[Any], *, stack: Literal[False], **reader_options: Unpack[VideoReaderOptions]
) -> list[Pixels]: ...
@overload
def read_images(
    sources: Iterable[Any], *, stack: bool | None = None, **reader_options: Unpack[VideoReaderOptions]
) -> Pixels | Any: ...  # Any, so that a caller whose pictures have one size need not prove it.
def read_images(
    sources: Iterable[Any], *, stack: bool | None = None, **reader_options: Unpack[VideoReaderOptions]
) -> Pixels | list[Pixels]:
    """Pictures, decoded side by side, as one array of (pictures, height, width, channels); or a list if sizes differ.

    The first source that can't be read raises its error.

    Args:
        sources: Each as for `read_image`, or a `Segment` with its own transforms.
        stack: True makes different sizes an error. False always gives a list of arrays, and saves a copy.
        reader_options: As for `read_image`. With a `seed`, each picture's random choices are repeatable.
    """
    if isinstance(sources, str | bytes) or not isinstance(sources, Iterable):
        raise ArgumentTypeError("read_images takes a list of sources; for one picture, use read_image")
    settings, listed = reader_settings(reader_options, "read_images", _PictureSettings), list(sources)
    if any(isinstance(item, Group) for item in listed):
        raise ArgumentTypeError("read_images gives one picture for each source; read a Group with read_many")
    pictures = []
    for number, frames in enumerate(read_listed(listed, Indices([0]), settings, "read_images")):
        if frames.damaged[0]:
            _report_damage(label(listed[number], number), settings)
        pictures.append(frames.data[:, 0] if settings.layout == "CNHW" else frames.data[0])
    forms = {(picture.shape, picture.dtype): number for number, picture in enumerate(pictures)}
    if stack and len(forms) != 1:
        found = " and ".join(f"{label(listed[n], n)} gives {form[0]}" for form, n in [*forms.items()][:2])
        raise ArgumentError(
            f"stack=True needs pictures of one shape, but {found or 'there are none'}: "
            "add transforms=[Resize((height, width))], or a crop or a Letterbox after a Resize"
        )
    return _stacked(pictures, get_device(settings.device)) if len(forms) == 1 and stack is not False else pictures


def _stacked(pictures: list[Array], device: Device) -> Array:
    out = device.empty((len(pictures), *pictures[0].shape), pictures[0].dtype, "read_images")
    if (fence := device.fence()) is not None:
        fence.wait()
    device.copy(list(zip(out, pictures, strict=True)))
    return out
