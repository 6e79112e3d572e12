"""Cuts a TIFF picture into parts that FFmpeg can decode: each tile or strip becomes a file of its own.

FFmpeg refuses BigTIFF, and gives a blank picture for tiles or JPEG compression without reporting an error. It
also rounds CMYK down, and ignores a palette that comes with alpha, so those samples are passed off as RGBA and grey.
"""

from __future__ import annotations

import struct

import numpy as np
from numpy.typing import NDArray

from mediaio._demux.picture_format import check_parts, check_size
from mediaio._errors import FormatError
from mediaio._io.source import Source

_WIDTH, _HEIGHT, _BITS, _COMPRESSION, _PHOTOMETRIC, _FILL_ORDER, _ORIENTATION = 256, 257, 258, 259, 262, 266, 274
_STRIP_OFFSETS, _STRIP_ROWS, _STRIP_SIZES = 273, 278, 279
_TILE_WIDTH, _TILE_HEIGHT, _TILE_OFFSETS, _TILE_SIZES = 322, 323, 324, 325
_SAMPLES, _PLANAR, _FAX3, _FAX4, _PREDICTOR, _PALETTE = 277, 284, 292, 293, 317, 320
_EXTRA, _SAMPLE_FORMAT, _JPEG_TABLES, _SUBSAMPLING = 338, 339, 347, 530
_INHERITED = (
    _BITS, _COMPRESSION, _PHOTOMETRIC, _FILL_ORDER, _SAMPLES, _PLANAR, _FAX3, _FAX4, _PREDICTOR, _PALETTE, _SUBSAMPLING,
    _SAMPLE_FORMAT,
)  # fmt: skip
_WANTED = {
    *_INHERITED, _WIDTH, _HEIGHT, _STRIP_OFFSETS, _ORIENTATION, _STRIP_ROWS, _STRIP_SIZES, _TILE_WIDTH, _TILE_HEIGHT,
    _TILE_OFFSETS, _TILE_SIZES, _EXTRA, _JPEG_TABLES,
}  # fmt: skip
_TYPES = {1: "u1", 3: "u2", 4: "u4", 7: "u1", 16: "u8"}
_GREY, _RGB, _INDEXED, _CMYK, _YCBCR = 1, 2, 3, 5, 6
_OLD_JPEG, _JPEG = 6, 7
_SIGNED, _FLOAT = 2, 3
_MOST_TAGS, _MOST_PLANES = 1024, 5
# Adobe's marker, saying that a JPEG's components are not YCbCr.
_UNTRANSFORMED = b"\xff\xee\0\x0eAdobe\0\x64\0\0\0\0\0"


class TiffParts:
    """The first picture of a file. Its `count` parts are in rows of `columns`, and all are of `part_size`.

    Only the last strip may be lower.
    """

    def __init__(self, source: Source) -> None:
        self._source, name = source, source.name
        try:
            self._tags = tags = self._directory()
            self.height, self.width, self._is_tiled = tags[_HEIGHT][0], tags[_WIDTH][0], _TILE_WIDTH in tags
            check_size(self.height, self.width, name)
            if self._is_tiled:
                self.part_size = tags[_TILE_HEIGHT][0], tags[_TILE_WIDTH][0]
                self._spans = list(zip(tags[_TILE_OFFSETS], tags[_TILE_SIZES], strict=False))
            else:
                self.part_size = min(self._first(_STRIP_ROWS, self.height), self.height), self.width
                self._spans = list(zip(tags[_STRIP_OFFSETS], tags[_STRIP_SIZES], strict=False))
            check_size(*self.part_size, name)
            self.columns = -(-self.width // self.part_size[1])
            self.count = self.columns * -(-self.height // self.part_size[0])
            planes = len(self._spans) / self.count
        except (LookupError, ZeroDivisionError, struct.error):
            raise FormatError(f"{name} is a TIFF whose header is damaged or truncated") from None
        if planes > _MOST_PLANES or planes != (self._first(_SAMPLES, 1) if self._first(_PLANAR, 1) == 2 else 1):
            raise FormatError(f"{name} is a TIFF that lists too few or too many parts. It is damaged.")
        if any(start + size > (source.size or 0) for start, size in self._spans):
            raise FormatError(f"{name} is truncated, and its picture can't be decoded. Get the whole file.")
        compression, self.depth = self._first(_COMPRESSION, 1), self._first(_BITS, 1)
        is_simple = planes == 1 and self._first(_PHOTOMETRIC, 1) in (_GREY, _RGB, _YCBCR)
        if (kind := self._first(_SAMPLE_FORMAT, 1)) == _SIGNED or (kind == _FLOAT and self.depth != 32):
            raise FormatError(f"{name} is a TIFF of signed or floating-point samples that FFmpeg would misread")
        if compression == _OLD_JPEG or (compression == _JPEG and not is_simple):
            raise FormatError(f"{name} is a TIFF with a kind of JPEG compression that can't be read")
        self.codec = "mjpeg" if compression == _JPEG else "tiff"
        self.orientation, self.premultiplied = self._first(_ORIENTATION, 1), self._first(_EXTRA, 0) == 1
        colours = self._first(_PHOTOMETRIC, 1), self._first(_SAMPLES, 1)
        self.is_cmyk = colours == (_CMYK, 4)
        self.palette: NDArray[np.uint8] | None = None
        """A row of RGB for each value of what comes out as grey."""
        if colours == (_INDEXED, 2):
            if self.depth != 8 or len(values := tags.pop(_PALETTE, [])) != 3 * 256:
                raise FormatError(f"{name} is a TIFF with alpha and a kind of palette that can't be read")
            self.palette = (np.array(values).reshape(3, 256).T >> 8).astype(np.uint8)
        if self.is_cmyk or self.palette is not None:
            tags[_PHOTOMETRIC] = [_RGB if self.is_cmyk else _GREY]
        self._tables = bytes(value & 255 for value in tags.get(_JPEG_TABLES, ()))[2:-2]
        inherited = 2 * sum(len(tags.get(tag, ())) for tag in _INHERITED)
        shared = len(self._tables) if self.codec == "mjpeg" else inherited
        check_parts(self.count * shared + sum(size for _, size in self._spans), source.size or 0, name)

    def _first(self, tag: int, default: int) -> int:
        return next(iter(self._tags.get(tag, ())), default)

    def _directory(self) -> dict[int, list[int]]:
        read, size = self._source.content.read, self._source.size or 0
        head = read(0, 16)
        self._order = order = "<" if head[:2] == b"II" else ">"
        counter, offset, width = ("Q", "Q", 8) if 43 in head[2:4] else ("H", "I", 4)
        start = min(struct.unpack_from(order + offset, head, width)[0], size)
        entry, skipped = struct.Struct(f"{order}HH{offset}{width}s"), struct.calcsize(counter)
        count = min(struct.unpack(order + counter, read(start, skipped))[0], _MOST_TAGS)
        tags, listed = {}, entry.iter_unpack(read(start + skipped, count * entry.size))
        # A tag that is repeated is read only once.
        for tag, kind, values, field in {each[0]: each for each in listed}.values():
            if tag in _WANTED and kind in _TYPES:
                dtype = np.dtype(order + _TYPES[kind])
                if (length := min(values * dtype.itemsize, size)) > width:
                    field = read(min(struct.unpack(order + offset, field)[0], size), length)
                if len(field) < values * dtype.itemsize:
                    raise LookupError(tag)
                tags[tag] = np.frombuffer(field, dtype, values).tolist()
        return tags

    def size_of(self, number: int) -> tuple[int, int]:
        rows = self.part_size[0]
        return self.part_size if self._is_tiled else (min(rows, self.height - number * rows), self.width)

    def file(self, number: int) -> bytes:
        """A part, in its `codec`."""
        planes = [self._source.content.read(*span) for span in self._spans[number :: self.count]]
        if self.codec == "mjpeg":
            return b"\xff\xd8" + _UNTRANSFORMED * (self._first(_PHOTOMETRIC, 1) == _RGB) + self._tables + planes[0][2:]
        (height, width), sizes, order = self.size_of(number), [len(plane) for plane in planes], self._order
        tags = {tag: self._tags[tag] for tag in _INHERITED if tag in self._tags}
        tags |= {_WIDTH: [width], _HEIGHT: [height], _STRIP_ROWS: [height], _STRIP_SIZES: sizes}
        tags[_STRIP_OFFSETS] = np.cumsum([8, *sizes[:-1]]).tolist()
        body, entries = b"".join(planes), []
        for tag, values in sorted(tags.items()):
            kind = 3 if tag in _INHERITED else 4
            field = np.array(values, np.uint64).astype(order + _TYPES[kind]).tobytes()
            if len(field) > 4:
                body, field = body + field, struct.pack(order + "I", 8 + len(body))
            entries.append(struct.pack(order + "HHI4s", tag, kind, len(values), field))
        head = (b"II" if order == "<" else b"MM") + struct.pack(order + "HI", 42, 8 + len(body))
        return head + body + struct.pack(order + "H", len(entries)) + b"".join(entries) + bytes(4)
