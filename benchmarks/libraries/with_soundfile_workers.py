"""soundfile as most speech training runs it: in a DataLoader with a worker process for each core."""

from collections.abc import Iterator
from typing import Any

import soundfile
import torch

from benchmarks import machine
from benchmarks.job import Job
from benchmarks.libraries import with_soundfile
from benchmarks.libraries.torch_workers import WorkerPool, batched


def _read_batch(paths: list[str]) -> Any:
    """The files are of one length, so torch's own collation serves, which stacks straight into shared memory."""
    clips = [torch.from_numpy(soundfile.read(path, dtype="float32", always_2d=True)[0]) for path in paths]
    return torch.utils.data.default_collate(clips)


class Reader(with_soundfile.Reader):
    """A task is a whole batch."""

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self._workers: dict[int, WorkerPool] = {}

    def load(self, job: Job) -> Iterator[Any]:
        if (count := job.workers or machine.cores()) not in self._workers:
            self._workers[count] = WorkerPool(count, "fork")
        batches = batched((sound.path for sound in job.sounds), job.workload.batch)
        return self._workers[count].starmap(_read_batch, [(paths,) for paths in batches])
