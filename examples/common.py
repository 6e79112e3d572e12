"""What the examples share: their arguments, and a clip to read when they are given none."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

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
def video_or_pattern(video: str | None, size: str = "1280x720", seconds: int = 4) -> Iterator[str]:
    """The user's video, or else a temporary test pattern. A problem with it ends the program with a message."""
    with tempfile.TemporaryDirectory() as folder:
        if video is None:
            video = str(Path(folder, "pattern.mp4"))
            pattern = f"-f lavfi -i testsrc2=s={size}:r=30:d={seconds} -c:v libx264 -preset veryfast -g 60"
            pattern += " -movflags +faststart"
            try:
                subprocess.run(["ffmpeg", "-v", "error", "-nostdin", *pattern.split(), video], check=True)
            except (OSError, subprocess.CalledProcessError):
                sys.exit("Making a test pattern needs the ffmpeg command, with libx264. Install it, or name a video.")
        try:
            yield video
        except mediaio.MediaError as error:
            sys.exit(f"{type(error).__name__}: {error}")
