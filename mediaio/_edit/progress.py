"""How far an edit or a search has come, as figures and as a bar."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass

from mediaio._errors import ArgumentTypeError
from mediaio._public import public

_INTERVAL = 0.2


@public
@dataclass(frozen=True)
class Progress:
    """What `transcode` and `find_shots` pass to `progress`. A figure that can't be known, as of a pipe, is None."""

    seconds: float
    """How much of the source has been done."""
    duration: float | None
    """How much of it there is to do in all."""
    fraction: float | None
    """From 0 to 1. It is 1 only in the last call, when all is done."""
    frames: int
    """How many video frames have been written, or searched."""
    fps: float
    """Frames for each second of work."""
    speed: float
    """Seconds of the source for each second of work."""
    elapsed: float
    remaining: float | None
    """The seconds of work that are left at this speed."""


class Bar:
    """A progress bar on standard error."""

    def __init__(self, name: str) -> None:
        from tqdm import tqdm

        layout = "{desc}: {percentage:3.0f}%|{bar}| {unit}"
        self._bar = tqdm(desc=os.path.basename(name), total=1, unit="", bar_format=layout, dynamic_ncols=True)

    def __call__(self, now: Progress) -> None:
        clock = self._bar.format_interval
        done = clock(now.seconds) + ("" if now.duration is None else f" of {clock(now.duration)}")
        figures = [done, *[f"{now.fps:.0f} frames/s"] * bool(now.frames), f"{now.speed:.1f}x"]
        if now.remaining is not None:
            figures.append(f"took {clock(now.elapsed)}" if now.fraction == 1 else f"{clock(now.remaining)} left")
        if now.fraction is None:
            self._bar.bar_format = "{desc}: {unit}"
        self._bar.n, self._bar.unit = now.fraction or 0, ", ".join(figures)
        self._bar.refresh()

    def close(self) -> None:
        self._bar.close()


def check_progress(progress: object) -> None:
    if not (isinstance(progress, bool) or callable(progress) or progress is None):
        raise ArgumentTypeError(f"progress must be True, False or a function, not {progress!r}")


def reporter(
    progress: bool | Callable[[Progress], object], name: str
) -> AbstractContextManager[Callable[[Progress], object] | None]:
    """What the argument `progress` asks for: a bar with this name, the caller's function, or nothing."""
    return closing(Bar(name)) if progress is True else nullcontext(progress or None)


class ProgressMeter:
    """Turns a position into a Progress, a few times a second."""

    def __init__(self, report: Callable[[Progress], object], duration: float | None) -> None:
        self._report, self._duration = report, duration
        self._began = self._due = time.monotonic()

    def update(self, seconds: float, frames: int, *, final: bool = False) -> None:
        now = time.monotonic()
        if now < self._due and not final:
            return
        self._due, elapsed, seconds = now + _INTERVAL, max(now - self._began, 1e-9), max(seconds, 0.0)
        # A header's duration may be an estimate.
        duration = seconds if final else self._duration and max(self._duration, seconds)
        fraction = 1.0 if final else min(seconds / duration, 0.999) if duration else None
        remaining = elapsed * (1 - fraction) / fraction if fraction else None
        rates = frames / elapsed, seconds / elapsed
        self._report(Progress(seconds, duration, fraction, frames, *rates, elapsed, remaining))
