"""Many small files of one batch as one visit, as a visit for each costs more Python than many cores can wait for."""

from __future__ import annotations

from collections.abc import Sequence, Set
from pathlib import PosixPath
from typing import Any

from mediaio._io.local_sources import printable
from mediaio._io.source import failures
from mediaio._loader.place import WantedClip
from mediaio._loader.visit import Visit
from mediaio._read.segments import Segment
from mediaio_ext.io.bytestream import ByteSource, FileBytes, MemoryBytes

_UNSET = None, None, None, None
_NEVER_REPORTED = failures("a file in a row")


class OpenedRow:
    def __init__(self, contents: Sequence[ByteSource]) -> None:
        self._contents = contents

    def close(self) -> None:
        for content in self._contents:
            content.close()


class Row(Visit):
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

    def _unopened(self, most_held: int) -> list[ByteSource]:
        """Each clip's source, for a job to open. The clips get their names."""
        contents = list[ByteSource]()
        for clip, item in zip(self.clips, self.given, strict=True):
            if type(source := item.source if type(item) is Segment else item) is bytes:
                clip.name = f"<bytes of {len(source)} bytes>"
                contents += (MemoryBytes(_NEVER_REPORTED, source),)
            else:
                clip.name = printable(path := str(source))
                contents += (FileBytes.unopened(_NEVER_REPORTED, path, most_held),)
        return contents

    def _give_up(self, others: Set[WantedClip]) -> None:
        if others:
            pairs = [*zip(self.clips, self.given, strict=True)]
            self.strays = [*self.strays, *(pair for pair in pairs if pair[0] in others)]
            self.clips = [clip for clip, _ in pairs if clip not in others]
            self.given = [item for clip, item in pairs if clip not in others]

    def _pass_over(self, others: Set[WantedClip]) -> None:
        """Give up clips for the kind of file that they have. A list is usually of one kind."""
        self._give_up(others)
        if len(others) > len(self.clips):
            self.medium.row = None  # until the next ordinary file

    def _choose_again(self) -> None:
        self.cancel(wait=True)
        self._give_up({*self.clips})
        self.size = None

    def fail(self, error: BaseException) -> None:
        self._choose_again()
