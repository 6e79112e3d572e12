"""A HEIF picture (AVIF or HEIC) as a stream of one packet. One in several parts is put together from those."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mediaio._arrays.device import HOST
from mediaio._convert import ArrayFormat
from mediaio._decode.picture_parts import UNSPECIFIED, decode_part, own_header, put_tile, unpremultiply
from mediaio._demux.heif_items import HeifItem
from mediaio._demux.picture_format import HDR_TRANSFERS
from mediaio._demux.picture_packets import PicturePackets, decoded_format, packet_from
from mediaio._demux.stream_packets import PacketMap
from mediaio._errors import DecodeError, FormatError
from mediaio._io.source import Source
from mediaio._types import Format, Ints
from mediaio_ext.convert.picture import layout
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.picture_header import picture_codec
from mediaio_ext.demux.stream_header import Crop, StreamHeader

_TRANSFERS = {code: name for name, code in HDR_TRANSFERS.items()}
_PRIMARIES = {1: "bt709", 9: "bt2020", 12: "smpte432"}


class HeifPackets(PicturePackets):
    """The primary item's own packet; or, if it has tiles or an `alpha` plane that is wanted, raw RGB made of them."""

    def __init__(self, source: Source, item: HeifItem, *, alpha: bool) -> None:
        self._item, self._alpha = item, item.alpha if alpha else None
        self._first = first = (item.tiles or [item])[0]
        codec, packet = picture_codec(first.codec, first.extradata), packet_from(first.data(source.content.read), "")
        picture = decoded_format(codec, packet, source.name)
        if picture.height < first.height or picture.width < first.width:
            raise FormatError(f"{source.name}: its picture is smaller than its HEIF header says. It is damaged.")
        if first.colour is not None:
            primaries, transfer, matrix, full_range = first.colour
            picture = replace(
                picture,
                matrix=picture.matrix if matrix == UNSPECIFIED else matrix,
                color_range="pc" if full_range else "tv",
                color_transfer=_TRANSFERS.get(transfer, picture.color_transfer),
                color_primaries=_PRIMARIES.get(primaries, picture.color_primaries),
            )
        self._coded, self._dtype = picture, "uint16" if layout(picture.pixel_format)[1] > 8 else "uint8"
        if item.tiles or self._alpha:
            raw = {"uint8": ("rgb24", "rgba"), "uint16": ("rgb48", "rgba64")}[self._dtype][self._alpha is not None]
            picture = replace(picture, height=item.height, width=item.width, pixel_format=raw, color_range="pc")
            transfer = HDR_TRANSFERS.get(picture.color_transfer or "", UNSPECIFIED)
            primaries = {name: code for code, name in _PRIMARIES.items()}.get(picture.color_primaries or "", 0)
            codec = picture_codec("rawvideo", raw=(raw, item.height, item.width, transfer, primaries or UNSPECIFIED))
        super().__init__(source, codec, picture, item.turn, None)

    @property
    def time_base(self) -> Fraction:
        return Fraction(1)

    @property
    def crop(self) -> Crop:
        top, bottom, left, right = self._item.crop
        return top, bottom + self.format.height - self._item.height, left, right + self.format.width - self._item.width

    @property
    def header(self) -> StreamHeader:
        return own_header(self, self._first.codec)

    def fetch(self, packets: PacketMap, anchors: Ints, first: int, stop: int) -> Packets:
        item = self._item
        if not (item.tiles or self._alpha):
            return packet_from(item.data(self.source.content.read), self.name)
        pixels = HOST.empty((item.height, item.width, 4 if self._alpha else 3), np.dtype(self._dtype), self.name)
        self._paste(item, "rgb", pixels[..., :3])
        if self._alpha:
            if (self._alpha.height, self._alpha.width) != pixels.shape[:2]:
                raise DecodeError(f"{self.name}: its alpha plane has another size; format='rgb' leaves it out")
            self._paste(self._alpha, "gray", pixels[..., 3:])
            if item.premultiplied:
                unpremultiply(pixels)
        return packet_from(pixels.data, self.name)

    def _paste(self, item: HeifItem, format: Format, pixels: NDArray[Any]) -> None:
        """Decode an item, or each of its tiles, to its place."""
        tiles, output = item.tiles or [item], ArrayFormat(format, self._dtype)
        colour = (self._coded.matrix, int(self._coded.full_range)) if format == "rgb" else (-1, 1)
        height, width = tiles[0].height, tiles[0].width
        cell = (height, width) if item.tiles else None
        for number, tile in enumerate(tiles):
            codec, data = picture_codec(tile.codec, tile.extradata), tile.data(self.source.content.read)
            decoded = decode_part(self.name, codec, data, (height, width), output, colour, cell)
            put_tile(pixels, decoded, (height, width), *divmod(number, item.columns))
