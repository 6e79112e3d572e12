"""Open a short file again and again on NVDEC, with a warm and with a cleared decoder cache.

Creating a hardware decoder takes longer than decoding a short clip, so mediaio keeps idle ones for the next file.
The price is their GPU memory, which `mediaio.cuda.clear_cache()` gives back.
"""

import statistics
import time

from common import parser, video_or_pattern

import mediaio

FILES, FRAMES = 10, 30


def read(source: str, clear: bool) -> float:
    """The seconds that it takes to open the file and read its first frames."""
    if clear:
        mediaio.cuda.clear_cache()
    start = time.perf_counter()
    with mediaio.VideoReader(source, device="cuda", decoder="nvdec") as video:
        video[:FRAMES]
    return time.perf_counter() - start


def free_gpu_memory() -> int:
    """Bytes, by the driver's count."""
    import cupy

    return int(cupy.cuda.runtime.memGetInfo()[0])


def main() -> None:
    options = parser(__doc__, device=False).parse_args()
    if not mediaio.cuda.is_available():
        print("This example needs an NVIDIA GPU, and CuPy: pip install '.[cuda12]' or '.[cuda13]'")
        return
    with video_or_pattern(options.video, "1280x720", 1) as source:
        read(source, clear=False)  # starts CUDA and compiles the kernel, which neither case should pay for
        for label, clear in ("cleared", True), ("warm", False):
            created = mediaio.cuda.cache_info().created
            seconds = statistics.median(read(source, clear) for _ in range(FILES))
            created = mediaio.cuda.cache_info().created - created
            print(f"{label:>7} cache: {seconds * 1000:5.1f} ms a file; {created} decoders created for {FILES} files")

    print(mediaio.cuda.cache_info())
    before = free_gpu_memory()
    mediaio.cuda.clear_cache()
    print(f"clear_cache() gave back {(free_gpu_memory() - before) / 1e6:.0f} MB of GPU memory")
    print(mediaio.cuda.cache_info())


if __name__ == "__main__":
    main()
