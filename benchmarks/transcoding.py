"""The transcoding workloads: a file with sound becomes another, with the same settings in mediaio and in ffmpeg."""

import tempfile
import time
from pathlib import Path

from benchmarks.footage import probe
from benchmarks.job import Job, WrongResultError
from benchmarks.libraries import Adapter


def time_transcoding(adapter: Adapter, job: Job) -> float:
    """The seconds from the name of one file until the other is closed. That one is then checked."""
    clip, workload = job.clips[0], job.workload
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "out.mp4" if workload.preset or workload.cut else "out.mkv")
        start = time.perf_counter()
        adapter.transcode(job, clip.path, str(path))
        seconds = time.perf_counter() - start
        found, size = probe(path), workload.size or clip.size
    frames = workload.cut[1] - workload.cut[0] if workload.cut else clip.frames
    # Matroska shows what an edit list hid, and may lose a rotation.
    if (found.frames, found.size) != (frames, size) if path.suffix == ".mp4" else found.frames < frames:
        raise WrongResultError(f"wrote {found.frames} frames of {found.size}, not {frames} of {size}")
    return seconds
