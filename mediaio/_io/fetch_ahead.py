"""Fetches the byte ranges that a plan will read, side by side and ahead of its decoders."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from typing import Protocol

from mediaio._io.source import Expectation
from mediaio._io.waiting import BackgroundCall, Waiter
from mediaio._runtime.fork import PerProcess
from mediaio._runtime.memory_budget import HOST_BUDGET

BLOCK_SIZE = 1 << 16

# These are in blocks. Across a gap this short, going on costs less than another request.
_NEAR = 2
# A connection has only so much speed, so a long range is cut into pieces, which should number about _SHARES.
_SMALLEST_PIECE, _LARGEST_PIECE, _SHARES = 8, 16, 16
_FIRST_REACH, _FURTHEST_REACH = 16, 512
_MOST_REQUESTS, _MOST_REQUESTS_OF_ALL = 32, 128

_ACCOUNT = object()  # All sources share one, so that they leave the decoders' read-ahead its share.
_in_flight: PerProcess[set[_RangeFetch]] = PerProcess(set)
_costs: PerProcess[dict[_RangeFetch, int]] = PerProcess(dict)


class BlockStore(Protocol):
    """What fetching ahead needs of a `BlockCache`."""

    block_count: int
    affordable: int

    def __contains__(self, block: int) -> bool: ...

    def fetch_blocks(self, first: int, count: int) -> bytes: ...

    def store(self, first: int, data: bytes) -> None: ...


class _RangeFetch:
    """One request. Its bytes count against the memory budget until a reader moves them into the cache."""

    def __init__(self, owner: FetchAhead, blocks: range) -> None:
        self.owner, self.blocks = owner, blocks
        self.done = threading.Event()
        self.data = b""
        self.error: BaseException | None = None


class Fetches:
    """All that is being fetched ahead for one source, in one process."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.plans: set[FetchAhead] = set()
        self.coming: dict[int, _RangeFetch] = {}  # by block

    def deliver(self, block: int) -> None:
        """Bring a block into the cache, if it is expected."""
        with self.lock:
            piece = self.coming.get(block)
            if piece is not None and piece.error is not None:
                return piece.owner.drop(piece)  # Whatever went wrong before the bytes were needed may have passed.
            for plan in [*self.plans]:
                piece = piece or plan.start_at(block, needed=True)
        if piece is not None:
            piece.owner.collect(piece)

    def close(self) -> None:
        for plan in [*self.plans]:
            plan.close()


class FetchAhead(Expectation):
    """One plan's ranges. Closing it takes no lock but the budget's, so the garbage collector may do that anywhere."""

    def __init__(
        self, cache: BlockStore, fetches: Fetches, waiter: Waiter, ranges: Iterable[tuple[int, int]], gradual: bool
    ) -> None:
        self._cache, self._fetches, self._waiter = cache, fetches, waiter
        self._wanted, end = bytearray(cache.block_count), -_NEAR - 1  # 1 for each block that is yet to be asked for
        for start, stop in sorted(ranges):
            first, last = start // BLOCK_SIZE, min(-(-stop // BLOCK_SIZE), cache.block_count)
            if 0 <= start < stop and max(first, end) < last:
                first = end if first <= end + _NEAR else first
                self._wanted[first:last], end = b"\1" * (last - first), last
        self._total, self._next = self._wanted.count(1), 0
        self._reach = _FIRST_REACH if gradual else _FURTHEST_REACH
        self._pieces: set[_RangeFetch] = set()
        self._closed = False
        fetches.plans.add(self)
        self._go_on()

    def _go_on(self) -> None:
        """Start as many requests as the limits allow."""
        with self._fetches.lock:
            while not (self._closed or self._waiter.closed) and (block := self._wanted.find(1, self._next)) >= 0:
                self._next, pieces, in_flight = block, [*self._pieces], _in_flight.get()
                if self._is_provided(block):
                    self._wanted[block] = 0
                elif (
                    sum(len(piece.blocks) for piece in pieces) >= self._reach
                    or len(in_flight.intersection(pieces)) >= _MOST_REQUESTS
                    or len(in_flight) >= _MOST_REQUESTS_OF_ALL
                    or not self.start_at(block, needed=False)
                ):
                    break

    def _is_provided(self, block: int) -> bool:
        return block in self._cache or block in self._fetches.coming

    def start_at(self, first: int, *, needed: bool) -> _RangeFetch | None:
        """Ask for a wanted block and those after it, with the lock. What is `needed` now is not read-ahead."""
        share = -(-min(self._total, self._reach) // _SHARES)
        most = min(max(share, _SMALLEST_PIECE), _LARGEST_PIECE, self._cache.affordable, len(self._wanted) - first)
        count = next((i for i in range(most) if not self._wanted[first + i] or self._is_provided(first + i)), most)
        if not count or not (needed or HOST_BUDGET.draw(_ACCOUNT, count * BLOCK_SIZE)):
            return None
        piece = _RangeFetch(self, range(first, first + count))
        _costs.get()[piece] = 0 if needed else count * BLOCK_SIZE
        _in_flight.get().add(piece)
        self._wanted[first : first + count] = bytes(count)
        self._fetches.coming.update(dict.fromkeys(piece.blocks, piece))
        self._pieces.add(piece)
        try:
            BackgroundCall(lambda: self._fetch(piece))
        except BaseException:
            self.drop(piece)
            raise
        if self._closed:
            self.drop(piece)
        return piece

    def _fetch(self, piece: _RangeFetch) -> None:
        try:
            piece.data = self._cache.fetch_blocks(piece.blocks.start, len(piece.blocks))
        except BaseException as error:
            piece.error = error
        _in_flight.get().discard(piece)
        piece.done.set()
        if piece.error is None:
            self._go_on()

    def collect(self, piece: _RangeFetch) -> None:
        """Wait for a piece, and move it into the cache."""
        self._waiter.until(piece.done.wait)
        if piece.error is not None:
            self.drop(piece)
            raise piece.error
        self._cache.store(piece.blocks.start, piece.data)
        self.drop(piece)
        self._reach = min(self._reach + len(piece.blocks), _FURTHEST_REACH)
        self._go_on()

    def drop(self, piece: _RangeFetch) -> None:
        """A request that is still in flight is left to finish alone."""
        self._pieces.discard(piece)
        _in_flight.get().discard(piece)
        if (cost := _costs.get().pop(piece, None)) is not None:  # Only one of several threads gets it.
            for block in piece.blocks:
                self._fetches.coming.pop(block, None)
            HOST_BUDGET.repay(_ACCOUNT, cost)

    def close(self) -> None:
        self._closed = True
        self._fetches.plans.discard(self)
        for piece in [*self._pieces]:
            self.drop(piece)
