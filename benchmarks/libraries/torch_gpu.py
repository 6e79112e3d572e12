"""What the peers need from torch on the GPU."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from benchmarks.workloads import Size

_local = threading.local()


def start() -> None:
    """Create the CUDA context, and bind it to this thread."""
    torch.zeros(1, device="cuda")


@contextmanager
def own_stream() -> Iterator[Any]:
    """Work on this thread's stream, so that threads don't wait for each other, and wait for it at the end."""
    if not hasattr(_local, "stream"):
        _local.stream = torch.cuda.Stream()
        start()  # NVIDIA's decoder API binds no context to a new thread
    with torch.cuda.stream(_local.stream):
        yield _local.stream
    _local.stream.synchronize()


def stacked(clips: list[Any]) -> Any:
    """A batch, complete before the clips' memory goes back to the streams that wrote it."""
    batch = torch.stack(clips)
    if batch.is_cuda:
        torch.cuda.current_stream().synchronize()
    return batch


def resized(frames: Any, size: Size | None) -> Any:
    """What torchvision's Resize does to channels-last uint8 frames on the GPU."""
    if size is None:
        return frames
    planar = frames.permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format)
    small = torch.nn.functional.interpolate(planar, size, mode="bilinear", antialias=True)
    return small.round_().to(torch.uint8).permute(0, 2, 3, 1)
