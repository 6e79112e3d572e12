"""An audio stream's table of packets, kept in the index cache."""

from __future__ import annotations

import copy
from contextlib import suppress
from typing import Any

import numpy as np

from mediaio._audio.audio_clock import AudioClock
from mediaio._audio.numbered_packets import START_ROW, AudioPackets, Head, NumberedPackets
from mediaio._demux.stream_packets import StreamPackets
from mediaio._errors import FormatError, SourceError
from mediaio._index.index_cache import CacheEntry, DamagedEntry, LazyArray
from mediaio._types import Ints
from mediaio_ext.core.errors import FFmpegError
from mediaio_ext.demux.packets import Packets

# An hour's table takes longer to read than a second of it takes to decode, so it is read a page at a time.
_PAGE = 1024
# How far before the wanted packets a seek may land, and how far a batch may go beyond them.
_AROUND = 512
_FIELDS = ("_known", "regular", "counted", "truncated", "_timed", "_ends_short")


class CachedPackets(NumberedPackets):
    """The first request that has to look ahead learns the whole stream, and stores it for all later readers."""

    def __init__(self, stream: StreamPackets, head: Head, clock: AudioClock, entry: CacheEntry) -> None:
        self.entry, self._fresh_clock = entry, copy.deepcopy(clock)
        self._pages: dict[int, LazyArray] = {}  # those that are yet to be read
        self._is_stored = False
        super().__init__(stream, head, clock)

    def _learn_ahead(self) -> None:
        if (state := self.entry.load(lazily=True)) is not None:
            with suppress(DamagedEntry):
                return self._restore(state)
        return super()._learn_ahead()

    def _restore(self, state: dict[str, Any]) -> None:
        steps, counts = state["steps"](), state["counts"]()
        vars(self).update({name: state[name] for name in _FIELDS})
        self._table, self._checksums = np.zeros((7, self._known), np.int64), np.zeros(self._known, np.uint32)
        np.repeat(steps, counts).cumsum(out=self.starts)
        self._direct, self._junk = range(*state["direct"]), dict(state["junk"])
        self._pages, self._complete, self._is_stored = dict(enumerate(state["pages"])), True, True
        self._clock.restore(state["clock"])
        self._placed.set(False)

    def _store(self, whole: NumberedPackets) -> None:
        steps = np.diff(whole.starts, prepend=0)
        changes = np.flatnonzero(np.diff(steps, prepend=-1))
        table = whole._table[:, : whole._known].copy()
        checksums = whole._checksums[: whole._known]  # Packets that are read directly may have none.
        table[START_ROW], table[START_ROW, : len(checksums)] = 0, checksums
        self.entry.store(
            {name: vars(whole)[name] for name in _FIELDS}
            | {
                "direct": (whole._direct.start, whole._direct.stop),
                "junk": list(whole._junk.items()),
                "clock": whole._clock.to_state(),
                "steps": steps[changes],
                "counts": np.diff(changes, append=len(steps)),
                "pages": [table[:, at : at + _PAGE] for at in range(0, whole._known, _PAGE)],
            }
        )

    def survey(self, *, sample: float = -np.inf, time: float = -np.inf) -> None:
        # Once a decoder has told the clock of further packets, that is no longer the table's alone.
        if not self._is_stored and self._clock.packets == self.regular:
            self._is_stored = True
            try:
                self.learn_all()
            except (FFmpegError, FormatError):  # Only a request that reaches so far is to fail.
                self._placed.set(False)
            else:
                self._store(self)
        super().survey(sample=sample, time=time)

    def _need(self, first: int, stop: int) -> None:
        try:
            for number in range(max(first, 0) // _PAGE, stop // _PAGE + 1) if self._pages else ():
                if number in self._pages:
                    page, part = self._pages[number](), slice(number * _PAGE, (number + 1) * _PAGE)
                    self._table[:START_ROW, part], self._checksums[part] = page[:START_ROW], page[START_ROW]
                    del self._pages[number]
        except DamagedEntry:
            self._rebuild()

    def _rebuild(self) -> None:
        self._stream.reader.rewind()
        self._stream.read_on(Packets(len(self._head.packets)), 1 << 62)
        whole = NumberedPackets(self._stream, self._head, copy.deepcopy(self._fresh_clock))
        whole.learn_all()
        if (whole._known, whole.counted) != (self._known, self.counted):
            raise SourceError(f"{self._stream.name} has changed since it was opened; open it again")
        self._table, self._checksums, self._direct, self._pages = whole._table, whole._checksums, whole._direct, {}
        self._store(whole)

    def frame_sizes(self, first: int, stop: int) -> Ints:
        self._need(first, stop)
        return super().frame_sizes(first, stop)

    def read(self, first: int, count: int) -> AudioPackets:
        self._need(first - _AROUND, first + _AROUND)
        try:
            return super().read(first, count)
        except SourceError:
            if not self._pages:
                raise
        self._need(0, self._known)  # The demuxer had to start from further back.
        return super().read(first, count)
