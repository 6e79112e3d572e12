"""Many picture files of one batch as one visit."""

from __future__ import annotations

import time

from mediaio._loader.file_opening import run_on_files
from mediaio._loader.picture_medium import PictureMedium
from mediaio._loader.picture_visit import PictureOrVideoVisit
from mediaio._loader.row import OpenedRow, Row
from mediaio._loader.visit import Visit
from mediaio._read.plain_pictures import is_plain
from mediaio._runtime import tracing
from mediaio_ext.demux.picture_header import HeaderJob, PictureHeader

# Beside decoding a larger one, its system calls count for nothing.
_SMALL_FILE = 512 << 10


class PictureRow(Row, PictureOrVideoVisit):
    def choose(self) -> None:
        began, contents = time.monotonic(), self._unopened(_SMALL_FILE)
        run_on_files(HeaderJob(headers := [*map(PictureHeader, contents)]))
        self.pooled.opened = OpenedRow(contents)
        tracing.record("open", self.clips[0].name, "mediaio", began)
        self._copies, others = [], set()
        for clip, content, header in zip(self.clips, contents, headers, strict=True):
            if is_plain(header) and (copies := self._copy(clip, clip.name, content, header)) is not None:
                self._copies += (copies,)
                self.size = copies.form.size
            else:
                others.add(clip)
        self._pass_over(others)


class PictureOrVideoMedium(PictureMedium):
    visit: type[Visit] = PictureOrVideoVisit
    row_of_pictures = PictureRow
