"""TorchCodec."""

from collections.abc import Iterator
from typing import Any

import torch
import torchcodec
from torchcodec.decoders import VideoDecoder
from torchcodec.transforms import CenterCrop

from benchmarks.footage import Clip
from benchmarks.job import Job
from benchmarks.libraries import Adapter, UnsupportedError, torch_gpu
from benchmarks.workloads import CHUNK, Size


def _batches(job: Job, decoder: Any, chunked: bool) -> Iterator[Any]:
    if indices := job.workload.indices(len(decoder)):
        yield decoder.get_frames_at(indices).data
    else:
        step = CHUNK if chunked else len(decoder)
        yield from (decoder[start : start + step] for start in range(0, len(decoder), step))


def _resized(frame: Any, size: Size) -> Any:
    small = torch.nn.functional.interpolate(frame[None].permute(0, 3, 1, 2), size, mode="bilinear", antialias=True)
    return small[0].permute(1, 2, 0)


class Reader(Adapter):
    """torch does the resizing.

    TorchCodec's own Resize does not work on the GPU. On the CPU it is little more than half as fast as torch's on
    single frames, which are still in the cache.
    """

    version = torchcodec.__version__

    def __init__(self, device: str) -> None:
        super().__init__(device)
        if device == "cuda":
            torch_gpu.start()

    def read(self, job: Job, clip: Clip) -> Iterator[Any]:
        return self._on_gpu(job, clip) if self.device == "cuda" else self._on_cpu(job, clip)

    def _on_cpu(self, job: Job, clip: Clip) -> Iterator[Any]:
        crop, size = job.crop(clip), job.workload.size
        transforms = [CenterCrop(crop)] if crop else []
        decoder = VideoDecoder(
            clip.path, dimension_order="NHWC", seek_mode="exact", num_ffmpeg_threads=job.threads, transforms=transforms
        )
        chunked = job.workload.read == "chunks"
        if size is None:
            yield from _batches(job, decoder, chunked)
            return
        indices = job.workload.indices(len(decoder)) or range(len(decoder))
        step = CHUNK if chunked else len(indices)
        for start in range(0, len(indices), step):
            yield torch.stack([_resized(decoder[index], size) for index in indices[start : start + step]])

    def _on_gpu(self, job: Job, clip: Clip) -> Iterator[Any]:
        size = job.workload.size
        with torch_gpu.own_stream():
            decoder = VideoDecoder(clip.path, dimension_order="NHWC", seek_mode="exact", device="cuda:0")
            if decoder.cpu_fallback:
                raise UnsupportedError("fell back to the CPU")
            for batch in _batches(job, decoder, job.workload.read == "chunks" or size is not None):
                yield torch_gpu.resized(batch, size)
