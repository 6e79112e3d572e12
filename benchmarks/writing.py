"""The writing workloads: RGB frames that are in memory become an MP4 file, with the same settings in every library."""

import functools
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.footage import Clip, probe
from benchmarks.job import Job, WrongResultError
from benchmarks.libraries import Adapter


@functools.lru_cache(1)
def _frames(clip: Clip) -> NDArray[np.uint8]:
    height, width = (length & ~1 for length in clip.size)  # as 4:2:0 needs
    output = f"-map 0:V:0 -fps_mode passthrough -vf format=rgb24,crop={width}:{height} -f rawvideo -"
    data = subprocess.check_output(["ffmpeg", "-v", "error", "-nostdin", "-i", f"file:{clip.path}", *output.split()])
    return np.frombuffer(data, np.uint8).reshape(-1, height, width, 3)[: clip.frames].copy()


def time_writing(adapter: Adapter, job: Job) -> float:
    """The seconds from the frames to the closed file, which is then checked."""
    frames = _frames(job.clips[0])
    write = adapter.writer(job, frames)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "written.mp4")
        start = time.perf_counter()
        write(str(path))
        seconds = time.perf_counter() - start
        found, wanted = probe(path), Clip(str(path), len(frames), (frames.shape[1], frames.shape[2]), "yuv420p")
    if found != wanted:
        raise WrongResultError(f"wrote {found}, not {wanted}")
    return seconds
