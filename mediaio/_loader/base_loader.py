"""What ClipLoader and AudioLoader share: order, ranks, resuming, failures and the loop."""

from __future__ import annotations

import itertools
import numbers
import os
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import Any, Generic, Self, TypeVar

import numpy as np

from mediaio._arguments import positive
from mediaio._errors import ArgumentError, ArgumentTypeError, StateError
from mediaio._io.source import SourceOptions
from mediaio._io.source_opening import unwrapped
from mediaio._loader.epoch_order import Order
from mediaio._loader.epoch_pipeline import EpochPipeline
from mediaio._loader.failures import Failure, Tally
from mediaio._loader.lazy_orders import ENDLESS, CallersIterable, LazyOrder, SampledOrder, StreamOrder
from mediaio._loader.loader_stats import LoaderStats, StatsMeter
from mediaio._loader.source_list import as_sequence
from mediaio._loader.visit import Medium
from mediaio._runtime import machine, tracing

_STATE_VERSIONS = (1, 2)
_SHUFFLE_BUFFER = 1000
_Batch = TypeVar("_Batch")


def _whole(name: str, value: object, below: int = 1 << 64) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ArgumentTypeError(f"{name} must be a whole number, not {value!r}")
    if not 0 <= int(value) < below:
        raise ArgumentError(f"{name} must be from 0 to {below - 1}, not {value}")
    return int(value)


def check_fn(fn: object) -> None:
    if fn is not None and not callable(fn):
        raise ArgumentTypeError(f"fn must be a function of a clip and a generator, not {fn!r}")


class Loader(ABC, Generic[_Batch]):
    """The base of the loaders. Its arguments are described in `ClipLoader`."""

    def __init__(
        self,
        sources: Any,
        opening: SourceOptions,
        *,
        batch_size: int,
        batch_sampler: Iterable[Sequence[int]] | None,
        streaming: bool,
        shuffle: bool,
        shuffle_buffer: int | None,
        seed: int,
        rank: int,
        world_size: int,
        workers: int | None,
        prefetch: int | None,
        keep_open: int,
        drop_last: bool,
        on_failure: str,
        prefix: str | os.PathLike[str] | None,
    ) -> None:
        if on_failure not in ("skip", "raise"):
            raise ArgumentError(f"on_failure={on_failure!r} is not 'skip' or 'raise'")
        if shuffle_buffer is not None and not streaming:
            raise ArgumentError("shuffle_buffer is for streaming=True; without that, shuffle=True shuffles all sources")
        self._workers = None if workers is None else positive("workers", workers)
        self._prefetch = None if prefetch is None else positive("prefetch", prefetch)
        self._keep_open, self._skip = _whole("keep_open", keep_open), on_failure == "skip"
        batch_size, world_size = positive("batch_size", batch_size), positive("world_size", world_size)
        share = batch_size, bool(shuffle), _whole("seed", seed), _whole("rank", rank, world_size), world_size
        if batch_sampler is not None:
            _check_batch_sampler(batch_sampler, batch_size != 1 or shuffle or drop_last or streaming)
        lazily = streaming and prefix is None and _is_stream(sources)
        self._sources = sources if lazily else as_sequence(sources, prefix, replace(opening, container=None))
        if not lazily and not len(self._sources):
            raise ArgumentError("sources is empty; check the list, or the pattern that made it")
        if streaming:
            buffer = (_SHUFFLE_BUFFER if shuffle else 1) if shuffle_buffer is None else shuffle_buffer
            feed, buffer = CallersIterable(self._sources), positive("shuffle_buffer", buffer)
            self._order: Order = StreamOrder(ENDLESS, *share, bool(drop_last), feed=feed, buffer=buffer)
        elif batch_sampler is not None:
            self._order = SampledOrder(len(self._sources), *share, False, feed=CallersIterable(batch_sampler))
        else:
            self._order = Order(len(self._sources), *share, bool(drop_last))
        self._position = 0
        self._resuming = False
        self._failures: dict[int, Failure] = {}
        self._meter = StatsMeter()
        self._pipelines: weakref.WeakSet[EpochPipeline] = weakref.WeakSet()
        self._generation = 0  # only the latest loop moves the position

    @abstractmethod
    def _medium(self, cores: int) -> tuple[Medium, Callable[[], None] | None]:
        """For a loop; and on a GPU, what to call on the consumer's thread whenever it asks for a batch."""

    def __len__(self) -> int:
        """The batches in a whole epoch. A stream has no length."""
        return self._order.steps

    def __bool__(self) -> bool:
        return self._order.is_lazy or len(self) > 0

    def __iter__(self) -> Iterator[_Batch]:
        """The epoch from its start or, once after `load_state_dict`, from there."""
        self._move(self._position if self._resuming else 0, resuming=self._resuming)
        return self._batches(replace(self._order, start=self._position), self._generation)

    def _move(self, position: int, *, resuming: bool) -> None:
        self._position, self._resuming, self._generation = position, resuming, self._generation + 1

    def _batches(self, order: Order, generation: int) -> Iterator[_Batch]:
        cores = max(min(self._workers or self._fair_cores(), machine.cores()) // order.processes, 1)
        medium, note_streams = self._medium(cores)
        # Only now, since frameworks make iterators that they never use.
        self._resuming &= generation != self._generation
        tally = Tally(order.sources, self._failures) if self._skip else None
        pipeline = EpochPipeline(self._sources, order, medium, tally, self._prefetch, self._keep_open)
        self._pipelines.add(pipeline)
        since, position = time.monotonic(), order.start
        try:
            for _ in itertools.count() if order.is_lazy else range(order.steps):
                asked = time.monotonic()
                if pipeline.inherited:  # a forked child has none of the threads
                    if isinstance(order, LazyOrder) and order.feed.is_one_shot:
                        raise StateError("a loop over an iterator can't go on in a forked child; start it there")
                    yield from self._batches(replace(order, start=position), generation)
                    return
                if note_streams is not None:
                    note_streams()
                if (delivery := pipeline.next()) is None:
                    return
                tracing.record("wait", type(self).__name__, "mediaio", asked)
                since, position = self._meter.add(since, asked, delivery.places), delivery.position
                if generation == self._generation:
                    self._position = position
                yield delivery.result
                del delivery  # so that its memory can serve another
        finally:
            self._meter.add(since, time.monotonic())
            pipeline.stop()

    def _fair_cores(self) -> int:
        return machine.cores()

    def set_epoch(self, epoch: int) -> None:
        """Choose the order and the random draws of the loops that follow. It never advances by itself.

        A state that was loaded for the same epoch still holds. A stream or a batch sampler that has a `set_epoch` is
        told too.
        """
        earlier, self._order = self._order.epoch, self._order.in_epoch(_whole("epoch", epoch))
        if self._order.epoch != earlier:
            self._move(0, resuming=False)

    @property
    def epoch(self) -> int:
        """As `set_epoch` or `load_state_dict` left it; at first 0."""
        return self._order.epoch

    def state_dict(self) -> dict[str, Any]:
        """Where the loader stands after the last batch that it yielded, as JSON data. It is the same on every rank."""
        return self._order.fixed() | {"epoch": self._order.epoch, "position": self._position}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop yield what was left of the state's epoch. `batch_size` and `world_size` may differ."""
        if not isinstance(state, Mapping) or "version" not in state:
            raise ArgumentError("this is not what a loader's state_dict returns: it has no version")
        if not any(np.array_equal(state["version"], version) for version in _STATE_VERSIONS):
            raise ArgumentError(f"the state has version {state['version']!r}, which needs another version of mediaio")
        fixed = self._order.fixed()
        if not np.array_equal(state["version"], fixed["version"]):
            raise ArgumentError(
                f"the state has version {state['version']!r}, and does not fit this loader: "
                "version 2 is that of loaders with streaming=True or a batch_sampler, and version 1 that of the others"
            )
        for name, own in fixed.items():
            if not np.array_equal(state.get(name, ()), own):
                raise ArgumentError(
                    f"the state was saved with {name}={state.get(name)!r}, and this loader has {name}={own!r}; "
                    "make them agree, or start the epoch afresh with set_epoch"
                )
        position = _whole(
            "the state's position", state.get("position"), (ENDLESS if self._order.is_lazy else self._order.sources) + 1
        )
        self._order = self._order.in_epoch(_whole("the state's epoch", state.get("epoch")))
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
        return vars(self) | {"_pipelines": None, "_failures": {}, "_meter": StatsMeter()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _pipelines=weakref.WeakSet())

    def __repr__(self) -> str:
        order = self._order
        if isinstance(order, StreamOrder):
            return f"<{type(self).__name__} of a stream: batches of {order.batch_size}>"
        batches = "a batch_sampler's batches" if order.is_lazy else f"{order.steps} batches of {order.batch_size}"
        return f"<{type(self).__name__} of {order.sources} sources: {batches}>"


def _is_stream(sources: object) -> bool:
    """What is not, `as_sequence` reads or refuses."""
    one_source = isinstance(unwrapped(sources), str | os.PathLike | bytes | bytearray | memoryview)
    return isinstance(sources, Iterable) and not (
        one_source or isinstance(sources, Set | Mapping) or hasattr(sources, "read")
    )


def _check_batch_sampler(batch_sampler: object, has_rivals: bool) -> None:
    if not isinstance(batch_sampler, Iterable):
        raise ArgumentTypeError(f"batch_sampler must yield a list of numbers for each batch, not be {batch_sampler!r}")
    if has_rivals:
        raise ArgumentError(
            "batch_sampler makes the batches, so leave out batch_size, shuffle, drop_last and streaming"
        )
