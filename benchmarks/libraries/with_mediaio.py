"""mediaio, as a user would call it."""

import functools
import subprocess
import sys
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

import mediaio
from benchmarks.footage import Clip, Sound
from benchmarks.job import Job
from benchmarks.libraries import Adapter, sample_batches
from benchmarks.workloads import CHUNK, CLIP_FRAMES, CLIP_STRIDE, CRF, FPS, SPEECH_RATE
from mediaio import VideoReader, samplers
from mediaio import transforms as T


class _Wanted(samplers.Sampler):
    def __init__(self, job: Job) -> None:
        self._workload = job.workload

    def indices(self, timeline: samplers.Timeline, rng: np.random.Generator) -> NDArray[np.int64]:
        return np.array(self._workload.indices(len(timeline)) or range(len(timeline)), np.int64)


class _Cameras:
    """A robot data set, which makes each sample's Group when the loader asks for it."""

    def __init__(self, job: Job, numbers: list[list[int]]) -> None:
        self._files = [(f"camera {k}", clip.path, numbers[k]) for k, clip in enumerate(job.clips)]

    def __len__(self) -> int:
        return len(self._files[0][2])

    def __getitem__(self, sample: int) -> mediaio.Group:
        return mediaio.Group(
            {name: mediaio.Segment(path, sampler=samplers.Indices(own[sample])) for name, path, own in self._files}
        )


def _placement(job: Job) -> dict[str, Any]:
    on_engines = job.device == "cuda" and not job.workload.hybrid
    return {"device": job.device, "decoder": job.workload.engines if on_engines else "auto"}


def _cache(job: Job) -> Path | bool:
    return job.workload.cached and _filled_cache((job.clips or job.sounds)[0].path)


@functools.cache
def _filled_cache(path: str) -> Path:
    """Beside the file, and so removed with it."""
    folder = Path(path).parent / "index-cache"
    command = sys.executable, "-m", "mediaio", "index", "--index-cache", str(folder), path
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return folder


class Reader(Adapter):
    """On CUDA it insists on NVDEC, so that CPU cores play no part, unless the workload is a hybrid one."""

    for_cuts: ClassVar[str | None] = "smart"
    for_hdr: ClassVar[dict[str, Any]] = {"tone_map": True}
    snaps: ClassVar[bool] = True

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self._open: dict[tuple[str, str], VideoReader] = {}
        try:
            self.version = metadata.version("mediaio")
        except metadata.PackageNotFoundError:
            self.version = "(built in place)"
        if device == "cuda":
            import cupy

            cupy.cuda.runtime.free(0)  # creates the context

    def load(self, job: Job) -> Iterator[Any]:
        if job.sounds:
            paths, rate, size = [sound.path for sound in job.sounds], job.sounds[0].sample_rate, job.workload.batch or 1
            sounds = mediaio.AudioLoader(paths, sample_rate=rate, batch_size=size, on_failure="raise")
            return (batch.audio.data for batch in sounds)
        workload, training = job.workload, job.workload.read == "clip"
        resize = T.RandomResizedCrop if training else T.Resize
        snap = workload.snap if self.snaps else None
        sampler = samplers.Indices([0]) if workload.read == "first" else _Wanted(job)
        loader = mediaio.ClipLoader(
            [clip.path for clip in job.clips],
            samplers.RandomClips(CLIP_FRAMES, CLIP_STRIDE, snap=snap) if training else sampler,
            batch_size=workload.batch or 1,
            transforms=[resize(workload.size)] if workload.size else [],
            shuffle=training,
            on_failure="raise",
            **_placement(job),
        )
        return (batch.video.data for batch in loader)

    def read_samples(self, job: Job, numbers: list[list[int]]) -> Iterator[Any]:
        def read(clip: Clip, wanted: list[int]) -> Any:
            if (key := (clip.path, job.device)) not in self._open:
                self._open[key] = VideoReader(clip.path, **_placement(job))
            return self._open[key].frames(wanted).data

        if job.workload.grouped:
            groups: Any = _Cameras(job, numbers)
            loader = mediaio.ClipLoader(
                groups, batch_size=job.workload.batch or 1, on_failure="raise", **_placement(job)
            )
            yield from (part.data[:, 0] for each in loader for part in each.parts.values())
            return
        for batch in sample_batches(numbers, job.workload.batch or 1):
            yield from list(self.pool(len(job.clips)).map(read, job.clips, batch))

    def read_audio(self, job: Job, sound: Sound) -> Any:
        if job.workload.read == "sound":
            return mediaio.read_audio(sound.path).data
        if job.workload.read == "speech":
            return mediaio.read_audio(sound.path, sample_rate=SPEECH_RATE, channels=1).data
        return mediaio.read_audio(sound.path, start=sound.start, stop=sound.start + 1, index_cache=_cache(job)).data

    def writer(self, job: Job, frames: Any) -> Callable[[str], object]:
        options = {"preset": job.workload.preset}
        return lambda path: mediaio.write_video(path, frames, FPS, codec="libx264", crf=CRF, options=options)

    def transcode(self, job: Job, source: str, destination: str) -> None:
        workload = job.workload
        video: dict[str, Any] = {"codec": "copy"}
        if workload.preset:
            video = {"codec": "libx264", "crf": CRF, "options": {"preset": workload.preset}}
        if workload.cut:
            video = video if workload.preset else {"codec": self.for_cuts}
            video |= {"start": workload.cut[0] / FPS, "stop": workload.cut[1] / FPS}
        transforms = [T.Resize(workload.size)] if workload.size else []
        mediaio.transcode(
            source, destination, transforms=transforms, audio_codec=workload.audio_codec, device=job.device, **video
        )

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
        options = _placement(job) | (self.for_hdr if workload.tone_map else {})
        options |= {"scan": workload.scan, "index_cache": _cache(job)}
        with VideoReader(clip.path, transforms=transforms, threads=workload.threads, **options) as video:
            if workload.read == "chunks":
                yield from (chunk.data for chunk in video.chunks(CHUNK))
            elif workload.read == "all":
                yield video[:]
            elif workload.read == "time":
                yield video.frames_at(job.time(clip)).data
            elif workload.read == "iterate":
                yield from (frame[None] for frame in video)
            elif workload.read == "index":
                yield from (video[i][None] for i in range(len(video)))
            elif workload.snap and self.snaps:
                yield video.sample(samplers.Uniform(workload.spread, snap=workload.snap)).data
            else:
                yield video[workload.indices(len(video)) or []]

    def _stream(self, clip: Clip, chunk: int, size: tuple[int, int]) -> Iterator[Any]:
        with mediaio.StreamReader(clip.path) as reader:
            codec = reader.get_src_stream_info(reader.default_video_stream or 0).codec
            how: dict[str, Any] = {"decoder": f"{codec}_cuvid", "hw_accel": "cuda:0"} if self.device == "cuda" else {}
            reader.add_basic_video_stream(chunk, decoder_option={"resize": f"{size[1]}x{size[0]}"}, **how)
            yield from (frames.transpose(0, 2, 3, 1) for (frames,) in reader.stream() if frames is not None)
