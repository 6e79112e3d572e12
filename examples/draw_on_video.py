"""Decode a video, draw a moving box and a time bar on its frames, and encode it again with its audio kept.

With --device cuda the frames are decoded by NVDEC and drawn on by CuPy, with the same code.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np
from common import parser, video_or_pattern

import mediaio


def draw(frames: mediaio.Frames, duration: float) -> Any:
    """Each frame has its own time, so the drawing is right on variable-rate video too."""
    _, height, width, _ = frames.data.shape
    side, line = min(height, width) // 3, max(height // 90, 1)
    full = np.iinfo(frames.data.dtype).max  # A source of more than 8 bits comes as uint16.
    for picture, time in zip(frames.data, frames.pts, strict=True):
        top, left = (height - side) // 2, round((width - side) * (1 - math.cos(2 * time)) / 2)
        box = picture[top : top + side, left : left + side]
        bar = picture[-2 * line :, : math.ceil(width * time / duration)]
        for part in (box[:line], box[-line:], box[:, :line], box[:, -line:], bar):
            part[...] = 0
            part[..., 1] = full
    return frames.data


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--out", type=Path, default=Path("build/drawn.mp4"), help="default: %(default)s")
    options = arguments.parse_args()
    options.out.parent.mkdir(parents=True, exist_ok=True)

    with video_or_pattern(options.video, "640x360", sound=True) as source:
        duration = mediaio.probe(source).duration or 60
        result = mediaio.transcode(
            source, options.out, fn=lambda frames: draw(frames, duration), device=options.device, progress=True
        )

    print(f"Wrote {result.frames} frames to {options.out}")
    for role, chosen in (("decoder", result.decoder), ("encoder", result.encoder)):
        if chosen is not None:
            print(f"  {role}: {chosen.name} ({chosen.reason})")
    for number, how in result.streams.items():
        print(f"  stream {number}: {how}")


if __name__ == "__main__":
    main()
