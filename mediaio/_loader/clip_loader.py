"""ClipLoader."""

from __future__ import annotations

import numbers
import os
import time
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from mediaio._arguments import positive
from mediaio._arrays.cuda_device import get_device
from mediaio._arrays.device import Device
from mediaio._decode import decoder_factory
from mediaio._decode.backends.backend import Backend
from mediaio._decode.decode_options import DecodeOptions
from mediaio._errors import ArgumentError, ArgumentTypeError, HardwareError
from mediaio._filters.graph_description import Filter
from mediaio._loader.batch import Batch, Readers
from mediaio._loader.clip_routing import ClipRouter, Pace
from mediaio._loader.epoch_order import Order
from mediaio._loader.epoch_pipeline import EpochPipeline
from mediaio._loader.failures import Failure, Tally
from mediaio._loader.loader_stats import LoaderStats, StatsMeter
from mediaio._loader.open_clip import Reading, reader_settings
from mediaio._loader.source_list import as_sequence
from mediaio._public import public
from mediaio._read.audio_settings import AudioSettings
from mediaio._runtime import machine, tracing
from mediaio.samplers import Sampler

_STATE_VERSION = 1
# A position means the same only where these do.
_FIXED_BY_STATE = ("sources", "shuffle", "seed")


def _whole(name: str, value: object, below: int = 1 << 64) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ArgumentTypeError(f"{name} must be a whole number, not {value!r}")
    if not 0 <= int(value) < below:
        raise ArgumentError(f"{name} must be from 0 to {below - 1}, not {value}")
    return int(value)


@public
class ClipLoader:
    """Batches of clips from many sources, decoded ahead on threads: by cores, and on a GPU by NVDEC beside them.

    What it yields depends only on the seed, the epoch and the position, never on timing or on `workers`.

    Args:
        sources: A sequence of anything that `VideoReader` opens, or the name of a text file with one on each line.
        sampler: Which frames of each source make its clip.
        batch_size: The clips in a batch, on each rank.
        transforms: As in `VideoReader`. Random ones are drawn once for each clip.
        device: "cpu" for NumPy arrays; "cuda" or "cuda:N" for CuPy arrays.
        decoder: On a GPU, "auto" uses engines and cores together; "nvdec" and "software" use one kind.
        sample_rate: Adds each clip's audio, at this rate.
        channels: The number of channels to mix the audio to. By default, each source's own.
        shuffle: Take the sources in an order that `seed` and the epoch decide.
        seed: For the order, the sampler and the transforms. Every rank must have the same.
        rank: Which of the `world_size` shares this loader takes. Every share has the same number of batches.
        world_size: How many loaders share the sources.
        workers: The most cores to use. By default, all that the process may.
        prefetch: How many batches are loaded ahead. By default, what keeps the decoders busy and fits in memory.
        drop_last: Leave out what would not give every rank a whole batch.
        on_failure: "skip" records a source that can't be read and repeats another in its place; or "raise".
        prefix: Put before each line of a text file: a directory, or the start of a name or a URL.
        audio_samples: The length of every clip's audio. By default, that of the batch's longest clip.
        audio_stream: As in `read_clip`.
        audio_filter: As in `read_clip`.
        video_reader_options: `VideoReader`'s other arguments, such as `dtype`, `layout` and `timeout`.
    """

    def __init__(
        self,
        sources: Iterable[Any] | str | os.PathLike[str],
        sampler: Sampler,
        *,
        batch_size: int = 1,
        transforms: Any = (),
        device: str = "cpu",
        decoder: str = "auto",
        sample_rate: int | None = None,
        channels: int | None = None,
        shuffle: bool = False,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
        workers: int | None = None,
        prefetch: int | None = None,
        drop_last: bool = False,
        on_failure: str = "skip",
        prefix: str | os.PathLike[str] | None = None,
        audio_samples: int | None = None,
        audio_stream: int | None = None,
        audio_filter: str | Filter | None = None,
        **video_reader_options: Any,
    ) -> None:
        if not isinstance(sampler, Sampler):
            raise ArgumentTypeError(f"sampler must be one of mediaio.samplers, such as Uniform(8), not {sampler!r}")
        if on_failure not in ("skip", "raise"):
            raise ArgumentError(f"on_failure={on_failure!r} is not 'skip' or 'raise'")
        if sample_rate is None and (channels, audio_samples, audio_stream, audio_filter) != (None,) * 4:
            raise ArgumentError("audio is loaded only if there is a sample_rate; add one, such as sample_rate=16000")
        video = reader_settings({"transforms": transforms, "device": device, "decoder": decoder} | video_reader_options)
        audio = None if sample_rate is None else AudioSettings(audio_stream, sample_rate, channels, filter=audio_filter)
        length = None if audio_samples is None else positive("audio_samples", audio_samples)
        self._reading = Reading(sampler, video, audio, length)
        self._reading.check()
        self._workers = None if workers is None else positive("workers", workers)
        self._prefetch = None if prefetch is None else positive("prefetch", prefetch)
        self._skip = on_failure == "skip"
        batch_size, world_size = positive("batch_size", batch_size), positive("world_size", world_size)
        seed, rank = _whole("seed", seed), _whole("rank", rank, world_size)
        self._sources = as_sequence(sources, prefix, replace(video.opening, container=None))
        if not len(self._sources):
            raise ArgumentError("sources is empty; check the list, or the pattern that made it")
        self._order = Order(len(self._sources), batch_size, bool(shuffle), seed, rank, world_size, bool(drop_last))
        self._position = 0
        self._resuming = False
        self._failures: dict[int, Failure] = {}
        self._meter = StatsMeter()
        self._paces = Pace(hardware=False), Pace(hardware=True)
        self._readers: dict[str, Readers] = {}
        self._pipelines: weakref.WeakSet[EpochPipeline] = weakref.WeakSet()
        self._generation = 0  # only the latest loop moves the position

    def __len__(self) -> int:
        """The batches in a whole epoch."""
        return self._order.steps

    def __iter__(self) -> Iterator[Batch]:
        """The epoch from its start or, once after `load_state_dict`, from there."""
        self._move(self._position if self._resuming else 0, resuming=self._resuming)
        return self._batches(replace(self._order, start=self._position), self._generation)

    def _move(self, position: int, *, resuming: bool) -> None:
        self._position, self._resuming, self._generation = position, resuming, self._generation + 1

    def _batches(self, order: Order, generation: int) -> Iterator[Batch]:
        device = get_device(self._reading.video.device)
        readers = self._readers.setdefault(device.name, Readers(device))
        # Only now, since frameworks make iterators that they never use.
        self._resuming &= generation != self._generation
        pipeline = self._start(order, device, readers)
        self._pipelines.add(pipeline)
        since = time.monotonic()
        try:
            for step in range(order.steps):
                asked = time.monotonic()
                if pipeline.inherited:  # a forked child has none of the threads
                    yield from self._batches(replace(order, start=order.position_after(step)), generation)
                    return
                readers.note()
                batch, decoders = pipeline.next()
                tracing.record("wait", "ClipLoader", "mediaio", asked)
                since = self._meter.add(since, asked, batch.video.indices.size, decoders)
                if generation == self._generation:
                    self._position = order.position_after(step + 1)
                yield batch
                del batch  # so that its memory can serve another
        finally:
            self._meter.add(since, time.monotonic())
            pipeline.stop()

    def _start(self, order: Order, device: Device, readers: Readers) -> EpochPipeline:
        # "cuda" is the consumer's current GPU, which the loader's threads would not know.
        reading = replace(self._reading, video=self._reading.video.on(device.name))
        cores = max(min(self._workers or self._fair_cores(), machine.cores()) // order.processes, 1)
        router = ClipRouter(cores, _engines(device, reading.video.decoding), reading.video.decoding, self._paces)
        tally = Tally(order.sources, self._failures) if self._skip else None
        return EpochPipeline(self._sources, order, reading, device, readers, router, tally, self._prefetch)

    def _fair_cores(self) -> int:
        return machine.cores()

    def set_epoch(self, epoch: int) -> None:
        """Choose the order and the random draws of the loops that follow. It never advances by itself.

        A state that was loaded for the same epoch still holds.
        """
        if _whole("epoch", epoch) != self._order.epoch:
            self._order = replace(self._order, epoch=int(epoch))
            self._move(0, resuming=False)

    @property
    def epoch(self) -> int:
        """As `set_epoch` or `load_state_dict` left it; at first 0."""
        return self._order.epoch

    def state_dict(self) -> dict[str, Any]:
        """Where the loader stands after the last batch that it yielded, as JSON data. It is the same on every rank."""
        fixed = {name: getattr(self._order, name) for name in _FIXED_BY_STATE}
        return {"version": _STATE_VERSION, "epoch": self._order.epoch, "position": self._position, **fixed}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop yield what was left of the state's epoch. `batch_size` and `world_size` may differ."""
        if not isinstance(state, Mapping) or "version" not in state:
            raise ArgumentError("this is not what ClipLoader.state_dict returns: it has no version")
        if not np.array_equal(state["version"], _STATE_VERSION):
            raise ArgumentError(f"the state has version {state['version']!r}, which needs another version of mediaio")
        for name in _FIXED_BY_STATE:
            if not np.array_equal(state.get(name, ()), own := getattr(self._order, name)):
                raise ArgumentError(
                    f"the state was saved with {name}={state.get(name)!r}, and this loader has {name}={own!r}; "
                    "make them agree, or start the epoch afresh with set_epoch"
                )
        position = _whole("the state's position", state.get("position"), self._order.sources + 1)
        self._order = replace(self._order, epoch=_whole("the state's epoch", state.get("epoch")))
        self._move(position, resuming=True)

    @property
    def sources(self) -> Sequence[Any]:
        """What `source_indices` counts through. For a text file, the lines that are not blank."""
        return self._sources

    @property
    def failures(self) -> list[Failure]:
        """The sources that were skipped for the batches yielded so far, in any epoch, each with its first error."""
        return list(self._failures.values())

    @property
    def stats(self) -> LoaderStats:
        """Rates, each decoder's share, and how long the consumer waited."""
        return self._meter.read()

    def close(self) -> None:
        """Stop the work of all loops, as leaving a `for` does. They then raise `ClosedError`; a new one can start."""
        for pipeline in list(self._pipelines):
            pipeline.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pipelines": None, "_readers": {}, "_failures": {}, "_meter": StatsMeter()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _pipelines=weakref.WeakSet())

    def __repr__(self) -> str:
        order = self._order
        return f"<ClipLoader of {order.sources} sources: {order.steps} batches of {order.batch_size}>"


def _engines(device: Device, options: DecodeOptions) -> Backend | None:
    if not options.allows_hardware or (backend := decoder_factory.hardware_backend(device)) is None:
        return None
    try:
        backend.pool()
    except HardwareError:
        if options.demands_hardware:
            raise
        return None
    return backend
