"""From wanted frames to independent runs of packets. Nothing here does I/O or knows a decoder."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from mediaio._index.frame_index import Index
from mediaio._sets import is_among
from mediaio._types import Bools, Ints
from mediaio_ext.decode import decoder as native

# Starting a decoder costs about as much as a few frames, so neighbouring short GOPs share a run.
_LONGEST_JOINED = 64
_SHORTEST_SHARED = 8
# The fractions of a GOP's work that each of its decoders might be left with. Any less of a gain is not worth it.
_SHARES = (0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8)


@dataclass(frozen=True)
class Run:
    """Feed packets from the entry point `first` up to `stop`, and take `frames`."""

    first: int
    stop: int
    first_frame: int  # the first that can be decoded from this entry point
    frames: Ints
    offset: int  # where `frames` begins among all the wanted frames
    section: int

    def __len__(self) -> int:
        return self.stop - self.first

    @property
    def end(self) -> int:
        return self.offset + len(self.frames)


def plan(index: Index, frames: Ints, decoders: int = 1, offset: int = 0) -> list[Run]:
    """The runs for some frames, which rise strictly, cut so that `decoders` decoders can share them."""
    if not len(frames):
        return []
    layout = index.layout
    entries = layout.entry_of(frames)
    starts = np.concatenate(([True], entries[1:] != entries[:-1])).nonzero()[0]
    entries = entries[starts]
    firsts = layout.entry_packets[entries]
    stops = np.maximum.reduceat(layout.packet_of[frames], starts) + 1
    if len(layout.second_fields):
        stops += is_among(stops, layout.second_fields)
    share = int((stops - firsts).sum()) // decoders
    enough = len(layout.leading) if decoders == 1 else max(min(share, _LONGEST_JOINED), _SHORTEST_SHARED)

    spans: list[list[int]] = []
    columns = (firsts, stops, layout.entry_frames[entries], starts, index.section_of(firsts))
    for span in np.array(columns).T.tolist():
        last = spans[-1] if spans else None
        if last and span[0] <= last[1] < last[0] + enough and span[4] == last[4]:
            last[1] = max(last[1], span[1])
        else:
            spans.append(span)
    ends = [span[3] for span in spans[1:]] + [len(frames)]
    return [
        Run(first, stop, first_frame, frames[start:end], offset + start, section)
        for (first, stop, first_frame, start, section), end in zip(spans, ends, strict=True)
    ]


def divide(index: Index, run: Run, parts: int) -> list[Run]:
    """Share one GOP among decoders. Each later part decodes the references before it again, but skips the rest.

    That is more work in all and less for each, so it is only for engines that would otherwise idle.
    """
    layout = index.layout
    shown = layout.frame_of[run.first : run.stop]
    # Judged before any packet is read: a picture that overtakes earlier packets, and that no later one overtakes.
    leaf = (shown < np.maximum.accumulate(shown)) & (shown == np.minimum.accumulate(shown[::-1])[::-1])
    needed = np.maximum.accumulate(layout.packet_of[run.frames]) - run.first
    references = (~leaf).cumsum()[needed]
    own = leaf[layout.packet_of[run.frames] - run.first].cumsum()
    work = references + own
    whole, entries = int(work[-1]), layout.entry_of(run.frames)
    if len(layout.second_fields) or layout.shared_packets or entries[0] != entries[-1]:
        return [run]
    for share in (share for share in _SHARES if share * whole >= references[-1]):
        cuts = [0]
        while cuts[-1] < len(own) and len(cuts) <= parts:
            before = own[cuts[-1] - 1] if cuts[-1] else 0
            cuts.append(max(int(work.searchsorted(int(share * whole + before), "right")), cuts[-1] + 1))
        if cuts[-1] == len(own):
            return [
                replace(run, stop=run.first + int(needed[b - 1]) + 1, frames=run.frames[a:b], offset=run.offset + a)
                for a, b in pairwise(cuts)
            ]
    return [run]


def tag_packets(index: Index, run: Run, first: int, disposable: Bools, *, keep_later: bool = False) -> Ints:
    """A decoder's tags for the packets from `first` on: the frame's number, SKIP, or one below UNSHOWN.

    With `keep_later`, frames after the run's last are not skipped, so that a later request can go on to them.
    """
    packets = np.arange(first, first + len(disposable))
    frames = index.layout.frame_of[packets]
    tags = np.where(frames >= run.first_frame, frames, native.UNSHOWN - packets)
    wanted = run.frames[run.frames[:-1].searchsorted(frames)] == frames
    if keep_later:
        wanted |= frames > run.frames[-1]
    tags[disposable & ~wanted] = native.SKIP
    return tags


def packet_of_tag(index: Index, tag: int) -> int:
    return int(index.layout.packet_of[min(tag, len(index) - 1)]) if tag >= 0 else native.UNSHOWN - tag
