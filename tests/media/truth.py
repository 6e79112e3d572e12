"""What a plain sequential decode by the ffmpeg command gives."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.media.barcodes import read_barcode, read_colours
from tests.media.cases import Case
from tests.media.makers import ffmpeg


@dataclass(frozen=True)
class Sample:
    """A test file and the right answers for it."""

    path: Path
    frames: int
    width: int  # of the first frame, as displayed
    height: int
    barcodes: list[int]  # in display order
    times: list[float] | None  # the container's seconds, neither rebased nor untied; None if it stores none
    colours: list[list[int]]  # RGB of the first frame's patches
    sizes: list[list[int]]  # [first index, width, height] of each stretch of one size


def measure(path: Path, case: Case) -> Sample:
    """Decode a file from start to end and read every picture."""
    # 0:V skips cover art; -copyts keeps the file's own times; later sizes are scaled to the first.
    args = "-map 0:V:0 -vf showinfo=checksum=0 -fps_mode passthrough -pix_fmt rgb24 -c:v ppm -f image2pipe pipe:1"
    data, log = ffmpeg(
        "-copyts", "-threads", "1", *case.decoding.split(), "-i", f"file:{path}", *args.split(), log="info"
    )
    header = re.match(rb"P6\n(\d+) (\d+)\n255\n", data)
    base = re.search(r"config in time_base: (\d+)/(\d+)", log)
    if not header or not base:
        raise RuntimeError(f"{path.name}: nothing decoded\n{log[-1500:]}")
    width, height = int(header[1]), int(header[2])
    rows = np.frombuffer(data, np.uint8).reshape(-1, header.end() + width * height * 3)
    frames = rows[:, header.end() :].reshape(-1, height, width, 3)
    shown = re.findall(r" n: *\d+ pts: *(\S+) .*? s:(\d+)x(\d+)", log)
    if len(shown) != len(frames):
        raise RuntimeError(f"{path.name}: {len(shown)} frames decoded but {len(frames)} written")
    barcodes = [read_barcode(frame) for frame in frames]
    if case.garbled_start:
        whole = next(at for at, barcode in enumerate(barcodes) if barcode != -1)
        frames, shown, barcodes = frames[whole:], shown[whole:], barcodes[whole:]
    if -1 in barcodes or barcodes != sorted(set(barcodes)):
        raise RuntimeError(f"{path.name}: the reference decode is itself wrong: {barcodes}")
    return Sample(
        path=path,
        frames=len(frames),
        width=width,
        height=height,
        barcodes=barcodes,
        times=[round(int(s[0]) * int(base[1]) / int(base[2]), 6) for s in shown] if case.timed else None,
        colours=read_colours(frames[0]),
        sizes=[[i, int(s[1]), int(s[2])] for i, s in enumerate(shown) if i == 0 or s[1:] != shown[i - 1][1:]],
    )
