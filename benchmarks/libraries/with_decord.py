"""decord, or its fork decord2."""

from collections.abc import Iterator
from typing import Any

import decord

from benchmarks.footage import Clip
from benchmarks.job import Job
from benchmarks.libraries import Adapter, UnsupportedError
from benchmarks.workloads import CHUNK


class Reader(Adapter):
    """The frames stay in decord's own arrays: `asnumpy` would charge it for a copy that DLPack avoids."""

    version = decord.__version__

    def read(self, job: Job, clip: Clip) -> Iterator[Any]:
        if job.workload.crop:
            raise UnsupportedError("no crop")
        height, width = job.workload.size or (-1, -1)
        reader = decord.VideoReader(clip.path, width=width, height=height, num_threads=job.threads)
        indices = job.workload.indices(len(reader)) or list(range(len(reader)))
        step = CHUNK if job.workload.read == "chunks" else len(indices)
        for start in range(0, len(indices), step):
            yield reader.get_batch(indices[start : start + step])
