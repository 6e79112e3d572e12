"""Puts a picture together from parts that are decoded one by one, such as tiles and an alpha plane."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mediaio._arrays.device import HOST
from mediaio._convert import ArrayFormat, Conversion, Orientation
from mediaio._demux.heif_items import UPRIGHT
from mediaio._demux.picture_format import PictureFormat, default_decoder
from mediaio._demux.picture_orientation import EXIF_TURNS
from mediaio._demux.picture_packets import PicturePackets, packet_from
from mediaio._demux.stream_packets import PacketMap
from mediaio._errors import DecodeError, FormatError
from mediaio._io.source import Source
from mediaio._types import Ints
from mediaio_ext.decode import decoder as native
from mediaio_ext.decode.software import SoftwareDecoder, SoftwareSetup
from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.picture_header import picture_codec
from mediaio_ext.demux.stream_header import StreamHeader

UNSPECIFIED = 2
"""H.273's code for an unknown matrix, transfer or primaries."""
# An encoder may round a size up to whole blocks.
_MOST_PADDING = 128


def decode_part(
    name: str,
    codec: Codec,
    data: bytes,
    size: tuple[int, int],
    output: ArrayFormat,
    colour: tuple[int, int] = (-1, -1),
    cell: tuple[int, int] | None = None,
) -> NDArray[Any]:
    """On this thread, which is the worker that needs the packet. `colour` is the matrix, and 1 for full range.

    A tile must fit its grid's `cell`, or a small file could have a huge picture decoded for each of thousands.
    """
    decoder = SoftwareDecoder().open(SoftwareSetup(codec, default_decoder(codec, name)))
    decoder.set_colour(*colour, -1, -1)
    decoder.push(packet_from(data, name), np.zeros(1, np.int64))
    decoder.end()
    while (status := decoder.peek()[1]) == native.PAUSED:
        pass
    coded = decoder.height, decoder.width
    if status != native.FILLED or decoder.take_faults() or coded[0] < size[0] or coded[1] < size[1]:
        raise DecodeError(f"{name}: a part of its picture is damaged, or of a kind unknown to FFmpeg")
    if cell is not None and max(coded[0] - cell[0], coded[1] - cell[1]) > _MOST_PADDING:
        raise DecodeError(f"{name}: a tile of its picture is larger than its header says. It is damaged.")
    conversion = Conversion(coded, Orientation(), (), output)
    pixels: NDArray[Any] = HOST.empty(conversion.shape, conversion.dtype, name)
    decoder.show(conversion.sink(*coded), HOST.address(pixels))
    return pixels[: size[0], : size[1]]


def put_tile(canvas: NDArray[Any], tile: NDArray[Any], size: tuple[int, int], row: int, column: int) -> None:
    """In a grid of tiles of this `size`. Those at the edges may reach beyond the canvas."""
    place = canvas[row * size[0] : (row + 1) * size[0], column * size[1] : (column + 1) * size[1]]
    place[...] = tile[: place.shape[0], : place.shape[1]]


def unpremultiply(rgba: NDArray[Any]) -> None:
    peak = np.iinfo(rgba.dtype).max
    for row in rgba:  # to spare memory
        row[:, :3] = (row[:, :3] * (peak / row[:, 3:].clip(1))).round().clip(0, peak)


def own_header(stream: PicturePackets, codec: str) -> StreamHeader:
    """For a picture that libavformat may be unable to open."""
    return StreamHeader(
        index=0, id=0, media_type="video", codec=codec, codec_long_name=codec, time_base=stream.time_base,
        start_time=0, duration=1, frame_count=1, bit_rate=0, bits_per_sample=0, extradata=stream.codec.extradata,
        attached_picture=False, default=True, metadata={}, width=stream.format.width, height=stream.format.height,
        frame_rate=1 / stream.time_base, crop=stream.crop,
    )  # fmt: skip


class JoinedPackets(PicturePackets):
    """Its packet is raw RGBA, which `paste` makes. `codec` names the file's own, and `orientation` is EXIF's."""

    def __init__(self, source: Source, codec: str, size: tuple[int, int], dtype: str, orientation: int) -> None:
        if not min(size):
            raise FormatError(f"{source.name} is damaged: its header does not give the picture's size")
        raw, self._dtype, self._stored_as = "rgba" if dtype == "uint8" else "rgba64", np.dtype(dtype), codec
        picture = PictureFormat(*size, raw, UNSPECIFIED, None, "pc", None, None, (0, 1), None, 0)
        described = picture_codec("rawvideo", raw=(raw, *size, UNSPECIFIED, UNSPECIFIED))
        super().__init__(source, described, picture, EXIF_TURNS.get(orientation, UPRIGHT), None)

    @property
    def header(self) -> StreamHeader:
        return own_header(self, self._stored_as)

    def fetch(self, packets: PacketMap, anchors: Ints, first: int, stop: int) -> Packets:
        self.paste(canvas := HOST.empty((self.format.height, self.format.width, 4), self._dtype, self.name))
        return packet_from(canvas.data, self.name)

    def paste(self, canvas: NDArray[Any]) -> None:
        raise NotImplementedError
