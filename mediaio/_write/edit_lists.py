"""Mends a finished MP4's edit lists.

FFmpeg's muxer can either delay a track or hide its first frames, but not both, and it can't hide the last ones.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mediaio._demux.mp4_boxes import Span, boxes
from mediaio_ext.io.outlet import Outlet


@dataclass
class Edit:
    """Changes to what the muxer wrote, in seconds."""

    skip: float = 0.0
    """How much of the track's start is hidden. The muxer must have been made to delay the track, by any amount."""
    delay: float = 0.0
    """With `skip`, when what is left begins."""
    end: float = math.inf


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


def _after_dates(file: Outlet, box: Span, skipped: int) -> _Field:
    """The time that comes so many bytes after a header's two dates."""
    width = _width(file, box)
    return _Field(file, box[0] + 4 + 2 * width + skipped, width)


def _timescale(file: Outlet, box: Span) -> int:
    return _after_dates(file, box, 0)._replace(size=4).get()


def apply(file: Outlet, edits: Sequence[Edit]) -> None:
    """There is an edit for each video track. Only numbers change, so nothing moves."""
    movie = next(_find(file, (0, 1 << 62), b"moov"))
    header, waiting, longest = next(_find(file, movie, b"mvhd")), list(edits), 0
    for track in _find(file, movie, b"trak"):
        kind = file.read(next(_find(file, track, b"mdia", b"hdlr"))[0] + 8, 4)
        length = _after_dates(file, next(_find(file, track, b"tkhd")), 8)
        # The muxer makes a timecode track as long as all of the video.
        edit = waiting.pop(0) if kind == b"vide" and waiting else Edit(end=edits[0].end) if kind == b"tmcd" else None
        for entries in _find(file, track, b"edts", b"elst"):
            if edit is not None:
                ticks = _timescale(file, next(_find(file, track, b"mdia", b"mdhd")))
                length.set(_change(file, entries, edit, _timescale(file, header), ticks))
        longest = max(longest, length.get())
    _after_dates(file, header, 4).set(longest)


def _change(file: Outlet, entries: Span, edit: Edit, movie_ticks: int, track_ticks: int) -> int:
    """Returns the track's new length. An entry is a length, a place in the track, and a speed."""
    width, count = _width(file, entries), _Field(file, entries[0] + 4, 4).get()
    *empty, played = (_Field(file, entries[0] + 8 + i * (2 * width + 4), width) for i in range(count))
    if edit.skip and empty:
        place = played._replace(offset=played.offset + width)
        place.set(place.get() + round(edit.skip * track_ticks))
        played.set(max(played.get() - round(edit.skip * movie_ticks), 1))
        empty[0].set(round(edit.delay * movie_ticks))
    delay = sum(field.get() for field in empty)
    played.set(int(min(played.get(), max(edit.end * movie_ticks + 1e-3 - delay, 1))))
    return delay + played.get()
