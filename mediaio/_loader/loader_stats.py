"""How fast a loader has been."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from mediaio._loader.place import Place
from mediaio._public import public
from mediaio._runtime.fork import PerProcess

# Several threads may each loop over one loader. Reentrant, since the garbage collector may end a loop at any time.
_counting = PerProcess(threading.RLock)


@public
@dataclass(frozen=True)
class LoaderStats:
    """What a loader has delivered, over all its epochs."""

    clips: int
    """One for each place in a batch."""
    frames: int
    seconds: float
    """The time inside loops over the loader, the consumer's own included."""
    waited: float
    """The seconds of that in which the consumer waited for a batch."""
    decoders: dict[str, float]
    """The share of the clips that "nvdec" and "software" each decoded, from 0 to 1; and "nvjpeg" or a hwaccel."""

    @property
    def clips_per_second(self) -> float:
        """`clips` over `seconds`."""
        return self.clips / self.seconds if self.seconds else 0.0

    @property
    def frames_per_second(self) -> float:
        """`frames` over `seconds`."""
        return self.frames / self.seconds if self.seconds else 0.0

    def __str__(self) -> str:
        shares = "".join(f", {name} {share:.0%}" for name, share in self.decoders.items() if share)
        return (
            f"{self.clips:,} clips in {self.seconds:.1f} s: {self.clips_per_second:,.1f} clips/s, "
            f"{self.frames_per_second:,.0f} frames/s{shares}; the consumer waited {self.waited:.1f} s"
        )


class StatsMeter:
    def __init__(self) -> None:
        self._frames = 0
        self._seconds = self._waited = 0.0
        self._decoders = Counter(nvdec=0, software=0)

    def add(self, since: float, asked: float, places: Iterable[Place] = ()) -> float:
        """Count the time from `since`, of which that from `asked` was spent waiting. Returns the time now."""
        now = time.monotonic()
        with _counting.get():
            self._seconds += now - since
            self._waited += now - asked
            for place in places:
                self._decoders[place.clips[0].decoder] += 1
                for clip in place.clips:
                    self._frames += 0 if clip.frames is None else clip.frames.indices.size
        return now

    def read(self) -> LoaderStats:
        with _counting.get():
            clips = sum(self._decoders.values())
            shares = {name: count / max(clips, 1) for name, count in self._decoders.items()}
            return LoaderStats(clips, self._frames, self._seconds, self._waited, shares)
