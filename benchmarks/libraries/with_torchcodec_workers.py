"""TorchCodec as most training code runs it: on the CPU, in a DataLoader with a worker process for each core."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
import torchcodec

from benchmarks import machine
from benchmarks.footage import Clip
from benchmarks.job import Job
from benchmarks.libraries import Adapter, UnsupportedError, sample_batches, torch_gpu
from benchmarks.libraries.torch_workers import WorkerPool, batched
from benchmarks.libraries.with_torchcodec import open_decoder, resized_on_cpu

# Enough that passing tensors between processes costs little for each sample, and few enough to keep every worker busy.
_SAMPLES_IN_A_TASK = 8
_open: dict[str, Any] = {}  # a worker's decoders


def _read_clip(job: Job) -> Any:
    decoder = open_decoder(job, job.clips[0], "cpu")
    frames = decoder.get_frames_at(job.workload.indices(len(decoder))).data
    assert job.workload.size
    return resized_on_cpu(job.random_crop(frames), job.workload.size)


def _read_samples(job: Job, numbers: list[list[int]]) -> list[Any]:
    for clip in job.clips:
        if clip.path not in _open:
            _open[clip.path] = open_decoder(job, clip, "cpu")
    return [_open[clip.path].get_frames_at(wanted).data for clip, wanted in zip(job.clips, numbers, strict=True)]


class Reader(Adapter):
    """The workers never touch CUDA. For a job on the GPU, their results are pinned and copied there.

    A task is a part of a batch, because with whole ones a timing would have to last a minute for the workers' start and
    end not to matter. On the CPU the parts are not joined: a worker that collates a batch writes it straight into
    shared memory, so users pay for no such copy.
    """

    version = torchcodec.__version__

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self._workers: dict[tuple[int, str], WorkerPool] = {}

    def load(self, job: Job) -> Iterator[Any]:
        clips = self._pool(job).starmap(_read_clip, [(replace(job, clips=(clip,)),) for clip in job.clips])
        if job.device == "cpu":
            return batched(clips, job.workload.batch)
        copies = (clip.to("cuda", non_blocking=True) for clip in clips)
        return map(torch_gpu.stacked, batched(copies, job.workload.batch))

    def read_samples(self, job: Job, numbers: list[list[int]]) -> Iterator[Any]:
        tasks = [(job, part) for part in sample_batches(numbers, _SAMPLES_IN_A_TASK)]
        for cameras in self._pool(job).starmap(_read_samples, tasks):
            yield from (frames.to(job.device, non_blocking=True) for frames in cameras)
        if job.device == "cuda":
            torch.cuda.synchronize()

    def read(self, job: Job, clip: Clip) -> Iterator[Any]:
        raise UnsupportedError("not timed")

    def _pool(self, job: Job) -> WorkerPool:
        count = job.workers or machine.cores()
        if (count, job.device) not in self._workers:
            # With the default prefetch of two clips, workers would run dry during a training step.
            pool = WorkerPool(count, "fork", pin_memory=job.device == "cuda", prefetch_factor=3)
            self._workers[count, job.device] = pool
        return self._workers[count, job.device]
