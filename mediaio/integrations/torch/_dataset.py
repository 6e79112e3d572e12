"""The loaders as torch datasets."""

from __future__ import annotations

import itertools
import random
from collections import namedtuple
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

import numpy as np
import torch

from mediaio._errors import ArgumentError
from mediaio._loader.audio_loader import AudioLoader
from mediaio._loader.base_loader import Loader
from mediaio._loader.batch import AudioBatch, Batch
from mediaio._loader.clip_loader import ClipLoader
from mediaio._loader.epoch_order import Order
from mediaio._loader.lazy_orders import CallersIterable, SampledOrder, StreamOrder
from mediaio._loader.loader_keywords import AudioLoaderOptions, ClipLoaderOptions
from mediaio._runtime import machine
from mediaio.samplers import Sampler
from mediaio_ext.core.sequences import mix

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

    @property
    def extras(self) -> list[Any]:
        """The `extra` of each place's Segment or Group, or None."""
        return [None] * len(self.padded)

    @property
    def parts(self) -> dict[str, TensorFrames]:
        """The frames of each name of the Groups; empty for other items."""
        return {}


class TensorFrames(NamedTuple):
    """`mediaio.Frames` as tensors."""

    data: Any
    pts: Any
    duration: Any
    indices: Any
    damaged: Any


# Programs unpack a TensorBatch into eight names, and a DataLoader keeps nothing but a tuple's fields.
class TensorBatchWithParts(namedtuple("Fields", [*TensorBatch._fields, "extras", "parts"]), TensorBatch):  # type: ignore[misc]
    """A TensorBatch that has `extras` or `parts`, as two more fields."""

    __slots__ = ()


class AudioTensorBatch(NamedTuple):
    """A `mediaio.AudioBatch` as tensors that share its memory."""

    audio: Any
    audio_lengths: Any
    source_indices: Any
    padded: Any
    pts: Any
    extras: list[Any]
    parts: dict[str, Any]
    part_lengths: dict[str, Any]


def _on_host(*arrays: Any) -> list[Any]:
    return [None if array is None else torch.from_numpy(array) for array in arrays]


def _begun(batch_sampler: Iterable[Any], seed: int) -> Iterator[Any]:
    """Its batches, with this seed for the global generators while it shuffles. torch gives each worker other ones."""
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    try:
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.default_generator.manual_seed(seed)
        batches = iter(batch_sampler)
        return itertools.chain([*itertools.islice(batches, 1)], batches)
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])


class _Dataset(Loader[Any], torch.utils.data.IterableDataset):  # type: ignore[misc]
    """What makes a loader a dataset."""

    _loops_in_worker = 0

    def __init__(self, *arguments: Any, **loader_options: Any) -> None:
        share = {
            name: value for name in ("rank", "world_size") if (value := loader_options.pop(name, None)) is not None
        }
        if len(share) == 1:
            raise ArgumentError("give both rank and world_size, or neither to take them from torch.distributed")
        super().__init__(*arguments, **share | loader_options)
        # Batches from a DistributedSampler are one rank's already.
        inner = getattr(loader_options.get("batch_sampler"), "sampler", None)
        self._follows_group = not share and not isinstance(inner, torch.utils.data.DistributedSampler)
        self._shared = torch.zeros(3, dtype=torch.int64).share_memory_()
        self._join_group()

    def _tensors(self, batch: Any) -> Any:
        raise NotImplementedError

    def _join_group(self) -> None:
        group = torch.distributed
        if self._follows_group and group.is_available() and group.is_initialized():
            self._order = replace(self._order, rank=group.get_rank(), world_size=group.get_world_size())

    def _fair_cores(self) -> int:
        return machine.cores_of_rank()

    def __len__(self) -> int:
        self._join_group()
        return super().__len__()

    def __iter__(self) -> Iterator[Any]:
        self._join_group()
        worker = torch.utils.data.get_worker_info()
        self._shared[_IN_WORKERS] = worker is not None
        if worker is None:
            return (self._tensors(batch) for batch in super().__iter__())
        epoch, start, _ = self._shared.tolist()
        self._order = self._order if epoch == self.epoch else self._order.in_epoch(epoch)
        order = replace(self._order, start=start, process=worker.id, processes=worker.num_workers)
        if worker.num_workers > 1:
            order = self._alike_in_workers(order, worker.seed - worker.id)
        return (self._tensors(batch) for batch in self._batches(order, self._generation))

    def _alike_in_workers(self, order: Order, base_seed: int) -> Order:
        """Workers take turns at one series of batches, so each must find the same."""
        if isinstance(order, StreamOrder) and isinstance(order.feed.iterable, torch.utils.data.IterableDataset):
            raise ArgumentError(
                "an IterableDataset may give each of a DataLoader's workers another share, and so items would be lost; "
                "use num_workers=0, which is as fast"
            )
        if not isinstance(order, SampledOrder):
            return order
        self._loops_in_worker += 1  # A persistent worker keeps its seed.
        batches = _begun(order.feed.iterable, mix(base_seed, self._loops_in_worker))
        return replace(order, feed=CallersIterable(batches))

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


class ClipDataset(_Dataset, ClipLoader):
    """A `mediaio.ClipLoader` that yields `TensorBatch`es, and takes its share from torch.distributed.

    It makes whole batches on threads, so it needs no DataLoader. If you use one, pass it `batch_size=None`.
    Unless `rank` and `world_size` are given, they are the default process group's, if there is one by the first use.
    """

    def __init__(
        self,
        sources: Any = None,
        sampler: Sampler | None = None,
        *,
        items: Any = None,
        **loader_options: Unpack[ClipLoaderOptions],
    ) -> None:
        super().__init__(sources, sampler, items=items, **loader_options)

    def _tensors(self, batch: Batch) -> TensorBatch:
        video, audio = batch.video, batch.audio and batch.audio.data
        rest = audio, batch.source_indices, batch.padded, video.pts, video.indices, video.damaged, batch.audio_lengths
        plain = TensorBatch(torch.from_dlpack(video), *_on_host(*rest))
        if not batch.parts and all(extra is None for extra in batch.extras):
            return plain
        parts = {
            name: TensorFrames(torch.from_dlpack(part), *_on_host(part.pts, part.duration, part.indices, part.damaged))
            for name, part in batch.parts.items()
        }
        return TensorBatchWithParts(*plain, batch.extras, parts)  # type: ignore[call-arg]


class AudioDataset(_Dataset, AudioLoader):
    """A `mediaio.AudioLoader` that yields `AudioTensorBatch`es. In all else it is like `ClipDataset`."""

    def __init__(self, sources: Any = None, *, items: Any = None, **loader_options: Unpack[AudioLoaderOptions]) -> None:
        super().__init__(sources, items=items, **loader_options)

    def _tensors(self, batch: AudioBatch) -> AudioTensorBatch:
        audio, lengths, indices, padded, pts = _on_host(
            batch.audio.data, batch.audio_lengths, batch.source_indices, batch.padded, batch.audio.pts
        )
        parts = {name: torch.from_numpy(part.data) for name, part in batch.parts.items()}
        part_lengths = {name: torch.from_numpy(counts) for name, counts in batch.part_lengths.items()}
        return AudioTensorBatch(audio, lengths, indices, padded, pts, batch.extras, parts, part_lengths)
