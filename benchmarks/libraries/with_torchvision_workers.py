"""torchvision's pictures on the CPU: libjpeg-turbo, in a DataLoader with a worker process for each core."""

from collections.abc import Iterator
from typing import Any

import torch
import torchvision
from torchvision.io import decode_jpeg, read_file
from torchvision.transforms.v2.functional import resize

from benchmarks import machine
from benchmarks.footage import Clip
from benchmarks.job import Job
from benchmarks.libraries import Adapter, UnsupportedError
from benchmarks.libraries.torch_workers import WorkerPool, batched
from benchmarks.workloads import Size


def _read_batch(paths: list[str], size: Size) -> Any:
    """In a worker, collating writes straight into shared memory. Channels last is the faster order throughout."""
    pictures = [resize(decode_jpeg(read_file(path)), size).permute(1, 2, 0) for path in paths]
    return torch.utils.data.default_collate(pictures)[:, None]


class Reader(Adapter):
    """A task is a whole batch."""

    version = torchvision.__version__

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self._workers: dict[int, WorkerPool] = {}

    def load(self, job: Job) -> Iterator[Any]:
        if (count := job.workers or machine.cores()) not in self._workers:
            self._workers[count] = WorkerPool(count, "fork")
        batches = batched((clip.path for clip in job.clips), job.workload.batch)
        return self._workers[count].starmap(_read_batch, [(paths, job.workload.size) for paths in batches])

    def read(self, job: Job, clip: Clip) -> Iterator[Any]:
        raise UnsupportedError("not timed")
