"""The ffmpeg command, which is timed only at transcoding."""

import subprocess
from collections.abc import Iterator
from typing import Any

from benchmarks.footage import Clip
from benchmarks.job import Job
from benchmarks.libraries import Adapter, UnsupportedError
from benchmarks.workloads import CRF, FPS


class Reader(Adapter):
    """Its time includes the start of its process. Like mediaio, it puts the index at the front of the file.

    It runs on the cores, on a GPU host too.
    """

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.version = subprocess.check_output(["ffmpeg", "-version"], text=True).split()[2].partition("-")[0]

    def read(self, job: Job, clip: Clip) -> Iterator[Any]:
        raise UnsupportedError("not timed")

    def transcode(self, job: Job, source: str, destination: str) -> None:
        workload = job.workload
        settings = "-c copy -cues_to_front 1"
        if workload.preset:
            settings = f"-c:v libx264 -preset {workload.preset} -crf {CRF} -c:a {workload.audio_codec}"
            settings += " -fps_mode passthrough -movflags +faststart"
        if workload.size:
            settings += f" -vf scale={workload.size[1]}:{workload.size[0]}:flags=bilinear"
        span = f"-ss {workload.cut[0] / FPS} -to {workload.cut[1] / FPS}" if workload.cut else ""
        command = ["ffmpeg", "-v", "error", "-nostdin", *span.split(), "-i", f"file:{source}", *settings.split()]
        subprocess.run([*command, f"file:{destination}"], check=True)
