"""One adapter for each library. An adapter's module is imported only in that library's own process."""

import importlib.util
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from benchmarks.footage import Clip, Sound
from benchmarks.job import Job
from benchmarks.workloads import Workload


class UnsupportedError(Exception):
    """The library can't do this job. The message is short, for a table's cell."""


class Adapter(ABC):
    """Runs jobs with one library, at its best settings that seek exactly."""

    version: str

    def __init__(self, device: str) -> None:
        self.device = device
        self._pools: dict[int, ThreadPoolExecutor] = {}

    def pool(self, threads: int) -> ThreadPoolExecutor:
        """Threads outlive a job because peers keep their warm decoders in thread-local storage."""
        if threads not in self._pools:
            self._pools[threads] = ThreadPoolExecutor(threads)
        return self._pools[threads]

    def load(self, job: Job) -> Iterator[Any] | None:
        """Batches of (clips, frames, height, width, 3) from the library's own loader; None to use `read` instead."""
        return None

    @abstractmethod
    def read(self, job: Job, clip: Clip) -> Iterator[Any]:
        """Open the clip and yield its wanted frames, as arrays of (frames, height, width, 3).

        When the iterator ends, the GPU has finished too. Several threads may call this at once.
        """

    def read_audio(self, job: Job, sound: Sound) -> Any:
        """Open the file and return its wanted audio, as (samples, channels) with any strides."""
        raise UnsupportedError("not timed")

    def writer(self, job: Job, frames: Any) -> Callable[[str], object]:
        """What writes these RGB frames to a path with libx264. Laying them out as the library likes is not timed."""
        raise UnsupportedError("not timed")

    def transcode(self, job: Job, source: str, destination: str) -> None:
        """Turn one file into another. Without a preset, every stream is copied."""
        raise UnsupportedError("not timed")


@dataclass(frozen=True)
class Library:
    """A library that has an adapter."""

    name: str
    package: str  # none for a command
    devices: tuple[str, ...]
    optional_reuse: bool = False  # its adapter heeds Job.reuse_decoders
    loader: str = ""  # what its adapter uses when it is given Job.workers
    audio: bool = False  # its adapter has read_audio
    reads: bool = True
    writes: bool = False  # its adapter has `writer`
    transcodes: bool = False

    def does(self, workload: Workload) -> bool:
        """Whether it has a column in this workload's table."""
        return self.transcodes if workload.audio_codec else self.writes if workload.preset else self.reads

    def is_installed(self) -> bool:
        """Tells without importing it."""
        return bool(importlib.util.find_spec(self.package) if self.package else shutil.which(self.name))

    def load(self, device: str) -> Adapter:
        """Import the library, and start CUDA if it is to be used."""
        adapter: Adapter = importlib.import_module(f"{__name__}.with_{self.name.lower()}").Reader(device)
        return adapter


MEDIAIO = Library("mediaio", "mediaio", ("cpu", "cuda"), audio=True, writes=True, transcodes=True)
LIBRARIES = (
    MEDIAIO,
    Library("TorchCodec", "torchcodec", ("cpu", "cuda"), loader="torch's DataLoader", audio=True, writes=True),
    Library("SPDL", "spdl", ("cpu", "cuda"), optional_reuse=True, loader="its pipeline"),
    Library("PyNvVideoCodec", "PyNvVideoCodec", ("cuda",), optional_reuse=True),
    Library("decord", "decord", ("cpu",)),
    Library("PyAV", "av", ("cpu",), reads=False, writes=True),
    Library("ffmpeg", "", ("cpu",), reads=False, transcodes=True),
)
