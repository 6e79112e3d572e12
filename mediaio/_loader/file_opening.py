"""Opens many local files, and reads their MP4 tables, in one call that needs no Python for each."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PosixPath

from mediaio._io.local_sources import UnopenedFile
from mediaio._io.source import Source, SourceOptions
from mediaio._io.source_opening import checked_timeout, scheme_of
from mediaio._runtime import scheduler
from mediaio_ext.core.scheduler import RunQueue
from mediaio_ext.demux.mp4_track import Mp4Track, OpeningJob


class FileOpener:
    def __init__(self, opening: SourceOptions) -> None:
        self._opening, self._timeout = opening, checked_timeout(opening.timeout)
        self._queue = RunQueue(scheduler.files())

    def prepare(self, given: object) -> UnopenedFile | None:
        """None for what is no valid path. Other kinds of `os.PathLike` may download a file to get its name."""
        if not (scheme_of(given) is None if isinstance(given, str) else type(given) is PosixPath):
            return None
        try:
            return UnopenedFile(str(given), self._timeout)
        except (OSError, ValueError):
            return None

    def open(self, files: Sequence[UnopenedFile]) -> list[tuple[Source | None, Mp4Track]]:
        """A source is None unless it is a regular file that could be opened; `open_source` then finds out why."""
        job = OpeningJob(tracks := [Mp4Track(file.content, False) for file in files])
        self._queue.add([job], summon=False)
        try:
            job.drive()
        finally:
            job.cancel(wait=True)
        return [(file.source(self._opening), track) for file, track in zip(files, tracks, strict=True)]
