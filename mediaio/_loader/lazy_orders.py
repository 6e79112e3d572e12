"""Orders that come from the caller's iterables: a stream of items, or a batch sampler's lists of numbers.

Every rank goes through the whole iterable and keeps its own share, so that positions are the same on all.
"""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from mediaio._errors import ArgumentError, ArgumentTypeError
from mediaio._io.waiting import until_abandoned
from mediaio._loader.epoch_order import CLIP, NOT_FETCHED, SHUFFLE, STAND_INS, Candidate, Order, Permutation, Step
from mediaio._runtime.fork import PerProcess
from mediaio_ext.core.sequences import mix

ENDLESS = 1 << 62
"""The `sources` of a stream."""
_KEPT_STAND_INS = 32


class CallersIterable:
    """The caller's iterable. A loop that has been left may still be inside it when the next one starts."""

    def __init__(self, iterable: Iterable[Any]) -> None:
        self.iterable, self.is_one_shot = iterable, isinstance(iterable, Iterator)
        self._lock = PerProcess(threading.Lock)

    def __iter__(self) -> Iterator[Any]:
        given: Any = self.iterable
        # A loader's sequence has a length, and need not raise IndexError past it.
        items = iter(given) if isinstance(given, Iterable) else map(given.__getitem__, range(len(given)))
        while True:
            if self.is_one_shot:
                # An error that ended its wait would end a generator for later loops too.
                with self._lock.get(), until_abandoned(bool):
                    item = next(items, NOT_FETCHED)
            else:
                item = next(items, NOT_FETCHED)
            if item is NOT_FETCHED:
                return
            yield item

    def __reduce__(self) -> tuple[Any, ...]:
        return CallersIterable, (self.iterable,)


@dataclass(frozen=True)
class LazyOrder(Order):
    feed: CallersIterable = field(kw_only=True)

    is_lazy: ClassVar[bool] = True

    def in_epoch(self, epoch: int) -> Self:
        """torch's BatchSampler leaves `set_epoch` to the sampler that it wraps."""
        for each in (self.feed.iterable, getattr(self.feed.iterable, "sampler", None)):
            if hasattr(each, "set_epoch"):
                each.set_epoch(epoch)  # type: ignore[union-attr]
                break
        return super().in_epoch(epoch)

    def _rounds(self, entries: Iterable[Any], size: int) -> Iterator[tuple[int, list[Any]]]:
        """This process's rounds from `start` on, each of so many entries, with the position of its first."""
        rest = itertools.islice(entries, self.start, None)
        for number in itertools.count():
            if not (taken := [*itertools.islice(rest, size)]):
                return
            if number % self.processes == self.process:
                yield self.start + number * size, taken


@dataclass(frozen=True)
class SampledOrder(LazyOrder):
    """A batch sampler's. Positions count its batches, and ranks take those in turn."""

    def fixed(self) -> dict[str, Any]:
        return super().fixed() | {"version": 2, "order": "batch_sampler"}

    @property
    def steps(self) -> int:
        if not hasattr(self.feed.iterable, "__len__"):
            raise ArgumentTypeError("the loader has no length, as its batch_sampler has none")
        return -(-len(self.feed.iterable) // self.world_size)  # type: ignore[arg-type]

    def walk(self) -> Iterator[Step]:
        for first, batches in self._rounds(map(self._checked, self.feed), self.world_size):
            numbers, position = batches[self.rank % len(batches)], first + self.rank
            places = [self._in_batch(numbers, place, mix(position, place)) for place in range(len(numbers))]
            yield Step(places, len(places) * (self.rank >= len(batches)), first + len(batches))

    def _checked(self, batch: object) -> list[int]:
        numbers = np.asarray(batch.tolist() if hasattr(batch, "tolist") else batch)
        if numbers.ndim != 1 or not numbers.size or numbers.dtype.kind not in "iu":
            raise ArgumentError(
                f"batch_sampler must yield a list of the sources' numbers for each batch, not {batch!r}"
            )
        if (outside := (numbers < 0) | (numbers >= self.sources)).any():
            raise ArgumentError(f"batch_sampler gave {numbers[outside][0]}, and there are {self.sources} sources")
        return [*map(int, numbers.tolist())]

    def _in_batch(self, numbers: list[int], place: int, key: int) -> Iterator[Candidate]:
        """The batch's own sources stand in first, as they are of its bucket."""
        for source in dict.fromkeys(numbers[place:] + numbers[:place]):
            yield source, mix(CLIP, self.seed, self.epoch, key, source), NOT_FETCHED
        yield from (other for other in self._others(numbers[place], key) if other[0] not in numbers)


class _Link:
    """An item of a stream, after shuffling. It leads to the later ones, which are read when first asked for."""

    def __init__(self, index: int, item: object, earlier: tuple[tuple[int, object], ...]) -> None:
        self.index, self.item, self.earlier = index, item, earlier
        self.next: _Link | Exception | None = None


class _Links:
    """Reads a stream for the threads that walk it or look ahead in it."""

    def __init__(self, links: Iterator[_Link]) -> None:
        self._links, self._lock = links, threading.Lock()

    def after(self, link: _Link) -> Iterator[_Link]:
        while True:
            if link.next is None:
                with self._lock:
                    try:
                        link.next = link.next or next(self._links, None)
                    except Exception as error:
                        link.next = error
            if link.next is None:
                return
            if isinstance(link.next, Exception):
                raise link.next
            yield (link := link.next)


@dataclass(frozen=True)
class StreamOrder(LazyOrder):
    """A stream's, through a shuffle buffer of `buffer` items. A source's number is its place before shuffling."""

    buffer: int = field(kw_only=True)

    def fixed(self) -> dict[str, Any]:
        return {"version": 2, "order": "streaming", "shuffle_buffer": self.buffer, "seed": self.seed}

    @property
    def steps(self) -> int:
        raise ArgumentTypeError("a loader with streaming=True has no length")

    def walk(self) -> Iterator[Step]:
        links, size, ranks = _Links(self._linked()), self.batch_size * self.world_size, self.world_size
        for first, taken in self._rounds(links.after(_Link(-1, None, ())), size):
            if self.drop_last and len(taken) < size:
                return
            mine = range(self.rank, -(-len(taken) // ranks) * ranks, ranks)
            places = [self._near(links, taken[at % len(taken)], first + at) for at in mine]
            yield Step(places, mine[-1] >= len(taken), first + len(taken))

    def _through_buffer(self) -> Iterator[tuple[int, object]]:
        key, held = mix(SHUFFLE, self.seed, self.epoch), list[tuple[int, object]]()
        for entry in enumerate(self.feed):
            held.append(entry)
            if len(held) == self.buffer:
                chosen = mix(key, entry[0]) % self.buffer
                held[chosen], held[-1] = held[-1], held[chosen]
                yield held.pop()
        rest = Permutation(len(held), key)
        yield from (held[rest[number]] for number in range(len(held)))

    def _linked(self) -> Iterator[_Link]:
        """Each has a reservoir sample of all that came before it, so a bad stretch still finds stand-ins."""
        key = mix(STAND_INS, self.seed, self.epoch)
        earlier: tuple[tuple[int, object], ...] = ()
        for position, entry in enumerate(self._through_buffer()):
            yield _Link(*entry, earlier)
            at = position if position < _KEPT_STAND_INS else mix(key, position) % (position + 1)
            if at < _KEPT_STAND_INS:
                earlier = (*earlier[:at], entry, *earlier[at + 1 :])

    def _near(self, links: _Links, link: _Link, position: int) -> Iterator[Candidate]:
        """The item, and as its stand-ins some earlier ones and then those that follow."""
        key = mix(CLIP, self.seed, self.epoch, position)
        yield link.index, mix(key, link.index), link.item
        turns = Permutation(len(link.earlier), key)
        for index, item in (link.earlier[turns[turn]] for turn in range(len(link.earlier))):
            yield index, mix(key, index), item
        with contextlib.suppress(Exception):  # `walk` raises it, when it has come as far.
            for later in links.after(link):
                yield later.index, mix(key, later.index), later.item
