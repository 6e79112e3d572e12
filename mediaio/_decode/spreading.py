"""How widely a request is spread: over how many decoders, with how many threads each, and how far ahead."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from mediaio._index.frame_index import Layout
from mediaio._types import Ints
from mediaio_ext.demux.packet_table import Runs

# Less work than this, in pixels decoded, is not worth waking a thread or creating a decoder for.
_PIXELS_PER_DECODER = 2_000_000
_PACKETS_PER_FRAME_THREAD = 6
_MOST_FRAME_THREADS = 16
# The fractions of a GOP's work that each of its decoders might be left with. Any less of a gain is not worth it.
_SHARES = (0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8)


@dataclass(frozen=True)
class Spread:
    width: int  # runs at once
    threads: int  # for each
    ahead: int = 0  # frames


@dataclass(frozen=True)
class Allowance:
    """What read-ahead may hold, and what it would hold."""

    memory: int
    frame_bytes: int
    decoder_bytes: int
    block: int


def spread(runs: Runs, pixels: int, most: int, hardware: bool, allowance: Allowance | None = None) -> Spread:
    """Use up to `most` engines or cores for runs of pictures with so many pixels."""
    packets, longest = runs.packets, runs.longest
    most = max(min(most, packets * pixels // _PIXELS_PER_DECODER), 1)
    width = min(most, len(runs))
    # Runs differ in length, and the longest decides when the last one ends.
    busy = min(width, packets / longest)
    ahead = 0
    if allowance is not None and most > 1:
        # Frames are handed over in order, so each further decoder needs room for a whole run.
        typical = runs.typical
        affordable = allowance.memory / (typical * allowance.frame_bytes + allowance.decoder_bytes)
        width = max(min(width, math.ceil(affordable)), 1)
        busy = max(min(busy, affordable), 1)
        ahead = max(2 * allowance.block, 8, math.ceil(2 * width * typical) if width > 1 else 0)
    threads = 1 if hardware else min(round(most / busy), longest // _PACKETS_PER_FRAME_THREAD, _MOST_FRAME_THREADS)
    return Spread(width, max(threads, 1), ahead)


def share_gop(layout: Layout, first: int, stop: int, frames: Ints, parts: int) -> list[int]:
    """Where to cut the frames of a run within one GOP, to share it among decoders; nowhere if that gains little.

    Each later part decodes the references before it again, but skips the rest. That is more work in all and less for
    each, so it is only for engines that would otherwise idle.
    """
    shown = layout.frame_of[first:stop]
    # Judged before any packet is read: a picture that overtakes earlier packets, and that no later one overtakes.
    leaf = (shown < np.maximum.accumulate(shown)) & (shown == np.minimum.accumulate(shown[::-1])[::-1])
    references = (~leaf).cumsum()[np.maximum.accumulate(layout.packet_of[frames]) - first]
    own = leaf[layout.packet_of[frames] - first].cumsum()
    work = references + own
    whole, entries = int(work[-1]), layout.entry_of(frames)
    if len(layout.second_fields) or layout.shared_packets or entries[0] != entries[-1]:
        return []
    for share in (share for share in _SHARES if share * whole >= references[-1]):
        cuts = [0]
        while cuts[-1] < len(own) and len(cuts) <= parts:
            before = own[cuts[-1] - 1] if cuts[-1] else 0
            cuts.append(max(int(work.searchsorted(int(share * whole + before), "right")), cuts[-1] + 1))
        if cuts[-1] == len(own):
            return cuts[1:-1]
    return []
