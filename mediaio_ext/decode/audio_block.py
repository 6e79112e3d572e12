"""Decoded audio, as the decoder hands it over."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class AudioBlock(NamedTuple):
    """Consecutive samples of one format."""

    data: NDArray[Any]
    """(samples, channels), in the sample format's own dtype. A planar format keeps each channel together."""
    sample_rate: int
    layout: int = 0
    """FFmpeg's mask of speakers, or 0 if the channels have no known places."""
    pts: int | None = None
    """The time of the first sample, in the stream's ticks."""


class Decoded(NamedTuple):
    """What some packets gave."""

    blocks: list[AudioBlock]
    counts: NDArray[np.int64]
    """The samples that came out after each packet that was taken."""
    error: str | None
    """Why the last of those packets gave nothing, if the decoder refused it."""
    unclean: tuple[int, ...] = ()
    """The batch's packets that held something besides whole frames, which was passed over."""
