"""Which source goes where, and with what seed: pure functions of the seed, the epoch and the position.

They use integers alone, so no list is built and no library's version matters. Saved states depend on them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from mediaio._runtime.fork import lazy_property
from mediaio_ext.core.sequences import mix

_ROUNDS = 8
# A Feistel network over fewer bits than this favours some orders.
_FEWEST_HALF_BITS = 3
_SHUFFLE, _STAND_INS, _CLIP = range(3)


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

    def places_of(self, step: int) -> range:
        return range(step * self.batch_size, min((step + 1) * self.batch_size, self.places))

    def position_after(self, steps: int) -> int:
        """Where the epoch stands when every rank has taken this many steps."""
        return min(self.start + steps * self.processes * self.batch_size * self.world_size, self.sources)

    def _position(self, place: int) -> int:
        step, number = divmod(place, self.batch_size)
        within_rank = (step * self.processes + self.process) * self.batch_size + number
        return self.start + within_rank * self.world_size + self.rank

    @lazy_property
    def _shuffled(self) -> Permutation:
        return Permutation(self.sources, mix(_SHUFFLE, self.seed, self.epoch))

    def is_spare(self, place: int) -> bool:
        """Whether the place is there only to even out the ranks."""
        return place == self.places - 1 and self._position(place) >= self.sources

    def candidates(self, place: int) -> Iterator[tuple[int, int]]:
        """The place's own source and then, as its stand-ins, every other. Each comes with the seed of its clip."""
        position = self._position(place)
        own = self._shuffled[position % self.sources] if self.shuffle else position % self.sources
        yield own, mix(_CLIP, self.seed, self.epoch, position, own)
        others = Permutation(self.sources, mix(_STAND_INS, self.seed, self.epoch, position))
        for turn in range(self.sources):
            if (source := others[turn]) != own:
                yield source, mix(_CLIP, self.seed, self.epoch, position, source)
