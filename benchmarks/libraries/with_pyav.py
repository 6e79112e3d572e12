"""PyAV, which is timed only at writing."""

from collections.abc import Callable, Iterator
from typing import Any

import av

from benchmarks.footage import Clip
from benchmarks.job import Job
from benchmarks.libraries import Adapter, UnsupportedError
from benchmarks.workloads import CRF, FPS


class Reader(Adapter):
    """Frames wrap the array without a copy, and x264 gets frame threads in place of PyAV's slower slice threads."""

    version = av.__version__

    def read(self, job: Job, clip: Clip) -> Iterator[Any]:
        raise UnsupportedError("not timed")

    def writer(self, job: Job, frames: Any) -> Callable[[str], object]:
        def write(path: str) -> None:
            with av.open(path, "w") as output:
                stream = output.add_stream("libx264", FPS, options={"preset": job.workload.preset, "crf": str(CRF)})
                stream.height, stream.width = frames.shape[1:3]
                stream.pix_fmt, stream.thread_type = "yuv420p", "AUTO"
                for frame in frames:
                    output.mux(stream.encode(av.VideoFrame.from_numpy_buffer(frame, "rgb24")))
                output.mux(stream.encode())

        return write
