"""Sample evenly spaced frames from a video, and save them side by side as a picture."""

import struct
import time
import zlib
from pathlib import Path

import numpy as np
from common import parser, video_or_pattern
from numpy.typing import NDArray

import mediaio
from mediaio import samplers
from mediaio import transforms as T

ROWS, COLUMNS, SHORT_SIDE = 3, 4, 180


def png(picture: NDArray[np.uint8]) -> bytes:
    """Encode an RGB picture, so that the demo needs no imaging library."""

    def chunk(kind: bytes, body: bytes) -> bytes:
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", picture.shape[1], picture.shape[0], 8, 2, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in picture))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--out", type=Path, default=Path("build/demo.png"), help="default: %(default)s")
    options = arguments.parse_args()

    with video_or_pattern(options.video) as source:
        start = time.perf_counter()
        with mediaio.VideoReader(source, device=options.device, transforms=[T.Resize(SHORT_SIDE)]) as video:
            frames = video.sample(samplers.Uniform(ROWS * COLUMNS))
            seconds = time.perf_counter() - start
            # repr keeps a name that is not valid UTF-8 printable.
            print(f"Opened {options.video!r}" if options.video else "Opened a generated test pattern")
            print(f"  {len(video):,} frames of {video.info.width}x{video.info.height} {video.info.codec}")
            print(f"  decoder: {video.decoder.name} ({video.decoder.reason})")

    kind = type(frames.data)
    print(f"Sampled frames {frames.indices.tolist()}")
    print(f"  at {', '.join(f'{pts:.2f}' for pts in frames.pts)} s")
    print(f"  into a {kind.__module__}.{kind.__name__} of {frames.data.dtype} with shape {frames.data.shape}")
    print(f"  in {seconds * 1000:.0f} ms, with opening, decoding and resizing")

    tiles = frames.data.get() if hasattr(frames.data, "get") else frames.data  # from the GPU
    _, height, width, _ = tiles.shape
    sheet = tiles.reshape(ROWS, COLUMNS, height, width, 3).swapaxes(1, 2).reshape(ROWS * height, COLUMNS * width, 3)
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.write_bytes(png(sheet))
    print(f"Saved them as {options.out}")


if __name__ == "__main__":
    main()
