"""How widely a request is spread: over how many decoders, with how many threads each, and how far ahead."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mediaio._decode.plan import Run

# Less work than this, in pixels decoded, is not worth waking a thread or creating a decoder for.
_PIXELS_PER_DECODER = 2_000_000
_PACKETS_PER_FRAME_THREAD = 6
_MOST_FRAME_THREADS = 16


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


def spread(runs: Sequence[Run], pixels: int, most: int, hardware: bool, allowance: Allowance | None = None) -> Spread:
    """Use up to `most` engines or cores for runs of pictures with so many pixels."""
    packets, longest = sum(map(len, runs)), max(map(len, runs))
    most = max(min(most, packets * pixels // _PIXELS_PER_DECODER), 1)
    width = min(most, len(runs))
    # Runs differ in length, and the longest decides when the last one ends.
    busy = min(width, packets / longest)
    ahead = 0
    if allowance is not None and most > 1:
        # Frames are handed over in order, so each further decoder needs room for a whole run.
        typical = sum(len(run.frames) ** 2 for run in runs) / sum(len(run.frames) for run in runs)
        affordable = allowance.memory / (typical * allowance.frame_bytes + allowance.decoder_bytes)
        width = max(min(width, math.ceil(affordable)), 1)
        busy = max(min(busy, affordable), 1)
        ahead = max(2 * allowance.block, 8, math.ceil(2 * width * typical) if width > 1 else 0)
    threads = 1 if hardware else min(round(most / busy), longest // _PACKETS_PER_FRAME_THREAD, _MOST_FRAME_THREADS)
    return Spread(width, max(threads, 1), ahead)
