"""Opens many local files, and reads their MP4 tables or picture headers, in calls that need no Python for each."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PosixPath
from typing import Any

from mediaio._io.local_sources import UnopenedFile
from mediaio._io.source import Source, SourceOptions
from mediaio._io.source_opening import checked_timeout, scheme_of
from mediaio._runtime import scheduler
from mediaio_ext.core.scheduler import Job, RunQueue
from mediaio_ext.demux.mp4_track import Mp4Track, OpeningJob
from mediaio_ext.demux.picture_header import HeaderJob, PictureHeader


class FileOpener:
    def __init__(self, opening: SourceOptions) -> None:
        self._opening, self._timeout = opening, checked_timeout(opening.timeout)
        self._pictures_first = False  # A list is usually of one kind, and the other parser then never runs.

    def prepare(self, given: object) -> UnopenedFile | None:
        """None for what is no valid path. Other kinds of `os.PathLike` may download a file to get its name."""
        if not (scheme_of(given) is None if isinstance(given, str) else type(given) is PosixPath):
            return None
        try:
            return UnopenedFile(str(given), self._timeout)
        except (OSError, ValueError):
            return None

    def open(self, files: Sequence[UnopenedFile]) -> list[tuple[Source | None, Mp4Track | PictureHeader]]:
        """A source is None unless it is a regular file that could be opened; `open_source` then finds out why."""
        found: dict[UnopenedFile, Mp4Track | PictureHeader] = {}
        left = files
        for pictures in self._pictures_first, not self._pictures_first:
            parsers: list[Any] = [PictureHeader(f.content) if pictures else Mp4Track(f.content, False) for f in left]
            run_on_files(HeaderJob(parsers) if pictures else OpeningJob(parsers))
            for file, parser in zip(left, parsers, strict=True):
                if parser.trusted or not pictures:
                    found[file] = parser
            if not (left := [file for file, parser in zip(left, parsers, strict=True) if not parser.trusted]):
                self._pictures_first = pictures
                break
        return [(file.source(self._opening), found[file]) for file in files]


def run_on_files(job: Job) -> None:
    """Carry out a job that opens files."""
    RunQueue(scheduler.files()).add([job], summon=False)
    try:
        job.drive()
    finally:
        job.cancel(wait=True)
