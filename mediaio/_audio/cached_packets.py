"""An audio stream's table of packets, kept in the index cache."""

from __future__ import annotations

import copy
import mmap
from bisect import bisect_right

import numpy as np
from numpy.typing import NDArray

from mediaio._audio.abridged_tables import AbridgedPackets, store_abridgement
from mediaio._audio.audio_clock import AudioClock
from mediaio._audio.numbered_packets import START_ROW, AudioPackets, Head, NumberedPackets, Starts
from mediaio._demux.stream_packets import StreamPackets
from mediaio._errors import FormatError, SourceError
from mediaio._index.index_cache import CacheEntry, DamagedEntry, PageReader, Pages
from mediaio._types import Ints
from mediaio_ext.core.errors import FFmpegError
from mediaio_ext.demux.packets import Packets

# An hour's table takes longer to read than a second of it takes to decode, so it is read a page at a time.
# Its size is part of the stored format.
_PAGE = 256
# How far before the wanted packets a seek may land, and how far a batch may go beyond them.
_AROUND = 512
_FIELDS = ("_known", "regular", "counted", "truncated", "_timed", "_ends_short")


class _RunLengthStarts:
    """Packets' first samples, from runs of equal steps. Writing them all out would take a millisecond for an hour."""

    def __init__(self, steps: Ints, counts: Ints) -> None:
        self._steps, self._stops, self._lasts = steps, counts.cumsum(), (steps * counts).cumsum()
        self._count = int(self._stops[-1]) if len(steps) else 0

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, packet: int) -> int:
        run = bisect_right(self._stops.data, packet := packet % self._count)
        return int(self._lasts.item(run) - self._steps.item(run) * (self._stops.item(run) - 1 - packet))

    def written_out(self) -> Ints:
        return self._steps.repeat(np.diff(self._stops, prepend=0)).cumsum()


class CachedPackets(NumberedPackets):
    """The first request that has to look ahead learns the whole stream, and stores it for all later readers."""

    _read_page: PageReader
    _runs: _RunLengthStarts | None = None
    _read_outputs: PageReader | None = None

    def __init__(self, stream: StreamPackets, head: Head, clock: AudioClock, entry: CacheEntry) -> None:
        self.entry, self._fresh_clock = entry, clock.to_state()
        self._unread: set[int] = set()
        self._outputs: dict[int, list[int]] = {}  # by page
        self._is_stored = False
        super().__init__(stream, head, clock)

    def _learn_ahead(self) -> None:
        state = self.entry.load()
        if isinstance(self._stream, AbridgedPackets) and (state is None or state["direct"] != (0, state["_known"])):
            self._reopen()
        if state is None:
            return super()._learn_ahead()
        vars(self).update({name: state[name] for name in _FIELDS})
        # NumPy would ask for huge pages, and so clear megabytes that are never used.
        zeros, count = mmap.mmap(-1, 60 * self._known + 1, mmap.MAP_PRIVATE), self._known
        self._table = np.frombuffer(zeros, np.int64, 7 * count).reshape(7, count)
        self._checksums = np.frombuffer(zeros, np.uint32, count, self._table.nbytes)
        self._runs = _RunLengthStarts(state["steps"], state["counts"])
        self._direct, self._junk = range(*state["direct"]), dict(state["junk"])
        self._read_page, self._unread = state["pages"], set(range(-(-self._known // _PAGE)))
        self._read_outputs = state.get("outputs")
        self._complete = self._is_stored = True
        self._clock.restore(state["clock"])
        self._placed.set(False)

    @property
    def starts(self) -> Starts:
        return super().starts if self._runs is None else self._runs

    def _store(self, whole: NumberedPackets, **more: object) -> None:
        """Starts are needed all at once, and are stored as runs of equal steps. Checksums take their row."""
        steps, count = np.diff(whole._table[START_ROW, : whole.regular], prepend=0), whole._known
        changes, checksums = np.flatnonzero(np.diff(steps, prepend=-1)), whole._checksums[:count]
        table = np.zeros((7, (count // _PAGE + 1) * _PAGE), np.int64)
        table[:START_ROW, :count], table[START_ROW, : len(checksums)] = whole._table[:START_ROW, :count], checksums
        self.entry.store(
            {name: vars(whole)[name] for name in _FIELDS}
            | {
                "direct": (whole._direct.start, whole._direct.stop),
                "junk": list(whole._junk.items()),
                "clock": whole._clock.to_state(),
                "steps": steps[changes],
                "counts": np.diff(changes, append=len(steps)),
                "pages": Pages(table.reshape(7, -1, _PAGE).swapaxes(0, 1)),
            }
            | more
        )
        if self._stream.reader.is_mp4 and whole._direct == range(count):
            store_abridgement(self._stream, len(self._head.packets))

    @property
    def has_outputs(self) -> bool:
        """Whether the entry has a checksum of the samples that each packet gives in a full decode."""
        return self._read_outputs is not None

    def store_outputs(self, checksums: NDArray[np.uint32]) -> None:
        self._need(0, self._known)
        if self._runs is not None:
            self._table[START_ROW, : self.regular] = self._runs.written_out()
        self._store(self, outputs=Pages(np.pad(checksums, (0, -len(checksums) % _PAGE)).reshape(-1, _PAGE)))

    def outputs(self, first: int, stop: int) -> list[int] | None:
        """Those checksums, or None if they can't be read."""
        pages = range(first // _PAGE, -(-stop // _PAGE))
        if self._read_outputs is None or stop > self.regular:
            return None
        try:
            self._outputs = {page: self._outputs.get(page) or self._read_outputs(page).tolist() for page in pages}
        except DamagedEntry:
            self._rebuild()
            return None
        return [self._outputs[packet // _PAGE][packet % _PAGE] for packet in range(first, stop)]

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
            for number in range(max(first, 0) // _PAGE, stop // _PAGE + 1) if self._unread else ():
                if number in self._unread:
                    part = slice(at := number * _PAGE, at + _PAGE)
                    page = self._read_page(number)[:, : self._known - at]
                    self._table[:START_ROW, part], self._checksums[part] = page[:START_ROW], page[START_ROW]
                    self._unread.remove(number)
        except DamagedEntry:
            self._rebuild()

    def _reopen(self) -> None:
        """Put a new demuxer after the head."""
        self._stream.reader.rewind()
        self._stream.read_on(Packets(len(self._head.packets)), 1 << 62)

    def _rebuild(self) -> None:
        self._read_outputs = None
        self._reopen()
        (clock := copy.copy(self._clock)).restore(self._fresh_clock)
        whole = NumberedPackets(self._stream, self._head, clock)
        whole.learn_all()
        if (whole._known, whole.counted) != (self._known, self.counted):
            raise SourceError(f"{self._stream.name} has changed since it was opened; open it again")
        self._table, self._checksums, self._direct, self._unread = whole._table, whole._checksums, whole._direct, set()
        self._store(whole)

    def frame_sizes(self, first: int, stop: int) -> Ints:
        self._need(first, stop)
        return super().frame_sizes(first, stop)

    def read(self, first: int, count: int) -> AudioPackets:
        self._need(first - _AROUND, first + _AROUND)
        try:
            return super().read(first, count)
        except SourceError:
            if not self._unread:
                raise
        self._need(0, self._known)  # The demuxer had to start from further back.
        return super().read(first, count)
