"""Opens a still picture, or an animation's first, without libavformat."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mediaio._convert import ArrayFormat
from mediaio._decode.decode_options import DecodeOptions
from mediaio._decode.heif_packets import HeifPackets
from mediaio._decode.picture_parts import JoinedPackets, decode_part, put_tile, unpremultiply
from mediaio._demux.heif_items import primary_item
from mediaio._demux.mp4_packets import needs_demuxer
from mediaio._demux.picture_format import check_size
from mediaio._demux.picture_packets import PicturePackets
from mediaio._demux.tiff_parts import TiffParts
from mediaio._errors import DecodeError, FormatError
from mediaio._io.source import Source
from mediaio_ext.demux.picture_header import PictureHeader, picture_codec


def find_picture(source: Source, options: DecodeOptions) -> PicturePackets | None:
    """None for what is no still picture, or is one that only libavformat knows."""
    if not source.seekable or source.demuxer is not None or needs_demuxer(source.opening, options.stream):
        return None
    header = PictureHeader(source.content).examine()
    check_size(header.height, header.width, source.name)
    if header.cut and not (header.height and header.width):
        raise FormatError(f"{source.name} is truncated, and ends within its header. Get the whole file.")
    if header.in_parts:
        return KeyedPng(source, header) if header.kind == "png" else TiffPackets(source)
    if header.kind == "heif":
        item = primary_item(source)
        return None if item is None else HeifPackets(source, item, alpha=options.alpha is not False)
    if header.first_frame and options.first_picture:
        return FirstWebpFrame(source, header)
    if header.first_frame and not _reads_animated_webp():
        raise FormatError(f"{source.name} is an animated WebP, of which this FFmpeg can give only read_image's frame")
    if header.trusted or (header.kind == "gif" and options.first_picture):
        return PicturePackets.of(source, header)
    return None


def _reads_animated_webp() -> bool:
    try:
        return bool(picture_codec("webp_anim").decoders())
    except ValueError:
        return False


class FirstWebpFrame(JoinedPackets):
    """An animated WebP's first frame on its transparent canvas."""

    def __init__(self, source: Source, header: PictureHeader) -> None:
        super().__init__(source, "webp", (header.height, header.width), "uint8", header.orientation)
        self._at = header.first_frame

    def paste(self, canvas: NDArray[Any]) -> None:
        read, canvas[...] = self.source.content.read, 0
        frame = read(self._at + 8, length := int.from_bytes(read(self._at + 4, 4), "little"))
        left, top, width, height = (int.from_bytes(frame[at : at + 3], "little") for at in range(0, 12, 3))
        place = canvas[2 * top : 2 * top + height + 1, 2 * left : 2 * left + width + 1]
        if len(frame) < length or place.shape[:2] != (height + 1, width + 1):
            raise DecodeError(f"{self.name}: its first frame is truncated or damaged")
        # The frame's chunks are those of a still picture, and 16 is the flag for alpha.
        still = b"WEBPVP8X" + struct.pack("<II", 10, 16) + frame[6:12] + frame[16:]
        data = b"RIFF" + struct.pack("<I", len(still)) + still
        place[...] = decode_part(self.name, picture_codec("webp"), data, (height + 1, width + 1), ArrayFormat("rgba"))


class KeyedPng(JoinedPackets):
    """A grey PNG of less than 8 bits, in which one level is transparent."""

    def __init__(self, source: Source, header: PictureHeader) -> None:
        super().__init__(source, "png", (header.height, header.width), "uint8", header.orientation)
        self._header = header

    def paste(self, canvas: NDArray[Any]) -> None:
        if self._header.cut:
            raise DecodeError(f"{self.name} is truncated, and its picture can't be decoded. Get the whole file.")
        # Under another name the chunk is passed over, whatever this FFmpeg would have made of it.
        data = self.source.content.read(0, self._header.length).replace(b"\0\0\0\2tRNS", b"\0\0\0\2tRNx", 1)
        canvas[...] = decode_part(self.name, picture_codec("png"), data, canvas.shape[:2], ArrayFormat("rgba"))
        canvas[canvas[..., 0] == self._header.transparent & 255, 3] = 0


class TiffPackets(JoinedPackets):
    def __init__(self, source: Source) -> None:
        self._parts = parts = TiffParts(source)
        dtype = "uint16" if parts.depth > 8 else "uint8"
        super().__init__(source, "tiff", (parts.height, parts.width), dtype, parts.orientation)

    def paste(self, canvas: NDArray[Any]) -> None:
        parts, output = self._parts, ArrayFormat("rgba", canvas.dtype.name)
        codec = picture_codec(parts.codec)
        for number in range(parts.count):
            data, size = parts.file(number), parts.size_of(number)
            decoded = decode_part(self.name, codec, data, size, output, (-1, 1), parts.part_size)
            put_tile(canvas, decoded, parts.part_size, *divmod(number, parts.columns))
        if parts.is_cmyk:
            _cmyk_to_rgba(canvas)
        if parts.palette is not None:
            canvas[..., :3] = parts.palette[canvas[..., 0]]
        if parts.premultiplied:
            unpremultiply(canvas)


def _cmyk_to_rgba(canvas: NDArray[Any]) -> None:
    peak = np.iinfo(canvas.dtype).max
    for row in canvas:  # to spare memory
        light = (peak - row).astype(np.uint32)
        row[:, :3], row[:, 3] = (light[:, :3] * light[:, 3:] + peak // 2) // peak, peak
