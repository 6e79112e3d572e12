"""Many picture files of one batch as one visit, as a visit for each costs more Python than many cores can wait for."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import PosixPath
from typing import Any

from mediaio._io.local_sources import printable
from mediaio._io.source import failures
from mediaio._loader.file_opening import run_on_files
from mediaio._loader.picture_medium import PictureMedium
from mediaio._loader.picture_visit import PictureOrVideoVisit
from mediaio._loader.visit import Visit
from mediaio._read.plain_pictures import is_plain
from mediaio._read.segments import Segment
from mediaio._runtime import tracing
from mediaio_ext.demux.picture_header import HeaderJob, PictureHeader
from mediaio_ext.io.bytestream import ByteSource, FileBytes, MemoryBytes

_UNSET = None, None, None, None
_NEVER_REPORTED = failures("a picture")
# Beside decoding a larger one, its system calls count for nothing.
_SMALL_FILE = 512 << 10


class _OpenedRow:
    def __init__(self, contents: Sequence[ByteSource]) -> None:
        self._contents = contents

    def close(self) -> None:
        for content in self._contents:
            content.close()


class PictureRow(PictureOrVideoVisit):
    """`given` has each clip's item. It reports no failure: whatever is out of the ordinary becomes a stray."""

    is_row = True
    given: list[Any]

    @staticmethod
    def takes(item: object) -> bool:
        if type(item) is Segment and (item.start, item.stop, item.sampler, item.transforms) == _UNSET:
            item = item.source
        if type(item) is str or type(item) is PosixPath:
            return "://" not in (path := str(item)) and path[:5] not in ("/dev/", "/proc")
        return type(item) is bytes

    def choose(self) -> None:
        began, contents = time.monotonic(), list[ByteSource]()
        for clip, item in zip(self.clips, self.given, strict=True):
            if type(source := item.source if type(item) is Segment else item) is bytes:
                clip.name = f"<bytes of {len(source)} bytes>"
                contents += (MemoryBytes(_NEVER_REPORTED, source),)
            else:
                clip.name = printable(path := str(source))
                contents += (FileBytes.unopened(_NEVER_REPORTED, path, _SMALL_FILE),)
        run_on_files(HeaderJob(headers := [*map(PictureHeader, contents)]))
        self.pooled.opened = _OpenedRow(contents)
        tracing.record("open", self.clips[0].name, "mediaio", began)
        self._copies, others = [], set()
        for clip, content, header in zip(self.clips, contents, headers, strict=True):
            if is_plain(header) and (copies := self._copy(clip, clip.name, content, header)) is not None:
                self._copies += (copies,)
                self.size = copies.form.size
            else:
                others.add(clip)
        if others:
            pairs = [*zip(self.clips, self.given, strict=True)]
            self.strays = [pair for pair in pairs if pair[0] in others]
            self.clips = [clip for clip, _ in pairs if clip not in others]
            self.given = [item for clip, item in pairs if clip not in others]
        if len(others) > len(self.clips):
            self.medium.row = None  # until the next ordinary picture

    def _choose_again(self) -> None:
        self.cancel(wait=True)
        self.strays = [*self.strays, *zip(self.clips, self.given, strict=True)]
        self.clips, self.given, self.size = [], [], None

    def fail(self, error: BaseException) -> None:
        self._choose_again()


class PictureOrVideoMedium(PictureMedium):
    visit: type[Visit] = PictureOrVideoVisit
    row_of_pictures = PictureRow
