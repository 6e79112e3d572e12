"""TorchCodec."""

import itertools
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
from benchmarks.libraries import Adapter, UnsupportedError, torch_gpu
from benchmarks.workloads import CHUNK, CRF, FPS, SPEECH_RATE, Size


def _batches(job: Job, decoder: Any, chunked: bool) -> Iterator[Any]:
    if indices := job.workload.indices(len(decoder)):
        yield decoder.get_frames_at(indices).data
    else:
        step = CHUNK if chunked else len(decoder)
        yield from (decoder[start : start + step] for start in range(0, len(decoder), step))


def _resized(frame: Any, size: Size) -> Any:
    small = torch.nn.functional.interpolate(frame[None].permute(0, 3, 1, 2), size, mode="bilinear", antialias=True)
    return small[0].permute(1, 2, 0)


class _Clips:
    """A dataset whose keys say what to read, so that one set of workers serves every repeat."""

    _reader: "Reader | None" = None

    def __getitem__(self, key: tuple[Job, Clip]) -> Any:
        self._reader = self._reader or Reader(key[0].device)
        (frames,) = self._reader.read(*key)
        return frames


class Reader(Adapter):
    """torch does the resizing.

    TorchCodec's own Resize does not work on the GPU. On the CPU it is little more than half as fast as torch's on
    single frames, which are still in the cache.
    """

    version = torchcodec.__version__

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self._loader: Any = None
        if device == "cuda":
            torch_gpu.start()

    def load(self, job: Job) -> Iterator[Any] | None:
        """Workers stay alive, and take a clip at a time: given whole batches, most would idle at a short list's end."""
        if not job.workers:
            self._loader = None
            return None
        if self._loader is None or self._loader.num_workers != job.workers:
            self._loader = torch.utils.data.DataLoader(
                _Clips(),
                batch_size=None,
                sampler=[],
                num_workers=job.workers,
                persistent_workers=True,
                in_order=False,
                multiprocessing_context="spawn" if self.device == "cuda" else "fork",
            )
        self._loader.sampler[:] = [(replace(job, clips=(clip,)), clip) for clip in job.clips]
        clips = iter(self._loader)
        return map(torch_gpu.stacked, iter(lambda: list(itertools.islice(clips, job.workload.batch)), []))

    def writer(self, job: Job, frames: Any) -> Callable[[str], object]:
        tensor = torch.from_numpy(frames).permute(0, 3, 1, 2).contiguous()
        settings = {"codec": "libx264", "pixel_format": "yuv420p", "crf": CRF, "preset": job.workload.preset}
        return lambda path: VideoEncoder(tensor, frame_rate=FPS).to_file(path, **settings)

    def read(self, job: Job, clip: Clip) -> Iterator[Any]:
        return self._on_gpu(job, clip) if self.device == "cuda" else self._on_cpu(job, clip)

    def read_audio(self, job: Job, sound: Sound) -> Any:
        if job.workload.read == "speech":
            return AudioDecoder(sound.path, sample_rate=SPEECH_RATE, num_channels=1).get_all_samples().data.T
        return AudioDecoder(sound.path).get_samples_played_in_range(sound.start, sound.start + 1).data.T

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
