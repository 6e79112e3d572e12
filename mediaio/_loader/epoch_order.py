"""Which source goes where, and with what seed: pure functions of the seed, the epoch and the position.

They use integers alone, so no list is built and no library's version matters. Saved states depend on them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from mediaio._runtime.fork import lazy_property
from mediaio_ext.core.sequences import mix

_ROUNDS = 8
# A Feistel network over fewer bits than this favours some orders.
_FEWEST_HALF_BITS = 3
SHUFFLE, STAND_INS, CLIP = range(3)
NOT_FETCHED = object()

Candidate = tuple[int, int, object]
"""A source's number, the seed of its clip, and the item itself if it comes from a stream."""


@dataclass(slots=True)
class Step:
    """One batch of a rank."""

    places: list[Iterator[Candidate]]
    """For each place, its own item and then its stand-ins."""
    spare: int
    """How many of the last places are there only to even out the ranks."""
    position: int
    """Where the epoch stands when every rank has taken this step."""


class Permutation:
    """A shuffle of the numbers below `size`: a Feistel network, applied again until the result is in range."""

    def __init__(self, size: int, key: int) -> None:
        self._size = size
        self._half = max(((size - 1).bit_length() + 1) // 2, _FEWEST_HALF_BITS)
        self._keys = [mix(key, turn) for turn in range(_ROUNDS)]

    def __getitem__(self, number: int) -> int:
        half, mask = self._half, (1 << self._half) - 1
        while True:
            left, right = number >> half, number & mask
            for key in self._keys:
                left, right = right, (left + mix(key + right)) & mask
            number = left << half | right
            if number < self._size:
                return number


@dataclass(frozen=True)
class Order:
    """One rank's share of an epoch, from position `start` on.

    *Positions* count through the whole epoch, and ranks take them in turn. *Places* count through this share.
    Where a rank has several worker processes, they take its batches in turn.
    """

    sources: int
    batch_size: int
    shuffle: bool
    seed: int
    rank: int
    world_size: int
    drop_last: bool
    epoch: int = 0
    start: int = 0
    process: int = 0
    processes: int = 1

    is_lazy: ClassVar[bool] = False
    """Whether `walk` runs the caller's code, which may block, and may never end."""

    def in_epoch(self, epoch: int) -> Self:
        return replace(self, epoch=epoch)

    def fixed(self) -> dict[str, Any]:
        """What a state records beside the epoch and the position, which means the same only where these do."""
        return {"version": 1, "sources": self.sources, "shuffle": self.shuffle, "seed": self.seed}

    @lazy_property
    def places(self) -> int:
        """The same for every rank."""
        left = self.sources - self.start
        whole, rest = divmod(
            left // self.world_size if self.drop_last else -(-left // self.world_size), self.batch_size
        )
        takes_rest = not self.drop_last and whole % self.processes == self.process
        return len(range(self.process, whole, self.processes)) * self.batch_size + rest * takes_rest

    @property
    def steps(self) -> int:
        return -(-self.places // self.batch_size)

    def walk(self) -> Iterator[Step]:
        size, position, places = self.batch_size, self.start, range(self.places)
        for first in places[::size]:
            position += self.processes * size * self.world_size
            spare = first + size >= self.places and self._position(places[-1]) >= self.sources
            after = position if position < self.sources else self.sources
            yield Step([*map(self.candidates, places[first : first + size])], spare, after)

    def _position(self, place: int) -> int:
        step, number = place // self.batch_size, place % self.batch_size
        within_rank = (step * self.processes + self.process) * self.batch_size + number
        return self.start + within_rank * self.world_size + self.rank

    @lazy_property
    def _shuffled(self) -> Permutation:
        return Permutation(self.sources, mix(SHUFFLE, self.seed, self.epoch))

    def candidates(self, place: int) -> Iterator[Candidate]:
        """The place's own source and then, as its stand-ins, every other."""
        position = self._position(place)
        own = self._shuffled[position % self.sources] if self.shuffle else position % self.sources
        yield own, mix(CLIP, self.seed, self.epoch, position, own), NOT_FETCHED
        yield from self._others(own, position)

    def _others(self, own: int, position: int) -> Iterator[Candidate]:
        others = Permutation(self.sources, mix(STAND_INS, self.seed, self.epoch, position))
        for turn in range(self.sources):
            if (source := others[turn]) != own:
                yield source, mix(CLIP, self.seed, self.epoch, position, source), NOT_FETCHED
