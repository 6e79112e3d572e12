"""A place in a batch, and the sources that are tried for it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from mediaio._io.source import Source
from mediaio._loader.batch import Loaded
from mediaio._loader.failures import Failure
from mediaio._loader.open_clip import OpenClip
from mediaio_ext.demux.mp4_track import Mp4Track

NOT_FETCHED = object()


@dataclass(eq=False, slots=True)
class Place:
    """One thread works on it at a time. Only `close` may come from another."""

    number: int
    step: int
    candidates: Iterator[tuple[int, int]]
    failures: list[Failure] = field(default_factory=list)
    loaded: Loaded | None = None
    error: BaseException | None = None
    """One that is no source's fault, and so ends the epoch."""

    # The source that is being tried, and how far that has come.
    index: int = 0
    seed: int = 0
    name: str = ""
    given: object = NOT_FETCHED
    source: Source | None = None
    tables: Mp4Track | None = None
    clip: OpenClip | None = None
    opened_before: int = 0
    """How many sources the loader had opened when this try began."""

    def close(self) -> None:
        # Its decoders must be cancelled before its source fails.
        clip, source = self.clip, self.source
        self.clip = self.source = self.tables = None
        self.given = NOT_FETCHED
        if clip is not None:
            clip.close()
        if source is not None and not source.content.closed:
            source.close()
