"""mediaio, as a user would call it."""

from collections.abc import Iterator
from importlib import metadata
from typing import Any

import mediaio
from benchmarks.footage import Clip
from benchmarks.job import Job
from benchmarks.libraries import Adapter
from benchmarks.workloads import CHUNK
from mediaio import transforms as T


class Reader(Adapter):
    """On CUDA it insists on NVDEC, so that CPU cores play no part in that table."""

    def __init__(self, device: str) -> None:
        super().__init__(device)
        try:
            self.version = metadata.version("mediaio")
        except metadata.PackageNotFoundError:
            self.version = "(built in place)"
        if device == "cuda":
            import cupy

            cupy.cuda.runtime.free(0)  # creates the context

    def read(self, job: Job, clip: Clip) -> Iterator[Any]:
        workload = job.workload
        transforms: list[Any] = []
        if crop := job.crop(clip):
            transforms.append(T.CenterCrop(crop))
        if workload.size:
            transforms.append(T.Resize(workload.size))
        # Arrays are complete on return, so there is nothing to wait for.
        with mediaio.VideoReader(
            clip.path,
            device=self.device,
            decoder="nvdec" if self.device == "cuda" else "auto",
            transforms=transforms,
            threads=workload.threads,
        ) as video:
            if workload.read == "chunks":
                yield from (chunk.data for chunk in video.chunks(CHUNK))
            elif workload.read == "all":
                yield video[:]
            elif workload.read == "iterate":
                yield from (frame[None] for frame in video)
            elif workload.read == "index":
                yield from (video[i][None] for i in range(len(video)))
            else:
                yield video[workload.indices(len(video)) or []]
