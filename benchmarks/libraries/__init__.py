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
    """Runs jobs with one library, at its best settings that seek exactly, unless the workload excuses the peers."""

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
        """Batches of (clips, frames, height, width, 3) from the library's own loader; None to use `read` instead.

        Those of audio are (clips, samples, channels).
        """
        return None

    @abstractmethod
    def read(self, job: Job, clip: Clip) -> Iterator[Any]:
        """Open the clip and yield its wanted frames, as arrays of (frames, height, width, 3).

        When the iterator ends, the GPU has finished too. Several threads may call this at once.
        """

    def read_samples(self, job: Job, numbers: list[list[int]]) -> Iterator[Any]:
        """Yield the frames with these numbers, a list for each file, as arrays of (frames, height, width, 3).

        The files stay open for the next call. When the iterator ends, the GPU has finished too.
        """
        raise UnsupportedError("not timed")

    def read_audio(self, job: Job, sound: Sound) -> Any:
        """Open the file and return its wanted audio, as (samples, channels) with any strides."""
        raise UnsupportedError("not timed")

    def writer(self, job: Job, frames: Any) -> Callable[[str], object]:
        """What writes these RGB frames to a path with libx264. Laying them out as the library likes is not timed."""
        raise UnsupportedError("not timed")

    def transcode(self, job: Job, source: str, destination: str) -> None:
        """Turn one file into another. Without a preset or a cut, every stream is copied."""
        raise UnsupportedError("not timed")


def sample_batches(numbers: list[list[int]], size: int) -> Iterator[list[list[int]]]:
    """Cuts each file's frame numbers into batches of so many samples."""
    return ([each[start : start + size] for each in numbers] for start in range(0, len(numbers[0]), size))


@dataclass(frozen=True)
class Library:
    """A library that has an adapter."""

    name: str
    package: str  # none for a command
    devices: tuple[str, ...]
    optional_reuse: bool = False  # its adapter heeds Job.reuse_decoders
    loader: str = ""  # what its adapter uses when it is given Job.workers
    audio: bool = False  # it does every audio workload
    reads: bool = True
    writes: bool = False  # its adapter has `writer`
    transcodes: bool = False

    def does(self, workload: Workload) -> bool:
        """Whether it is timed on this workload."""
        if workload.peers:
            return self == MEDIAIO or self.name in workload.peers
        if workload.is_audio:
            return self.audio
        return self.transcodes if workload.audio_codec else self.writes if workload.preset else self.reads

    def is_installed(self) -> bool:
        """Tells without importing it."""
        return bool(importlib.util.find_spec(self.package) if self.package else shutil.which(self.name))

    def load(self, device: str) -> Adapter:
        """Import the library, and start CUDA if it is to be used."""
        module = importlib.import_module(f"{__name__}.with_{self.name.lower().replace('-', '_')}")
        adapter: Adapter = module.Reader(device)
        return adapter


_DATA_LOADER = "torch's DataLoader"
MEDIAIO = Library("mediaio", "mediaio", ("cpu", "cuda"), audio=True, writes=True, transcodes=True)
TORCHCODEC_WORKERS = Library("TorchCodec-workers", "torchcodec", ("cpu", "cuda"), loader=_DATA_LOADER, reads=False)
SOUNDFILE_WORKERS = Library("soundfile-workers", "soundfile", ("cpu",), loader=_DATA_LOADER, reads=False)
TORCHVISION_WORKERS = Library("torchvision-workers", "torchvision", ("cpu", "cuda"), loader=_DATA_LOADER, reads=False)
LIBRARIES = (
    MEDIAIO,
    Library("TorchCodec", "torchcodec", ("cpu", "cuda"), loader=_DATA_LOADER, audio=True, writes=True),
    TORCHCODEC_WORKERS,
    Library("mediaio-untoned", "mediaio", ("cpu", "cuda"), reads=False),
    Library("mediaio-unsnapped", "mediaio", ("cpu", "cuda"), reads=False),
    Library("mediaio-zscale", "mediaio", ("cpu",), reads=False),
    Library("mediaio-local", "mediaio", ("cpu",), reads=False),
    Library("SPDL", "spdl", ("cpu", "cuda"), optional_reuse=True, loader="its pipeline"),
    Library("PyNvVideoCodec", "PyNvVideoCodec", ("cuda",), optional_reuse=True),
    TORCHVISION_WORKERS,
    Library("torchvision-nvJPEG", "torchvision", ("cuda",), reads=False),
    Library("decord", "decord", ("cpu",)),
    Library("PyAV", "av", ("cpu",), reads=False, writes=True),
    Library("soundfile", "soundfile", ("cpu",), reads=False),
    SOUNDFILE_WORKERS,
    Library("ffmpeg", "", ("cpu", "cuda"), reads=False, transcodes=True),
    Library("smartcut", "smartcut", ("cpu",), reads=False),
    Library("mediaio-encoded", "mediaio", ("cpu",), reads=False),
)
