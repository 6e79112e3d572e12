"""Encode FFmpeg's testsrc2 pattern at three sizes: with libx264, and with NVENC from host and from CUDA arrays.

The frames are made beforehand, so the time is that of converting, encoding and writing them. A row that can't run on
this machine says why.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import mediaio

FPS = 30
SIZES = {"360p": (360, 640), "720p": (720, 1280), "1080p": (1080, 1920)}
WAYS = [("libx264", "host"), ("h264_nvenc", "host"), ("h264_nvenc", "CUDA")]


def pattern(size: tuple[int, int], count: int, arrays: str) -> Any:
    """(frames, 3, height, width), RGB."""
    graph = f"testsrc2=s={size[1]}x{size[0]}:r={FPS},trim=end_frame={count}"
    with mediaio.StreamReader(graph, format="lavfi") as reader:
        reader.add_basic_video_stream(count, hw_accel="cuda" if arrays == "CUDA" else None)
        return next(reader.stream())[0]


def encode(path: Path, frames: Any, codec: str) -> float:
    """The seconds that it takes."""
    start = time.perf_counter()
    mediaio.write_video(path, frames, FPS, layout="NCHW", codec=codec, crf=23)
    return time.perf_counter() - start


def row(path: Path, size: tuple[int, int], count: int, codec: str, arrays: str) -> str:
    try:
        # Starts CUDA and compiles the kernel, which the timing should not pay for.
        encode(path, pattern(size, 1, arrays), codec)
        seconds = encode(path, pattern(size, count, arrays), codec)
    except (mediaio.HardwareError, mediaio.NoSuchEncoderError) as error:
        reason = str(error).removeprefix(f"{path}: ").partition(". ")[0]
        return f"can't run: {reason}"
    return f"{count / seconds:8.1f} {path.stat().st_size / 1000:8.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=90, help="at each size (default: %(default)s)")
    count = parser.parse_args().frames
    if count < 1:
        parser.error("--frames must be at least 1")
    print(f"{'size':<6} {'encoder':<11} {'arrays':<7} {'frames/s':>8} {'kB':>8}")
    with tempfile.TemporaryDirectory() as folder:
        for label, size in SIZES.items():
            for codec, arrays in WAYS:
                result = row(Path(folder, "out.mp4"), size, count, codec, arrays)
                print(f"{label:<6} {codec:<11} {arrays:<7} {result}", flush=True)


if __name__ == "__main__":
    main()
