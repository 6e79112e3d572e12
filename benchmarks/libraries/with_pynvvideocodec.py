"""PyNvVideoCodec."""

import threading
from collections.abc import Iterator
from typing import Any

import PyNvVideoCodec as nvc
import torch

from benchmarks.footage import Clip
from benchmarks.job import Job
from benchmarks.libraries import Adapter, torch_gpu
from benchmarks.workloads import CHUNK


class Reader(Adapter):
    """Each thread keeps its decoder and points it at the next file, as NVIDIA advises. torch resizes afterwards."""

    version = nvc.__version__

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self._local = threading.local()
        torch_gpu.start()

    def read(self, job: Job, clip: Clip) -> Iterator[Any]:
        with torch_gpu.own_stream() as stream:
            decoder = self._open(job, clip)
            for frames in self._batches(job, decoder):
                batch = torch.stack([torch.from_dlpack(frame) for frame in frames])
                # The decoder writes the next batch over these frames, so the copy has to be finished by then.
                copied = stream.record_event()
                if batch.dtype == torch.uint16:  # its RGB keeps a deep video's bits
                    batch = batch.view(torch.uint8)[..., 1::2].contiguous()
                yield torch_gpu.resized(job.random_crop(batch), job.workload.size)
                copied.synchronize()

    def _open(self, job: Job, clip: Clip) -> Any:
        kept = vars(self._local)
        key = job.workload.name
        if job.reuse_decoders and key in kept:
            kept[key].reconfigure_decoder(clip.path)
            return kept[key]
        # The limits apply to the coded size, which is a whole number of blocks.
        height, width = (-(-max(sides) // 64) * 64 for sides in zip(*(c.size for c in job.clips), strict=True))
        kept[key] = nvc.SimpleDecoder(
            clip.path, gpu_id=0, max_width=width, max_height=height, output_color_type=nvc.OutputColorType.RGB
        )
        return kept[key]

    def _batches(self, job: Job, decoder: Any) -> Iterator[Any]:
        left = len(decoder)
        if indices := job.workload.indices(left):
            yield decoder.get_batch_frames_by_index(indices)
            return
        while left > 0 and (frames := decoder.get_batch_frames(min(CHUNK, left))):
            left -= len(frames)
            yield frames
