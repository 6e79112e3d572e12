"""A workload bound to its files, and the check that a library really did it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from benchmarks.footage import Clip, Footage, Sound, sound
from benchmarks.workloads import SPEECH_RATE, Size, Table, Workload

_DLPACK_DEVICES = {"cpu": 1, "cuda": 2}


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
        if workload.is_audio:
            file = sound(workload.clips[0], workload.length)
            sounds = tuple(replace(file, start=workload.start(k)) for k in range(workload.files))
            return cls(workload, table.device, (), 1, sounds=sounds)
        clips = [footage.clip(name, workload.length) for name in workload.clips]
        clips = list(map(footage.with_sound, clips)) if workload.audio_codec else clips
        threads = workload.threads or int(table.one_core or workload.callers > 1)
        return cls(workload, table.device, tuple(clips[k % len(clips)] for k in range(workload.files)), threads)

    @property
    def amount(self) -> int:
        """What one timing gets through, in the workload's unit."""
        if self.workload.unit == "frames/s":
            return sum(map(self.frames, self.clips))
        return len(self.clips or self.sounds)

    def frames(self, clip: Clip) -> int:
        """How many frames are wanted from this clip."""
        indices = self.workload.indices(clip.frames)
        return clip.frames if indices is None else len(indices)

    def crop(self, clip: Clip) -> Size | None:
        """The workload's centre crop, kept inside a user's video that is smaller."""
        crop = self.workload.crop
        return crop and (min(crop[0], clip.size[0]), min(crop[1], clip.size[1]))

    def consume_batches(self, batches: Iterable[Any]) -> None:
        """Take a loader's batches, whose clips may come in any order, and check each clip."""
        count = 0
        for batch in batches:
            for frames in batch:
                self.consume(self.clips[0], [frames])
            count += len(batch)
        if count != len(self.clips):
            raise WrongResultError(f"got {count} clips, not {len(self.clips)}")

    def check_samples(self, sound: Sound, samples: Any) -> None:
        """Check a library's audio. Some leave an encoder's padding on, so the length may be a little off."""
        speech = self.workload.read == "speech"
        length, channels = (self.workload.length * SPEECH_RATE, 1) if speech else (sound.sample_rate, sound.channels)
        count, shape = samples.shape[0], tuple(samples.shape)
        if abs(count - length) > length / 1000 or shape[1:] != (channels,) or "float32" not in str(samples.dtype):
            raise WrongResultError(f"got {samples.dtype} {shape}, not float32 samples of {(length, channels)}")

    def consume(self, clip: Clip, batches: Iterable[Any]) -> None:
        """Take a library's arrays one by one, checking their count, shape, type and device."""
        wanted = (*(self.workload.size or self.crop(clip) or clip.size), 3)
        count = 0
        for batch in batches:
            if tuple(batch.shape[1:]) != wanted or not str(batch.dtype).endswith("uint8"):
                raise WrongResultError(f"got {batch.dtype} {tuple(batch.shape)}, not uint8 frames of {wanted}")
            if hasattr(batch, "__dlpack_device__") and batch.__dlpack_device__()[0] != _DLPACK_DEVICES[self.device]:
                raise WrongResultError(f"the frames are not on {self.device}")
            count += batch.shape[0]
        if count != self.frames(clip):
            raise WrongResultError(f"got {count} frames, not {self.frames(clip)}")
