"""Shortens a finished MP4's edit list. FFmpeg's muxer can hide frames at the start of a track, but not at its end."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mediaio._demux.mp4 import Span, boxes
from mediaio_ext.outlet import Outlet


class _Field(NamedTuple):
    file: Outlet
    offset: int
    size: int

    def get(self) -> int:
        return int.from_bytes(self.file.read(self.offset, self.size), "big")

    def set(self, value: int) -> None:
        self.file.overwrite(self.offset, value.to_bytes(self.size, "big"))


def _find(file: Outlet, span: Span, *path: bytes) -> Iterator[Span]:
    for kind, content in boxes(file.read, span):
        if kind == path[0]:
            yield from _find(file, content, *path[1:]) if path[1:] else (content,)


def _width(file: Outlet, box: Span) -> int:
    """Of the times in a box, which its version says."""
    return 8 if file.read(box[0], 1) == b"\1" else 4


def end_video_at(file: Outlet, seconds: float) -> None:
    """Only lengths change, so nothing moves."""
    movie = next(_find(file, (0, 1 << 62), b"moov"))
    header = next(_find(file, movie, b"mvhd"))
    width = _width(file, header)
    end = int(seconds * _Field(file, header[0] + 4 + 2 * width, 4).get() + 1e-3)
    whole, longest = _Field(file, header[0] + 8 + 2 * width, width), 0
    for track in _find(file, movie, b"trak"):
        header, handler = next(_find(file, track, b"tkhd")), next(_find(file, track, b"mdia", b"hdlr"))
        length = _Field(file, header[0] + 12 + 2 * (width := _width(file, header)), width)
        for edits in _find(file, track, b"edts", b"elst") if file.read(handler[0] + 8, 4) == b"vide" else ():
            width, count = _width(file, edits), _Field(file, edits[0] + 4, 4).get()
            *delays, played = (_Field(file, edits[0] + 8 + i * (2 * width + 4), width) for i in range(count))
            delay = sum(field.get() for field in delays)
            played.set(min(played.get(), max(end - delay, 1)))
            length.set(delay + played.get())
        longest = max(longest, length.get())
    whole.set(longest)
