"""torchvision's pictures on the GPU: nvJPEG, a batch at a time."""

from collections.abc import Iterator
from typing import Any

import torch
import torchvision
from torchvision.io import decode_jpeg, read_file
from torchvision.transforms.v2.functional import resize

from benchmarks.footage import Clip
from benchmarks.job import Job
from benchmarks.libraries import Adapter, UnsupportedError, torch_gpu
from benchmarks.libraries.torch_workers import batched


def _read_files(paths: list[str]) -> list[Any]:
    return [read_file(path) for path in paths]


class Reader(Adapter):
    """Another thread reads the next batches' files meanwhile."""

    version = torchvision.__version__

    def __init__(self, device: str) -> None:
        super().__init__(device)
        torch_gpu.start()

    def load(self, job: Job) -> Iterator[Any]:
        for files in self.pool(1).map(_read_files, batched((clip.path for clip in job.clips), job.workload.batch)):
            pictures = resize(torch.stack(decode_jpeg(files, device="cuda")), job.workload.size)
            torch.cuda.synchronize()
            yield pictures.permute(0, 2, 3, 1)[:, None]

    def read(self, job: Job, clip: Clip) -> Iterator[Any]:
        raise UnsupportedError("not timed")
