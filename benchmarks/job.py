"""A workload bound to its files, and the check that a library really did it."""

import math
import random
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from benchmarks.footage import Clip, Footage, Sound, sound
from benchmarks.workloads import FPS, SPEECH_RATE, Size, Table, Workload

_DLPACK_DEVICES = {"cpu": 1, "cuda": 2}
_File = TypeVar("_File", Clip, Sound)


class WrongResultError(Exception):
    """A library returned something other than what was asked for."""


@dataclass(frozen=True)
class Job:
    """All that a library's process needs to know for one timing."""

    workload: Workload
    device: str
    clips: tuple[Clip, ...]  # one for each file that is read
    threads: int  # for peers, as FFmpeg takes it: 0 is one for each core
    reuse_decoders: bool = True
    workers: int | None = None  # of a peer's own loader; None reads from the workload's threads instead
    sounds: tuple[Sound, ...] = ()  # in place of the clips, for an audio workload

    @classmethod
    def prepare(cls, table: Table, workload: Workload, footage: Footage) -> "Job":
        """Find or make the workload's files."""

        def files(originals: list[_File]) -> tuple[_File, ...]:
            taken = [originals[k % len(originals)] for k in range(workload.files)]
            if workload.distinct:
                taken = [replace(each, path=footage.copy(each.path, k)) for k, each in enumerate(taken)]
            return tuple(taken)

        device = "cpu" if workload.cores_alone else table.device
        if workload.is_audio:
            sounds = files([sound(workload.clips[0], workload.length)])
            if workload.read == "second":
                sounds = tuple(replace(each, start=workload.start(k)) for k, each in enumerate(sounds))
            return cls(workload, device, (), 1, sounds=sounds)
        if workload.container == "joined":
            clips = [footage.joined(name, workload.length) for name in workload.clips]
        else:
            clips = [footage.clip(name, workload.length, workload.container) for name in workload.clips]
            clips = list(map(footage.with_sound, clips)) if workload.audio_codec else clips
        threads = workload.threads or int(table.one_core or workload.callers > 1)
        return cls(workload, device, files(clips), threads)

    def first(self, count: int | None) -> "Job":
        """The job cut to this many clips, or samples if it has those."""
        if count and self.workload.samples:
            return replace(self, workload=replace(self.workload, samples=min(count, self.workload.samples)))
        return replace(self, clips=self.clips[:count], sounds=self.sounds[:count])

    @property
    def amount(self) -> int:
        """What one timing gets through, in the workload's unit."""
        if self.workload.unit == "frames/s":
            return len(range(*self.workload.cut)) if self.workload.cut else sum(map(self.frames, self.clips))
        return self.workload.samples or len(self.clips or self.sounds)

    def frames(self, clip: Clip) -> int:
        """How many frames are wanted from this clip."""
        indices = self.workload.indices(clip.frames)
        return clip.frames if indices is None else len(indices)

    def time(self, clip: Clip) -> float:
        """That of "time", in seconds."""
        return clip.frames / FPS / 2 + 0.5

    def crop(self, clip: Clip) -> Size | None:
        """The workload's centre crop, kept inside a user's video that is smaller."""
        crop = self.workload.crop
        return crop and (min(crop[0], clip.size[0]), min(crop[1], clip.size[1]))

    def random_crop(self, frames: Any) -> Any:
        """For the peers, a view of the rectangle that torchvision's RandomResizedCrop would draw, if the job has it."""
        height, width = frames.shape[1:3]
        for _ in range(10 if self.workload.read == "clip" else 0):
            area, ratio = height * width * random.uniform(0.08, 1), (4 / 3) ** random.uniform(-1, 1)
            rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < rows <= height and 0 < columns <= width:
                top, left = random.randint(0, height - rows), random.randint(0, width - columns)
                return frames[:, top : top + rows, left : left + columns]
        return frames

    def random_frames(self) -> list[list[int]]:
        """For each file, the frame numbers of the samples. They differ at every call, so no cache can serve them."""
        return [random.choices(range(clip.frames), k=self.workload.samples) for clip in self.clips]

    def consume_batches(self, batches: Iterable[Any]) -> None:
        """Take a loader's batches, whose clips may come in any order, and check each clip."""
        count = 0
        for batch in batches:
            # An array's clips have one shape, and checking each would cost as much Python as loading a picture.
            for frames in batch[:1] if hasattr(batch, "shape") else batch:
                self.consume(self.clips[0], [frames])
            count += len(batch)
        if count != len(self.clips):
            raise WrongResultError(f"got {count} clips, not {len(self.clips)}")

    def consume_sounds(self, batches: Iterable[Any]) -> None:
        """Take a loader's batches of audio, and check each batch's clips, which have one shape."""
        count = 0
        for batch in batches:
            self.check_samples(self.sounds[0], batch[0])
            count += len(batch)
        if count != len(self.sounds):
            raise WrongResultError(f"got {count} clips, not {len(self.sounds)}")

    def check_samples(self, sound: Sound, samples: Any) -> None:
        """Check a library's audio. Some leave an encoder's padding on, so the length may be a little off."""
        rate, channels = (SPEECH_RATE, 1) if self.workload.read == "speech" else (sound.sample_rate, sound.channels)
        length = rate if self.workload.read == "second" else rate * self.workload.length
        count, shape = samples.shape[0], tuple(samples.shape)
        if abs(count - length) > length / 1000 or shape[1:] != (channels,) or "float32" not in str(samples.dtype):
            raise WrongResultError(f"got {samples.dtype} {shape}, not float32 samples of {(length, channels)}")

    def consume(self, clip: Clip, batches: Iterable[Any], total: int | None = None) -> None:
        """Take a library's arrays one by one, checking shape, type, device and count: `total`, or the clip's."""
        total = total or self.frames(clip)
        wanted = (*(self.workload.size or self.crop(clip) or clip.size), 3)
        count = 0
        for batch in batches:
            if tuple(batch.shape[1:]) != wanted or not str(batch.dtype).endswith("uint8"):
                raise WrongResultError(f"got {batch.dtype} {tuple(batch.shape)}, not uint8 frames of {wanted}")
            if hasattr(batch, "__dlpack_device__") and batch.__dlpack_device__()[0] != _DLPACK_DEVICES[self.device]:
                raise WrongResultError(f"the frames are not on {self.device}")
            count += batch.shape[0]
        if count != total:
            raise WrongResultError(f"got {count} frames, not {total}")
