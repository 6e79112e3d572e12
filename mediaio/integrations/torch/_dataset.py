"""ClipLoader as a torch dataset."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from mediaio._errors import ArgumentError
from mediaio._loader.batch import Batch
from mediaio._loader.clip_loader import ClipLoader
from mediaio._runtime import machine
from mediaio.samplers import Sampler

# What a DataLoader's worker processes, which have copies of the dataset, share with the original.
_EPOCH, _POSITION, _IN_WORKERS = range(3)


class TensorBatch(NamedTuple):
    """A `mediaio.Batch` as tensors that share its memory. `video` is on the loader's device, the rest on the CPU."""

    video: Any
    audio: Any
    """None unless there is a `sample_rate`."""
    source_indices: Any
    padded: Any
    pts: Any
    indices: Any
    damaged: Any
    audio_lengths: Any


def _tensors(batch: Batch) -> TensorBatch:
    video = batch.video
    rest = batch.source_indices, batch.padded, video.pts, video.indices, video.damaged, batch.audio_lengths
    on_host = (
        None if array is None else torch.from_numpy(array) for array in (batch.audio and batch.audio.data, *rest)
    )
    return TensorBatch(torch.from_dlpack(video), *on_host)


class ClipDataset(ClipLoader, torch.utils.data.IterableDataset):  # type: ignore[misc]
    """A `mediaio.ClipLoader` that yields `TensorBatch`es, and takes its share from torch.distributed.

    It makes whole batches on threads, so it needs no DataLoader. If you use one, pass it `batch_size=None`.
    Unless `rank` and `world_size` are given, they are the default process group's, if there is one by the first use.
    """

    def __init__(self, sources: Any, sampler: Sampler, **loader_options: Any) -> None:
        share = {
            name: value for name in ("rank", "world_size") if (value := loader_options.pop(name, None)) is not None
        }
        if len(share) == 1:
            raise ArgumentError("give both rank and world_size, or neither to take them from torch.distributed")
        super().__init__(sources, sampler, **share, **loader_options)
        self._follows_group = not share
        self._shared = torch.zeros(3, dtype=torch.int64).share_memory_()
        self._join_group()

    def _join_group(self) -> None:
        group = torch.distributed
        if self._follows_group and group.is_available() and group.is_initialized():
            self._order = replace(self._order, rank=group.get_rank(), world_size=group.get_world_size())

    def _fair_cores(self) -> int:
        """torchrun's processes on one machine share its cores, unless each has been pinned to its own."""
        local = os.environ.get("LOCAL_WORLD_SIZE", "")
        return min(machine.cores(), max((os.cpu_count() or 1) // (int(local) or 1 if local.isdecimal() else 1), 1))

    def __len__(self) -> int:
        self._join_group()
        return super().__len__()

    def __iter__(self) -> Iterator[TensorBatch]:  # type: ignore[override]
        self._join_group()
        worker = torch.utils.data.get_worker_info()
        self._shared[_IN_WORKERS] = worker is not None
        if worker is None:
            return (_tensors(batch) for batch in super().__iter__())
        epoch, start, _ = self._shared.tolist()
        order = replace(self._order, epoch=epoch, start=start, process=worker.id, processes=worker.num_workers)
        return (_tensors(batch) for batch in self._batches(order, self._generation))

    def _move(self, position: int, *, resuming: bool) -> None:
        super()._move(position, resuming=resuming)
        self._shared[:] = torch.tensor([self.epoch, position, False])

    def state_dict(self) -> dict[str, Any]:
        """As `ClipLoader`'s. It can't know how far a DataLoader's worker processes have come."""
        if self._shared[_IN_WORKERS]:
            raise ArgumentError("the position in an epoch is known only with num_workers=0, which is as fast")
        return super().state_dict()

    def __getstate__(self) -> dict[str, Any]:
        self._join_group()  # a spawned worker has no process group
        return super().__getstate__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._shared.share_memory_()
