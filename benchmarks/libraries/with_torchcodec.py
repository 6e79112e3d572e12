"""TorchCodec."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
import torchcodec
from torchcodec.decoders import AudioDecoder, VideoDecoder
from torchcodec.encoders import VideoEncoder
from torchcodec.transforms import CenterCrop

from benchmarks.footage import Clip, Sound
from benchmarks.job import Job
from benchmarks.libraries import Adapter, UnsupportedError, sample_batches, torch_gpu
from benchmarks.libraries.torch_workers import WorkerPool, batched
from benchmarks.workloads import CHUNK, CRF, FPS, SPEECH_RATE, Size


def open_decoder(job: Job, clip: Clip, device: str, **options: Any) -> Any:
    """A decoder of channels-last frames."""
    seek_mode = "approximate" if job.workload.inexact_peers else "exact"
    decoder = VideoDecoder(clip.path, dimension_order="NHWC", seek_mode=seek_mode, device=device, **options)
    if device != "cpu" and decoder.cpu_fallback:
        raise UnsupportedError("fell back to the CPU")
    return decoder


def _batches(job: Job, decoder: Any, chunked: bool) -> Iterator[Any]:
    if indices := job.workload.indices(len(decoder)):
        yield decoder.get_frames_at(indices).data
    else:
        step = CHUNK if chunked else len(decoder)
        yield from (decoder[start : start + step] for start in range(0, len(decoder), step))


def resized_on_cpu(frames: Any, size: Size) -> Any:
    """What torchvision's Resize does to uint8 frames. Its fastest kernel needs them contiguous and channels-last."""
    planar = frames.contiguous().permute(0, 3, 1, 2)
    return torch.nn.functional.interpolate(planar, size, mode="bilinear", antialias=True).permute(0, 2, 3, 1)


@functools.cache
def _workers_reader(device: str) -> "Reader":
    return Reader(device)


def _read_in_worker(job: Job, clip: Clip) -> Any:
    (frames,) = _workers_reader(job.device).read(job, clip)
    return frames


class Reader(Adapter):
    """torch does the resizing.

    TorchCodec's own Resize does not work on the GPU. On the CPU it is little more than half as fast as torch's on
    single frames, which are still in the cache.
    """

    version = torchcodec.__version__

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self._workers: WorkerPool | None = None
        self._open: dict[tuple[str, int], Any] = {}
        if device == "cuda":
            torch_gpu.start()

    def load(self, job: Job) -> Iterator[Any] | None:
        """Workers stay alive, and take a clip at a time: given whole batches, most would idle at a short list's end."""
        if not job.workers:
            self._workers = None
            return None
        if self._workers is None or self._workers.count != job.workers:
            self._workers = WorkerPool(job.workers, "spawn" if self.device == "cuda" else "fork")
        clips = self._workers.starmap(_read_in_worker, [(replace(job, clips=(clip,)), clip) for clip in job.clips])
        return map(torch_gpu.stacked, batched(clips, job.workload.batch))

    def read_samples(self, job: Job, numbers: list[list[int]]) -> Iterator[Any]:
        """On the GPU. A decoder uses one NVDEC engine, so each file has several, which share its part of a batch."""
        parts = job.workload.callers // len(job.clips)

        def read(clip: Clip, part: int, wanted: list[int]) -> Any:
            with torch_gpu.own_stream():
                if (clip.path, part) not in self._open:
                    self._open[clip.path, part] = open_decoder(job, clip, "cuda:0")
                return self._open[clip.path, part].get_frames_at(wanted).data

        for batch in sample_batches(numbers, job.workload.batch or 1):
            reads = [
                self.pool(job.workload.callers).submit(read, clip, part, wanted[part::parts])
                for clip, wanted in zip(job.clips, batch, strict=True)
                for part in range(min(parts, len(wanted)))
            ]
            yield from [each.result() for each in reads]

    def writer(self, job: Job, frames: Any) -> Callable[[str], object]:
        tensor = torch.from_numpy(frames).permute(0, 3, 1, 2).contiguous()
        settings = {"codec": "libx264", "pixel_format": "yuv420p", "crf": CRF, "preset": job.workload.preset}
        return lambda path: VideoEncoder(tensor, frame_rate=FPS).to_file(path, **settings)

    def read(self, job: Job, clip: Clip) -> Iterator[Any]:
        return self._on_gpu(job, clip) if self.device == "cuda" else self._on_cpu(job, clip)

    def read_audio(self, job: Job, sound: Sound) -> Any:
        if job.workload.read == "sound":
            return AudioDecoder(sound.path).get_all_samples().data.T
        if job.workload.read == "speech":
            return AudioDecoder(sound.path, sample_rate=SPEECH_RATE, num_channels=1).get_all_samples().data.T
        return AudioDecoder(sound.path).get_samples_played_in_range(sound.start, sound.start + 1).data.T

    def _on_cpu(self, job: Job, clip: Clip) -> Iterator[Any]:
        crop, size = job.crop(clip), job.workload.size
        transforms = [CenterCrop(crop)] if crop else []
        decoder = open_decoder(job, clip, "cpu", num_ffmpeg_threads=job.threads, transforms=transforms)
        chunked = job.workload.read == "chunks"
        if job.workload.read == "time":
            yield decoder.get_frames_played_at([job.time(clip)]).data
            return
        if size is None:
            yield from _batches(job, decoder, chunked)
            return
        indices = job.workload.indices(len(decoder)) or range(len(decoder))
        step = CHUNK if chunked else len(indices)
        for start in range(0, len(indices), step):
            yield torch.stack([resized_on_cpu(decoder[i][None], size)[0] for i in indices[start : start + step]])

    def _on_gpu(self, job: Job, clip: Clip) -> Iterator[Any]:
        size = job.workload.size
        with torch_gpu.own_stream():
            decoder = open_decoder(job, clip, "cuda:0")
            for batch in _batches(job, decoder, job.workload.read == "chunks" or size is not None):
                yield torch_gpu.resized(job.random_crop(batch), size)
