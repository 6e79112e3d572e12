"""Crop and resize while decoding, against doing so afterwards with torch: the time and the memory of each.

While decoding, one pass goes from the decoder's planes to the small output, and no full-size RGB frame is stored.
"""

import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from typing import Any

from common import parser, video_or_pattern

import mediaio
from mediaio import transforms as T

FRAMES, SIZE = 60, (224, 224)


def while_decoding(source: str, device: str, side: int) -> Any:
    """The middle square of each frame, at the model's size."""
    import torch

    transforms = [T.CenterCrop(side), T.Resize(SIZE)]
    with mediaio.VideoReader(source, device=device, transforms=transforms, layout="NCHW") as video:
        return torch.from_dlpack(video[:FRAMES])


def afterwards(source: str, device: str, side: int) -> Any:
    """The same frames, the usual way."""
    import torch
    from torchvision.transforms import v2

    with mediaio.VideoReader(source, device=device) as video:
        frames = torch.from_dlpack(video[:FRAMES]).permute(0, 3, 1, 2)
    return v2.Resize(SIZE)(v2.CenterCrop(side)(frames))


def measure(way: Callable[[str, str, int], Any], source: str, device: str, side: int) -> tuple[float, int, Any]:
    """Seconds, added bytes at the peak, and the frames. A peak can't be reset, so this needs a new process."""
    import torch
    import torchvision  # noqa: F401  (so that its import is not measured)

    def used() -> int:
        if device == "cuda":  # torch and CuPy keep what they free, so what is in use afterwards is the peak
            return -int(torch.cuda.mem_get_info()[0])
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

    before = used()
    way(source, device, side).cpu()  # the first call also creates decoders and compiles kernels
    added = used() - before
    start = time.perf_counter()
    frames = way(source, device, side).cpu()
    return time.perf_counter() - start, added, frames.numpy()


def main() -> None:
    options = parser(__doc__).parse_args()
    if find_spec("torchvision") is None:
        print("This example compares mediaio with torchvision: pip install torch torchvision")
        return
    results = []
    with video_or_pattern(options.video, "1920x1080", 2) as source:
        with mediaio.VideoReader(source) as video:
            height, width, _ = video[0].shape
        print(f"Up to {FRAMES} frames of {width}x{height} to {SIZE[1]}x{SIZE[0]}, on {options.device}")
        for way in while_decoding, afterwards:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                seconds, added, frames = process.submit(
                    measure, way, source, options.device, min(height, width)
                ).result()
            print(f"{way.__name__.replace('_', ' '):>15}: {seconds * 1000:6.0f} ms, {added / 1e6:5.0f} MB at the peak")
            results.append(frames.astype(int))
    print(f"{(abs(results[0] - results[1]) <= 1).mean():.2%} of the values agree within one level")


if __name__ == "__main__":
    main()
