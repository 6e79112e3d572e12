"""LeRobot's data sets over mediaio: all the frames of a batch in one request.

from mediaio.integrations import lerobot
lerobot.install()
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.datasets.video_utils import FrameTimestampError

from mediaio._arrays.device import parse_device
from mediaio._errors import OutOfRangeError, StateError
from mediaio._loader.repeated_reads import RepeatedReads
from mediaio._read.segments import Segment
from mediaio._runtime import machine
from mediaio._runtime.fork import PerProcess
from mediaio.integrations._errors import runtime_errors
from mediaio.samplers import At

__all__ = ["install"]

_reads: PerProcess[RepeatedReads]


def install(device: str = "cpu") -> None:
    """Make every `LeRobotDataset` read its videos through mediaio, and a `DataLoader` ask it for whole batches.

    Args:
        device: Where frames are decoded and returned: "cpu", or "cuda" or "cuda:N" for a loader without workers.
    """
    global _reads
    parse_device(device)
    if not hasattr(LeRobotDataset, "_query_videos"):
        raise StateError("this adapter is for LeRobot 0.4; with this version, use integrations.torchcodec.install()")
    _reads = PerProcess(lambda: RepeatedReads(device=device, layout="NCHW", dtype="float32", threads=_own_cores()))
    LeRobotDataset._query_videos, LeRobotDataset.__getitems__ = _query_videos, _getitems


def _own_cores() -> int | None:
    worker = torch.utils.data.get_worker_info()
    return None if worker is None else max(machine.cores() // worker.num_workers, 1)


class _Planning:
    """Stands in for a data set in its `__getitem__`, whose sample then has a `Segment` for each camera's frames."""

    image_transforms = None

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __getattr__(self, name: str) -> Any:
        return getattr(self._dataset, name)

    def _query_videos(self, query_timestamps: dict[str, list[float]], ep_idx: int) -> dict[str, Segment]:
        """A file holds many episodes, and the times count from this one's start."""
        episode, segments = self.meta.episodes[ep_idx], {}
        for camera, times in query_timestamps.items():
            start = episode[f"videos/{camera}/from_timestamp"]
            sampler = At([start + time for time in times], nearest=True, tolerance=self.tolerance_s)
            segments[camera] = Segment(self.root / self.meta.get_video_file_path(ep_idx, camera), sampler=sampler)
        return segments


def _decode_in_place(samples: Sequence[dict[str, Any]]) -> None:
    places = [(sample, key) for sample in samples for key, value in sample.items() if isinstance(value, Segment)]
    try:
        with runtime_errors():
            clips = _reads.get().read([sample[key] for sample, key in places])
    except OutOfRangeError as error:
        raise FrameTimestampError(". ".join([str(error), *getattr(error, "__notes__", ())])) from error
    for (sample, key), frames in zip(places, clips, strict=True):
        sample[key] = torch.from_dlpack(frames).squeeze(0)


def _query_videos(self: Any, query_timestamps: dict[str, list[float]], ep_idx: int) -> dict[str, Any]:
    _decode_in_place([sample := _Planning(self)._query_videos(query_timestamps, ep_idx)])
    return sample


def _getitems(self: Any, indices: Sequence[int]) -> list[Any]:
    """torch's `DataLoader` calls this in place of `__getitem__`."""
    if type(self).__getitem__ is not LeRobotDataset.__getitem__ or type(self)._query_videos is not _query_videos:
        return [self[index] for index in indices]  # A subclass's own code expects frames.
    planning = _Planning(self)
    _decode_in_place(samples := [LeRobotDataset.__getitem__(planning, index) for index in indices])
    for sample in samples if self.image_transforms is not None else ():
        for camera in self.meta.camera_keys:
            sample[camera] = self.image_transforms(sample[camera])
    return samples
