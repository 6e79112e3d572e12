"""Finds the primary picture of a HEIF file (AVIF or HEIC), with its tiles, its alpha plane and its properties.

Depending on its version, libavformat refuses such a file, or gives the tiles and the alpha plane as separate streams.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass, field
from itertools import islice

from mediaio._demux.mp4_boxes import Read, Span, boxes, boxes_at
from mediaio._demux.picture_format import check_parts, check_size
from mediaio._errors import FormatError, LimitError, MediaError
from mediaio._io.source import Source
from mediaio_ext.demux.stream_header import Crop

Turn = tuple[int, int, int, int]
"""(a, b, c, d): stored (x, y) is displayed at (a x + c y, b x + d y)."""
UPRIGHT: Turn = (1, 0, 0, 1)
_CODECS = {b"av01": ("av1", b"av1C"), b"hvc1": ("hevc", b"hvcC"), b"avc1": ("h264", b"avcC"), b"jpeg": ("mjpeg", b"")}
_ALPHA = (b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha", b"urn:mpeg:hevc:2015:auxid:1")
_LONGEST_FIELDS = 64
"""Of the properties that are applied. Others, such as an ICC profile, may be long and shared by every tile."""
_LARGEST_META, _MOST_BOXES, _MOST_ENTRIES = 16 << 20, 1 << 16, 1 << 18


@dataclass
class HeifItem:
    """A coded picture, or a grid of `columns` such `tiles` in each row."""

    height: int
    width: int
    codec: str = ""
    extradata: bytes = b""
    extents: list[Span] = field(default_factory=list)
    tiles: list[HeifItem] = field(default_factory=list)
    columns: int = 1
    colour: tuple[int, int, int, bool] | None = None
    """H.273's primaries, transfer and matrix, and whether the range is full."""
    crop: Crop = (0, 0, 0, 0)
    turn: Turn = UPRIGHT
    alpha: HeifItem | None = None
    premultiplied: bool = False

    def data(self, read: Read) -> bytes:
        return b"".join(read(start, end - start) for start, end in self.extents)


class _Fields:
    """Big-endian numbers, one after another."""

    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def take(self, size: int) -> int:
        self._at += size
        if self._at > len(self._data):
            raise ValueError("a box ends early")
        return int.from_bytes(self._data[self._at - size : self._at])


def primary_item(source: Source) -> HeifItem | None:
    """None for a file with a track, such as an animated AVIF."""
    size = source.size or 0
    top = dict(islice(boxes(source.content.read, (0, size)), _MOST_BOXES))
    if b"moov" in top:
        return None
    try:
        if (meta := top.get(b"meta")) is None or meta[1] > size:
            raise EOFError
        if meta[1] - meta[0] > _LARGEST_META:
            raise ValueError("its meta box is too large")
        return _Meta(source, meta).primary()
    except EOFError:
        raise FormatError(f"{source.name} is a HEIF picture that is truncated. Get the whole file.") from None
    except MediaError:
        raise
    except (LookupError, ValueError, ZeroDivisionError, struct.error) as error:
        raise FormatError(f"{source.name} is a HEIF picture whose header is damaged ({error!r})") from None


class _Meta:
    def __init__(self, source: Source, span: Span) -> None:
        self._source, self._start = source, span[0]
        self._entries = self._part_bytes = 0
        self._data = source.content.read(span[0], span[1] - span[0])
        self._boxes = dict(self._children((4, len(self._data))))
        self._kinds, self._extents = self._read_kinds(), self._read_extents()
        self._properties, self._references = self._read_properties(), self._read_references()

    def _read(self, at: int, size: int) -> bytes:
        return self._data[at : at + size]

    def _counted(self, entries: int) -> int:
        """Items, extents, properties and references count when they are listed, and again for each use."""
        self._entries += entries
        if self._entries > _MOST_ENTRIES:
            raise LimitError(f"{self._source.name}: its HEIF header has more than the limit of {_MOST_ENTRIES} entries")
        return entries

    def _head(self, span: Span) -> bytes:
        return self._read(span[0], min(span[1] - span[0], _LONGEST_FIELDS))

    def _children(self, span: Span) -> list[tuple[bytes, Span]]:
        return list(islice(boxes(self._read, span), _MOST_BOXES))

    def _full_box(self, span: Span) -> tuple[int, int, _Fields]:
        """Its version, its flags and the rest."""
        fields = _Fields(self._data[slice(*span)])
        return fields.take(1), fields.take(3), fields

    def _read_kinds(self) -> dict[int, bytes]:
        start, end = self._boxes[b"iinf"]
        kinds = {}
        for _, span in self._children((start + (8 if self._data[start] else 6), end)):
            version, _, fields = self._full_box(span)
            item, _ = fields.take(4 if version > 2 else 2), fields.take(2)
            kinds[item] = fields.take(4).to_bytes(4) if version > 1 else b""
        return kinds

    def _read_extents(self) -> dict[int, list[Span]]:
        version, _, fields = self._full_box(self._boxes[b"iloc"])
        (offsets, lengths), (bases, indices) = divmod(fields.take(1), 16), divmod(fields.take(1), 16)
        wide, found = 4 if version > 1 else 2, dict[int, list[Span]]()
        for _ in range(self._counted(fields.take(wide))):
            item, method, _ = fields.take(wide), fields.take(2 if version else 0) & 15, fields.take(2)
            base = fields.take(bases) + (self._start + self._boxes[b"idat"][0] if method == 1 else 0)
            found[item], count = [], fields.take(2)
            for _ in range(self._counted(count if lengths else min(count, 1))):
                _, start = fields.take(indices if version else 0), base + fields.take(offsets)
                length = fields.take(lengths)
                found[item].append((start, start + length if length else self._source.size or 0))
        return found

    def _read_properties(self) -> dict[int, list[tuple[bytes, Span]]]:
        group = self._boxes[b"iprp"]
        listed, found = self._children(dict(self._children(group))[b"ipco"]), dict[int, list[tuple[bytes, Span]]]()
        for span in boxes_at(self._read, group, b"ipma"):
            version, flags, fields = self._full_box(span)
            size, mask = (2, 0x7FFF) if flags & 1 else (1, 0x7F)
            for _ in range(self._counted(fields.take(4))):
                item = fields.take(4 if version else 2)
                places = [fields.take(size) & mask for _ in range(self._counted(fields.take(1)))]
                found[item] = [listed[place - 1] for place in places if place]
        return found

    def _read_references(self) -> dict[tuple[bytes, int], list[int]]:
        start, end = self._boxes.get(b"iref", (0, 0))
        size, found = 4 if self._data[start] else 2, {}
        for kind, span in self._children((start + 4, end)):
            fields = _Fields(self._data[slice(*span)])
            item = fields.take(size)
            found[kind, item] = [fields.take(size) for _ in range(self._counted(fields.take(2)))]
        return found

    def primary(self) -> HeifItem:
        version, _, fields = self._full_box(self._boxes[b"pitm"])
        item = self._item(number := fields.take(4 if version else 2))
        for (kind, other), targets in self._references.items():
            role = dict(self._properties.get(other, ())).get(b"auxC") if kind == b"auxl" and number in targets else None
            if role is not None and self._head(role)[4:].split(b"\0")[0] in _ALPHA:
                item.alpha, item.premultiplied = self._item(other), (b"prem", number) in self._references
                break
        return item

    def _item(self, number: int, *, is_tile: bool = False) -> HeifItem:
        kind, name, size = self._kinds[number], self._source.name, self._source.size or 0
        self._counted(len(self._properties[number]) + len(self._extents[number]))
        properties = [(box, self._head(span)) for box, span in self._properties[number]]
        width, height = struct.unpack_from(">4xII", dict(properties)[b"ispe"])
        check_size(height, width, name)
        item = HeifItem(height, width, extents=self._extents[number])
        if any(not start < end <= size for start, end in item.extents):
            raise EOFError
        if not (height and width and 0 < (length := sum(end - start for start, end in item.extents)) <= size):
            raise ValueError("an item is empty, or larger than the file")
        if kind == b"grid" and not is_tile:
            _, _, rows, columns = item.data(self._source.content.read)[:4]
            item.tiles = [self._item(tile, is_tile=True) for tile in self._references[b"dimg", number]]
            item.columns, first = columns + 1, item.tiles[0]
            covering = -(-height // first.height), -(-width // first.width)
            if len(item.tiles) != (rows + 1) * item.columns or covering != (rows + 1, item.columns):
                raise ValueError("its tiles don't fill its grid")
        elif kind in _CODECS:
            item.codec, configuration = _CODECS[kind]
            item.extradata = self._data[slice(*dict(self._properties[number]).get(configuration, (0, 0)))]
            self._part_bytes += length + len(item.extradata)
            check_parts(self._part_bytes, size, name)
        else:
            raise FormatError(f"{name} is a HEIF picture of the kind {kind.decode('latin-1')!r}, which can't be read")
        for box, content in properties:
            _apply(item, box, content)
        for tile in item.tiles:
            tile.colour = tile.colour or item.colour
        return item


def _apply(item: HeifItem, box: bytes, content: bytes) -> None:
    a, b, c, d = item.turn
    if box == b"colr" and content[:4] == b"nclx":
        primaries, transfer, matrix, flags = struct.unpack_from(">3HB", content, 4)
        item.colour = primaries, transfer, matrix, flags >= 0x80
    elif box == b"irot":
        for _ in range(content[0] & 3):  # quarter turns anticlockwise
            item.turn = a, b, c, d = b, -a, d, -c
    elif box == b"imir":
        item.turn = (-a, b, -c, d) if content[0] & 1 else (a, -b, c, -d)
    elif box == b"clap":
        fractions = struct.unpack_from(">4IiIiI", content)
        width, height, across, down = (fractions[i] / fractions[i + 1] for i in range(0, 8, 2))
        if a == 0:  # It is stated for the picture as the properties before it have left it.
            width, height = height, width
        across, down = a * across + b * down, c * across + d * down
        top, left = int((item.height - height) / 2 + down), int((item.width - width) / 2 + across)
        crop = top, item.height - top - round(height), left, item.width - left - round(width)
        item.crop = crop if min(crop) >= 0 else item.crop
