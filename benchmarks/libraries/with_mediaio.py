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
        if workload.stream_chunk:
            yield from self._stream(clip, workload.stream_chunk, workload.size or clip.size)
            return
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

    def _stream(self, clip: Clip, chunk: int, size: tuple[int, int]) -> Iterator[Any]:
        with mediaio.StreamReader(clip.path) as reader:
            codec = reader.get_src_stream_info(reader.default_video_stream or 0).codec
            how: dict[str, Any] = {"decoder": f"{codec}_cuvid", "hw_accel": "cuda:0"} if self.device == "cuda" else {}
            reader.add_basic_video_stream(chunk, decoder_option={"resize": f"{size[1]}x{size[0]}"}, **how)
            yield from (frames.transpose(0, 2, 3, 1) for (frames,) in reader.stream() if frames is not None)
