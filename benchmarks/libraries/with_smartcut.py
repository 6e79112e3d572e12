"""The smartcut package, which is timed only at cutting."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from smartcut import cut_video
from smartcut.media_container import MediaContainer

from benchmarks.footage import Clip
from benchmarks.job import Job
from benchmarks.libraries import Adapter, UnsupportedError
from benchmarks.workloads import FPS


class Reader(Adapter):
    """With the settings of its own command, but in this process."""

    version = cut_video.__version__

    def read(self, job: Job, clip: Clip) -> Iterator[Any]:
        raise UnsupportedError("not timed")

    def transcode(self, job: Job, source: str, destination: str) -> None:
        assert job.workload.cut is not None
        span = tuple(Fraction(frame, FPS) for frame in job.workload.cut)
        media = MediaContainer(source)
        audio = cut_video.AudioExportInfo(output_tracks=[cut_video.AudioExportSettings(codec="passthru")])
        video = cut_video.VideoSettings(cut_video.VideoExportMode.SMARTCUT, cut_video.VideoExportQuality.NORMAL, "copy")
        if error := cut_video.smart_cut(media, [span], destination, audio_export_info=audio, video_settings=video):
            raise error
