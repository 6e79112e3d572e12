"""soundfile, which is timed only on small audio files."""

from collections.abc import Iterator
from typing import Any

import soundfile

from benchmarks.footage import Clip, Sound
from benchmarks.job import Job
from benchmarks.libraries import Adapter, UnsupportedError


class Reader(Adapter):
    """It reads float32 directly, in place of its default float64."""

    version = soundfile.__version__

    def read(self, job: Job, clip: Clip) -> Iterator[Any]:
        raise UnsupportedError("not timed")

    def read_audio(self, job: Job, sound: Sound) -> Any:
        return soundfile.read(sound.path, dtype="float32", always_2d=True)[0]
