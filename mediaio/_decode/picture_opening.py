"""Opens a still picture, or an animation's first, without libavformat."""

from __future__ import annotations

import struct

import numpy as np

from mediaio._convert import ArrayFormat
from mediaio._decode.decode_options import DecodeOptions
from mediaio._decode.heif_packets import HeifPackets
from mediaio._decode.picture_parts import decode_part
from mediaio._demux.heif_items import primary_item
from mediaio._demux.mp4_packets import needs_demuxer
from mediaio._demux.picture_format import PictureFormat, check_size
from mediaio._demux.picture_packets import EXIF_TURNS, PicturePackets, packet_from
from mediaio._demux.stream_packets import PacketMap
from mediaio._errors import DecodeError, FormatError
from mediaio._io.source import Source
from mediaio._types import Ints
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.picture_header import PictureHeader, picture_codec

_UNSPECIFIED = 2


def find_picture(source: Source, options: DecodeOptions) -> PicturePackets | None:
    """None for what is no still picture, or is one that only libavformat knows."""
    if not source.seekable or source.demuxer is not None or needs_demuxer(source.opening, options.stream):
        return None
    header = PictureHeader(source.content).examine()
    check_size(header.height, header.width, source.name)
    if header.cut and not (header.height and header.width):
        raise FormatError(f"{source.name} is truncated, and ends within its header. Get the whole file.")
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


class FirstWebpFrame(PicturePackets):
    """An animated WebP's first frame on its transparent canvas, as raw RGBA."""

    def __init__(self, source: Source, header: PictureHeader) -> None:
        size, self._at = (header.height, header.width), header.first_frame
        codec = picture_codec("rawvideo", raw=("rgba", *size, _UNSPECIFIED, _UNSPECIFIED))
        picture = PictureFormat(*size, "rgba", _UNSPECIFIED, None, "pc", None, None, (0, 1), None, 0)
        super().__init__(source, codec, picture, EXIF_TURNS[header.orientation], None)

    def fetch(self, packets: PacketMap, anchors: Ints, first: int, stop: int) -> Packets:
        read, canvas = self.source.content.read, np.zeros((self.format.height, self.format.width, 4), np.uint8)
        frame = read(self._at + 8, length := int.from_bytes(read(self._at + 4, 4), "little"))
        left, top, width, height = (int.from_bytes(frame[at : at + 3], "little") for at in range(0, 12, 3))
        place = canvas[2 * top : 2 * top + height + 1, 2 * left : 2 * left + width + 1]
        if len(frame) < length or place.shape[:2] != (height + 1, width + 1):
            raise DecodeError(f"{self.name}: its first frame is truncated or damaged")
        # The frame's chunks are those of a still picture, and 16 is the flag for alpha.
        still = b"WEBPVP8X" + struct.pack("<II", 10, 16) + frame[6:12] + frame[16:]
        data = b"RIFF" + struct.pack("<I", len(still)) + still
        place[...] = decode_part(self.name, picture_codec("webp"), data, (height + 1, width + 1), ArrayFormat("rgba"))
        return packet_from(canvas.data, self.name)
