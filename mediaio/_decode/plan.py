"""From wanted frames to independent runs of packets. Nothing here does I/O or knows a decoder."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mediaio._demux.index import Bools, Index, Ints
from mediaio_ext import decoder as native

# Starting a decoder costs about as much as a few frames, so neighbouring short GOPs share a run.
_LONGEST_JOINED = 64
_SHORTEST_SHARED = 8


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
    starts = np.flatnonzero(np.diff(entries, prepend=-1))
    entries = entries[starts]
    firsts = layout.entry_packets[entries]
    stops = np.maximum.reduceat(layout.packet_of[frames], starts) + 1
    if len(layout.second_fields):
        stops += np.isin(stops, layout.second_fields)
    share = int((stops - firsts).sum()) // decoders
    enough = len(layout.leading) if decoders == 1 else max(min(share, _LONGEST_JOINED), _SHORTEST_SHARED)

    spans: list[list[int]] = []
    columns = (firsts, stops, layout.entry_frames[entries], starts, index.section_of(firsts))
    for span in np.stack(columns, 1).tolist():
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


def tag_packets(index: Index, run: Run, first: int, disposable: Bools, *, keep_later: bool = False) -> Ints:
    """A decoder's tags for the packets from `first` on: the frame's number, SKIP, or one below UNSHOWN.

    With `keep_later`, frames after the run's last are not skipped, so that a later request can go on to them.
    """
    packets = np.arange(first, first + len(disposable))
    frames = index.layout.frame_of[packets]
    tags = np.where(frames >= run.first_frame, frames, native.UNSHOWN - packets)
    wanted = run.frames[np.minimum(np.searchsorted(run.frames, frames), len(run.frames) - 1)] == frames
    if keep_later:
        wanted |= frames > run.frames[-1]
    tags[disposable & ~wanted] = native.SKIP
    return tags


def packet_of_tag(index: Index, tag: int) -> int:
    return int(index.layout.packet_of[min(tag, len(index) - 1)]) if tag >= 0 else native.UNSHOWN - tag


def tainted(index: Index, frames: Ints, packet: int, disposable: bool) -> Bools:
    """Which of these frames may have been predicted from a damaged packet, or are in it."""
    layout = index.layout
    packets = layout.packet_of[frames]
    if disposable:
        return np.asarray(packets == packet)
    follows = (layout.entry_packets[layout.entry_of(frames)] <= packet) & (packet <= packets)
    if layout.leading[packet]:
        # Only the other pictures that lead the same entry point can refer to it.
        follows &= frames < layout.entry_frames[np.searchsorted(layout.entry_packets, packet, "right") - 1]
    return np.asarray(follows | (packets == packet))
