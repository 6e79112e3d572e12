"""The crop that a container asks for: MP4's clean aperture, and Matroska's pixel crop.

libavformat reads neither before FFmpeg 7.1. Reading them here on every version gives the same frames on all.
"""

from __future__ import annotations

import dataclasses
import math
import struct
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from mediaio._demux import matroska_elements, mp4_boxes
from mediaio._demux.mp4_boxes import Read
from mediaio._demux.patched_bytes import patched
from mediaio._io.source import Source
from mediaio_ext.demux.stream_description import FFMPEG_KNOWS_CROP
from mediaio_ext.demux.stream_header import NO_CROP, Crop, StreamHeader
from mediaio_ext.io.bytestream import ByteSource

# Where the boxes begin in a visual sample entry.
_ENTRY_FIELDS = 78
_PIXEL_CROP = 0x54BB, 0x54AA, 0x54CC, 0x54DD
_DISPLAY_WIDTH, _DISPLAY_HEIGHT, _DISPLAY_UNIT, _UNKNOWN_UNIT = 0x54B0, 0x54BA, 0x54B2, 4


class StatedCrop(NamedTuple):
    edges: Crop
    size: tuple[int, int]  # the height and width that the container takes the stored picture to have
    stretch: Fraction = Fraction(1)  # what libavformat's pixel aspect ratio is to be multiplied by


def stated_crops(read: Read, size: int, headers: Sequence[StreamHeader], kind: str) -> dict[int, StatedCrop]:
    """By stream, given `size` of a file's bytes and the headers that libavformat has just read from them."""
    videos = [header for header in headers if header.media_type == "video" and not header.attached_picture]
    # These serve where the header is out of our reach: in a playlist's segment, or far into a pipe.
    crops = {each.index: StatedCrop(each.crop, (each.height, each.width)) for each in videos if any(each.crop)}
    if videos and kind in ("mov", "matroska"):
        crops.update((clean_apertures if kind == "mov" else pixel_crops)(read, size, videos))
    return crops


def clean_apertures(read: Read, size: int, videos: Sequence[StreamHeader]) -> Iterator[tuple[int, StatedCrop]]:
    unseen = {header.id % (1 << 32): header for header in videos}
    for track, _, (start, end) in mp4_boxes.sample_entries(read, size):
        if (header := unseen.pop(track, None)) is None:
            continue
        for at, stop in mp4_boxes.boxes_at(read, (start + _ENTRY_FIELDS, end), b"clap"):
            if len(box := read(at, min(stop - at, 32))) == 32:
                width, height, across, down = struct.iter_unpack(">ii", box)
                edges = *_margins(header.height, height, down), *_margins(header.width, width, across)
                if any(edges):
                    yield header.index, StatedCrop(edges, (header.height, header.width))
        if not unseen:
            return


def aperture_boxes(read: Read, size: int) -> list[int]:
    """Where the type of each clean aperture box lies."""
    entries = ((start + _ENTRY_FIELDS, end) for _, _, (start, end) in mp4_boxes.sample_entries(read, size))
    return [at - 4 for entry in entries for at, _ in mp4_boxes.boxes_at(read, entry, b"clap")]


def without_apertures(source: Source, places: Sequence[int]) -> ByteSource:
    """An MP4 with those boxes made free space. FFmpeg 7.1 refuses the whole file if one of them makes no sense."""
    return patched(source, [(place, b"free") for place in places])


def _margins(whole: int, aperture: tuple[int, int], offset: tuple[int, int]) -> tuple[int, int]:
    """What lies before and after an aperture that is so far off centre. Fractions are rounded as FFmpeg does."""
    if aperture[1] <= 0 or offset[1] < 0 or (offset[0] and not offset[1]):
        return -1, -1
    length = Fraction(*aperture)
    first = (whole - length) / 2 + Fraction(offset[0], offset[1] or 1)
    return math.trunc(first), whole - math.floor(first + length)


def pixel_crops(read: Read, size: int, videos: Sequence[StreamHeader]) -> Iterator[tuple[int, StatedCrop]]:
    for header, settings in zip(videos, matroska_elements.video_settings(read, size), strict=False):
        top, bottom, left, right = (settings.get(element, 0) for element in _PIXEL_CROP)
        height, width, stretch = header.height - top - bottom, header.width - left - right, Fraction(1)
        if not (top or bottom or left or right) or min(height, width) <= 0:
            continue
        # The display size is that of the cropped picture, and an FFmpeg that knows no crop relates it to the whole.
        if not FFMPEG_KNOWS_CROP and settings.get(_DISPLAY_UNIT) != _UNKNOWN_UNIT:
            stretch *= Fraction(height, header.height) if settings.get(_DISPLAY_HEIGHT) else 1
            stretch /= Fraction(width, header.width) if settings.get(_DISPLAY_WIDTH) else 1
        yield header.index, StatedCrop((top, bottom, left, right), (header.height, header.width), stretch)


def fitted(header: StreamHeader, stated: StatedCrop) -> StreamHeader:
    """A probed header with its crop, or with none if that makes no sense for its pictures."""
    top, bottom, left, right = stated.edges
    # A container may count the codec's padding as part of the picture, and crop what the decoder already has.
    if header.height == stated.size[0] - top - bottom:
        top = bottom = 0
    if header.width == stated.size[1] - left - right:
        left = right = 0
    if min(stated.edges) < 0 or top + bottom >= header.height or left + right >= header.width:
        return dataclasses.replace(header, crop=NO_CROP)
    aspect = header.sample_aspect_ratio and header.sample_aspect_ratio * stated.stretch
    return dataclasses.replace(header, crop=(top, bottom, left, right), sample_aspect_ratio=aspect)
