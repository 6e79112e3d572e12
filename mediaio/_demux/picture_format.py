"""What a stream's pictures look like, learnt from a decoder: containers are often wrong or silent about it."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from mediaio._errors import FormatError, LimitError
from mediaio_ext.convert.picture import layout
from mediaio_ext.decode import decoder as native
from mediaio_ext.decode.software import LARGEST_SIDE, SoftwareDecoder, SoftwareSetup
from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.packets import Packets

# These decoders have settled everything by the time they ask for a buffer, so they can be stopped there.
_KNOWN_FROM_HEADERS = {"h264", "hevc", "vp8", "vp9"}
HDR_TRANSFERS = {"smpte2084": 16, "arib-std-b67": 18}
"""PQ and HLG: FFmpeg's names, and ITU-T H.273's codes."""
_MOST_REPEATED = 128 << 20


@dataclass(frozen=True)
class PictureFormat:
    height: int
    width: int
    pixel_format: str
    matrix: int  # an ITU-T H.273 code
    color_space: str | None
    color_range: str | None
    color_primaries: str | None
    color_transfer: str | None
    aspect: tuple[int, int]
    display_matrix: tuple[int, ...] | None
    reorder: int  # how many pictures the decoder expects to hold back

    @classmethod
    def of(cls, decoder: SoftwareDecoder) -> PictureFormat | None:
        fields = decoder.describe()
        return None if fields is None else cls(**fields, reorder=decoder.reorder)

    @property
    def full_range(self) -> bool:
        family = layout(self.pixel_format)[0]
        return family != "yuv" or self.color_range == "pc" or self.pixel_format.startswith("yuvj")

    @property
    def is_hdr(self) -> bool:
        return self.color_transfer in HDR_TRANSFERS


def unknown_codec(name: str, media_type: str, tag: str) -> FormatError:
    tagged = f", tagged {tag!r}," if tag else ""
    return FormatError(f"{name}: its {media_type} codec{tagged} is one that this FFmpeg does not know")


def default_decoder(codec: Codec, name: str, media_type: str = "video") -> str:
    decoders = codec.decoders()
    if not decoders and codec.name in ("none", "unknown"):
        raise unknown_codec(name, media_type, codec.tag)
    if not decoders:
        raise FormatError(
            f"{name}: this FFmpeg has no decoder for {codec.name!r} {media_type}; use a build that has one"
        )
    return decoders[0]


def check_size(height: int, width: int, name: str) -> None:
    if max(height, width) > LARGEST_SIDE:
        raise LimitError(f"{name}: its frames are {height}x{width}, and the limit is {LARGEST_SIDE}x{LARGEST_SIDE}")


def check_parts(total: int, file_size: int, name: str) -> None:
    """Tiles and strips may share their bytes and their tables, so a small file could keep a decoder busy for hours."""
    if total > file_size + _MOST_REPEATED:
        raise LimitError(f"{name}: its picture's parts repeat its bytes beyond the limit of {_MOST_REPEATED >> 20} MB")


def check_refusal(message: str, name: str) -> None:
    """FFmpeg refuses a huge picture before we learn its size, and says why only in its log."""
    if found := re.search(r"Picture size (\d+)x(\d+)", message):
        width, height = int(found[1]), int(found[2])
        check_size(height, width, name)
        if height and width:
            raise LimitError(f"{name}: its frames are {height}x{width}, which is more than FFmpeg can hold")


def read_format(codec: Codec, entry: Packets, name: str, *, oriented: bool) -> PictureFormat | None:
    """The format of the picture in one packet, or None if it has none. An orientation needs the whole decode."""
    headers_only = codec.name in _KNOWN_FROM_HEADERS and not oriented
    setup = SoftwareSetup(codec, default_decoder(codec, name), rough=True, headers_only=headers_only)
    decoder = SoftwareDecoder().open(setup)
    decoder.push(entry, np.zeros(len(entry), np.int64))
    decoder.end()
    while decoder.peek()[1] == native.PAUSED:
        pass
    found = PictureFormat.of(decoder)
    if found is None:
        check_refusal(decoder.last_error, name)
    else:
        check_size(found.height, found.width, name)
    return found
