"""What the examples share: their arguments, and clips to read when they are given none."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import mediaio


def parser(description: str | None, device: bool = True) -> argparse.ArgumentParser:
    """A parser for the optional video, and for the device unless the example has no choice."""
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("video", nargs="?", help="a file or a URL; by default, a test pattern is generated")
    if device:
        default = "cuda" if mediaio.cuda.is_available() else "cpu"
        arguments.add_argument("--device", choices=["cpu", "cuda"], default=default, help="default: %(default)s")
    return arguments


@contextmanager
def video_or_pattern(video: str | None, size: str = "1280x720", seconds: int = 4, sound: bool = False) -> Iterator[str]:
    """The user's video, or else a temporary test pattern. A problem with it ends the program with a message."""
    with tempfile.TemporaryDirectory() as folder:
        if video is None:
            video = str(Path(folder, "pattern.mp4"))
            pattern = f"-f lavfi -i testsrc2=s={size}:r=30:d={seconds}" + f" -f lavfi -i sine=d={seconds}" * sound
            pattern += " -c:v libx264 -preset veryfast -g 60 -movflags +faststart"
            try:
                subprocess.run(["ffmpeg", "-v", "error", "-nostdin", *pattern.split(), video], check=True)
            except (OSError, subprocess.CalledProcessError):
                sys.exit("Making a test pattern needs the ffmpeg command, with libx264. Install it, or name a video.")
        try:
            yield video
        except mediaio.MediaError as error:
            sys.exit(f"{type(error).__name__}: {error}")


DIRECTIONS = {"right": (0, 1), "left": (0, -1), "down": (1, 0), "up": (-1, 0)}


@contextmanager
def moving_squares(count: int = 48) -> Iterator[tuple[list[Path], list[int]]]:
    """Temporary videos of a square that drifts over a dark picture, and the number of each one's direction."""
    rng, steps = np.random.default_rng(0), list(DIRECTIONS.values())
    labels = [number % len(steps) for number in range(count)]
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.mp4") for number in range(count)]
        for path, label in zip(paths, labels, strict=True):
            picture = np.full((64, 64, 3), 20, np.uint8)
            picture[:20, :20] = rng.integers(140, 256, 3)
            start = rng.integers(64, size=2)
            frames = [np.roll(picture, start + 2 * time * np.array(steps[label]), (0, 1)) for time in range(16)]
            mediaio.write_video(path, np.stack(frames), 25)
        yield paths, labels
