"""A picture file's orientation, as FFmpeg's display matrix. FFmpeg itself reads only JPEG's before version 8."""

from __future__ import annotations

import contextlib

from mediaio._demux.heif_items import UPRIGHT, Turn, primary_item
from mediaio._errors import FormatError
from mediaio._io.source import Source
from mediaio_ext.demux.picture_header import PictureHeader

EXIF_TURNS: dict[int, Turn] = {
    1: UPRIGHT, 2: (-1, 0, 0, 1), 3: (-1, 0, 0, -1), 4: (1, 0, 0, -1),
    5: (0, 1, 1, 0), 6: (0, 1, -1, 0), 7: (0, -1, -1, 0), 8: (0, -1, 1, 0),
}  # fmt: skip
_DEMUXERS = {"png_pipe", "webp_pipe", "tiff_pipe", "mov"}


def display_matrix(turn: Turn) -> tuple[int, ...] | None:
    a, b, c, d = (value << 16 for value in turn)
    return None if turn == UPRIGHT else (a, b, 0, c, d, 0, 0, 0, 1 << 30)


def stated_matrix(source: Source, demuxer: str) -> tuple[int, ...] | None:
    """For a file that libavformat has opened. None unless it is a picture that is not stored upright."""
    if demuxer not in _DEMUXERS or not source.seekable or source.demuxer is not None:
        return None
    header = PictureHeader(source.content).examine()
    with contextlib.suppress(FormatError):
        if header.kind == "heif" and (item := primary_item(source)):
            return display_matrix(item.turn)
    return display_matrix(EXIF_TURNS[header.orientation])
