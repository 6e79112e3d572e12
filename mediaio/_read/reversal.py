"""Frames from the last to the first. Each stretch is decoded forwards through the plan, kept, and handed out backwards.

Stretches begin at entry points, so that nothing is decoded twice. A GOP that does not fit the read-ahead budget is
decoded again for each stretch of it. Where that would take over two passes, its frames wait in a temporary file.
"""

from __future__ import annotations

import os
import shutil
import tempfile
from collections import deque
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from typing import IO

import numpy as np

from mediaio._arrays.device import Array
from mediaio._convert import Conversion
from mediaio._decode.frame_targets import Block
from mediaio._read.random_access import RandomAccess
from mediaio._runtime import machine

# A stretch is at most so many times as long as the loop has come, so that leaving early wastes little.
_RAMP = 16
# A GOP of three stretches costs (1 + 2 + 3) / 3 passes.
_MOST_STRETCHES = 3
_MOST_SPILLED = 4 << 30


class Reversal:
    def __init__(self, access: RandomAccess, conversion: Conversion) -> None:
        self._access, self._conversion, self._device = access, conversion, access.video.device
        self._can_spill = self._device.context is None

    def frames(self) -> Generator[Array, None, None]:
        stop, budget = len(self._access), self._device.budget
        while stop:
            with ExitStack() as stack:
                stack.callback(budget.leave, account := object())
                # The other half of its share is for the decoders, and for what they read ahead.
                room = budget.join(account) // 2 // self._conversion.frame_bytes
                start, spilled = self._stretch(stop, max(room, 1), stack)
                held = min(room, stop - start)
                while held > 1 and not budget.take(account, held * self._conversion.frame_bytes):
                    held //= 2
                start = start if spilled else max(start, stop - max(held, 1))
                stop = yield from self._backwards(start, stop, max(held, 1), spilled)

    def _stretch(self, stop: int, room: int, stack: ExitStack) -> tuple[int, IO[bytes] | None]:
        """Where the stretch before `stop` begins, and a file for those of its frames that have no room in memory."""
        entries = self._access.track.index.layout.entry_frames
        last = int(entries[max(int(entries.searchsorted(stop)) - 1, 0)])
        if stop - last <= room:
            reach = min(room, _RAMP * (len(self._access) - stop))
            return int(entries[entries.searchsorted(min(stop - reach, last))]), None
        if stop - last > _MOST_STRETCHES * room and self._can_spill:
            most = machine.megabytes_from_environment("MEDIAIO_SPILL_MB")
            with suppress(OSError):  # Without a place for it, this only takes longer.
                if most is None:
                    most = min(_MOST_SPILLED, shutil.disk_usage(tempfile.gettempdir()).free // 4)
                if count := most // self._conversion.frame_bytes:
                    return max(last, stop - room - count), stack.enter_context(tempfile.TemporaryFile(buffering=0))
        return stop - room, None

    def _backwards(self, start: int, stop: int, room: int, file: IO[bytes] | None) -> Generator[Array, None, int]:
        """Returns the first frame of those that it gave."""
        access, conversion, size = self._access, self._conversion, self._conversion.frame_bytes
        held: deque[Block] = deque()
        spilled: list[int] = []  # the states of the frames in the file, which come before those held
        with closing(access.video.blocks(np.arange(start, stop), 1, conversion, room * size)) as blocks:
            for block in blocks:
                held.append(block)
                if len(held) > room:
                    if self._spill(file, held[0], len(spilled) * size):
                        spilled.append(int(held[0].states[0]))
                    else:
                        spilled.clear()
                    held.popleft()
        first = stop - len(held) - len(spilled)
        # A lost frame is an error only when the loop comes to it.
        while held:
            yield access.mended(held.pop(), conversion).data[0]
        while spilled and file is not None:
            state, data = spilled.pop(), self._device.empty((1, *conversion.shape), conversion.dtype, access.track.name)
            if os.preadv(file.fileno(), [data.data], len(spilled) * size) != size:
                return first + len(spilled) + 1
            numbers = np.array([first + len(spilled)])
            yield access.mended(access.video.block(data, numbers, np.array([state], np.uint8)), conversion).data[0]
        return first

    def _spill(self, file: IO[bytes] | None, block: Block, offset: int) -> bool:
        """If the disk is full, the frames are decoded again instead."""
        data, written = block.data, 0
        with suppress(OSError):
            written = os.pwrite(file.fileno(), data.data, offset) if file is not None and self._can_spill else 0
        self._can_spill = written == int(data.nbytes)
        return self._can_spill
