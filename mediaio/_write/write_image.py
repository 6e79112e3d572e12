"""write_image: a video of one frame, with the defaults and the scale of quality that pictures usually have."""

from __future__ import annotations

import math
import numbers
from typing import Any, Unpack

from mediaio._arrays import foreign_arrays
from mediaio._arrays.device import Array
from mediaio._errors import ArgumentError, ArgumentTypeError
from mediaio._write.containers import PICTURE_FORMATS
from mediaio._write.destination_opening import DestinationLike
from mediaio._write.write_functions import VIDEO_ARGUMENTS, split_arguments
from mediaio._write.writer import Writer
from mediaio._write.writer_keywords import PictureKeywords

_FORMATS = {1: "gray", 3: "rgb", 4: "rgba"}
# From here on, JPEG's quantiser is at its finest, and what is left to gain is the chroma's resolution.
_FULL_CHROMA = 95
# The default for video is too coarse for a picture that stands still.
_AVIF_QUALITY = 90
_EIGHT_BITS = {"mjpeg": "JPEG", "webp": "WebP", "gif": "GIF", "bmp": "BMP"}


def write_image(
    destination: DestinationLike, array: Any, *, quality: float | None = None, **arguments: Unpack[PictureKeywords]
) -> None:
    """Write one picture, in the format that the destination's extension names, or `container` for a file object.

    Further arguments are those of `Writer` and `Writer.add_video`, such as `overwrite`, `layout` and `format`.

    Args:
        array: Any DLPack array of (height, width) or (height, width, channels), with 1, 3 or 4 channels: uint8,
            uint16, or floats from 0 to 1.
        quality: For JPEG, WebP and AVIF: from 1 (smallest) to 100 (best, and lossless in WebP).
    """
    own, settings = split_arguments(arguments, VIDEO_ARGUMENTS, "write_image")
    if quality is not None:
        if isinstance(quality, bool) or not isinstance(quality, numbers.Real):
            raise ArgumentTypeError(f"quality must be a number, not {quality!r}")
        if not 1 <= quality <= 100:
            raise ArgumentError(f"quality goes from 1 (smallest) to 100 (best), not {quality!r}")
        if settings.keys() & {"crf", "bit_rate"}:
            raise ArgumentError("quality takes the place of crf and bit_rate; pass only one of them")
    picture = foreign_arrays.as_array(array, "the picture")[0]
    settings.setdefault("format", _format_of(picture, settings.get("layout", "NHWC")))
    with Writer(destination, **own) as out:
        container, name = out._output.container, out._output.name
        if container.name not in PICTURE_FORMATS:
            raise ArgumentError(f"{name} is no picture's name; use an extension such as .png or .jpg, or write_video")
        if picture.dtype == "uint16" and container.video_codec in _EIGHT_BITS and "pixel_format" not in settings:
            raise ArgumentError(
                f"{name}: {_EIGHT_BITS[container.video_codec]} holds 8 bits, and the picture is uint16. "
                "Write .png or .tiff, or scale it down with (picture >> 8).astype('uint8')"
            )
        if container.name == "avif" and not settings.keys() & {"crf", "bit_rate", "lossless", "codec"}:
            quality = quality or _AVIF_QUALITY
        if quality is not None:
            settings = _for_quality(container.video_codec, quality, name) | settings
        out.add_video(1, **settings).write(picture)


def _format_of(picture: Array, layout: str) -> str:
    axis = -1 if layout == "NHWC" else -3
    channels = 1 if picture.ndim == 2 else picture.shape[axis] if picture.ndim > 2 else 0
    if channels not in _FORMATS or picture.shape[:-3] not in ((), (1,)) or not picture.size:
        shape = "height, width, channels" if axis == -1 else "channels, height, width"
        raise ArgumentError(
            f"the picture must have the shape (height, width) or ({shape}) with 1, 3 or 4 channels, not "
            f"{tuple(picture.shape)}. For the other order, pass layout={'NCHW' if axis == -1 else 'NHWC'!r}"
        )
    return _FORMATS[channels]


def _for_quality(codec: str | None, quality: float, name: str) -> dict[str, Any]:
    if codec == "mjpeg":
        # libjpeg scales its tables by this percentage, and FFmpeg's quantiser 10 is about as coarse as those tables.
        percent = 5000 / quality if quality < 50 else 200 - 2 * quality
        crf = 12 + 6 * math.log2(min(max(percent / 10, 1), 31))
        return {"crf": crf} | ({"pixel_format": "yuvj444p"} if quality >= _FULL_CHROMA else {})
    if codec == "webp":
        return {"crf": 51 * (1 - quality / 100)}
    if codec == "av1":
        return {"crf": max(63 * (1 - quality / 100), 1)}
    raise ArgumentError(f"{name}: quality is for JPEG, WebP and AVIF, and {codec} has no such setting; leave it out")
