"""Gives the frames of a one-pass decode their numbers and times, and gathers them into blocks."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mediaio._arrays.device import Device, Fence
from mediaio._decode.frame_targets import LOST, Block, FrameTarget
from mediaio._decode.packets_in_flight import FedPacket
from mediaio._decode.pipe_feeder import Destination, PipeFeeder, PipeFrame
from mediaio._demux.last_frame import time_on_screen
from mediaio._demux.mp4_end import last_frame_length
from mediaio._demux.packet_reader import PacketReader
from mediaio._index.frame_clock import FrameClock, Rounding, Timing
from mediaio._index.frame_index import Index
from mediaio._index.timeline import LONG_WAIT, part_within
from mediaio._types import Addresses
from mediaio_ext.core.errors import StaleIndex
from mediaio_ext.demux import bitstream as bits


class BlockGatherer:
    """Has frames written into blocks of `size`, which may be changed at any time.

    A block is handed out when its frames' times are settled and, with `durations`, when its last frame's end is too.
    Frames that are known to appear before `start` are left out; with `trim`, not one that `Timeline.trim` may take
    for the span up to `stop`.
    """

    def __init__(self, target: FrameTarget, device: Device, size: int, name: str, *, durations: bool = True) -> None:
        self.size, self.start, self.stop, self.trim = size, -math.inf, math.inf, False
        self._target, self._device, self._name, self._needed = target, device, name, 1 + durations
        self._blocks: deque[tuple[Any, Addresses, list[PipeFrame]]] = deque()
        self._spare: tuple[Any, Addresses, Fence] | None = None

    def __len__(self) -> int:
        return sum(len(frames) for _, _, frames in self._blocks)

    def _is_early(self, frame: PipeFrame, slack: float, following: PipeFrame | None = None) -> bool:
        if not frame.settled or frame.time >= self.start:
            return False
        if frame.settled < 2 and following is None:  # Until the next frame comes, this one may last for any time.
            return not self.trim and frame.time < self.start - LONG_WAIT
        # A time that follows a gap is not settled at once, but can only become earlier.
        end = frame.end if frame.settled > 1 or following is None else following.time
        if end < self.start - LONG_WAIT:
            return True
        last = self.trim and following is None
        return part_within([frame.time], end, slack, self.start, self.stop, trim=self.trim, last=last)[0] > 0

    def place(self, frame: PipeFrame, slack: float) -> Destination | None:
        if frame.time < self.start and self._is_early(frame, slack):
            return None
        held = self._blocks[0][2] if len(self._blocks) == 1 else ()
        if len(held) == 1 and held[0].time < self.start and self._is_early(held[0], slack, frame):
            self._blocks[0][2].clear()  # Its end is known only now. The new frame takes its place.
        if not self._blocks or len(self._blocks[-1][2]) == len(self._blocks[-1][1]):
            self._blocks.append((*self._allocate(), []))
        _, addresses, frames = self._blocks[-1]
        frames.append(frame)
        return self._target, int(addresses[len(frames) - 1]), self._device.context

    def _allocate(self) -> tuple[Any, Addresses]:
        """On a GPU, the next is allocated a block early, so that decoding need not wait for the caller's kernels."""
        device, spare, self._spare = self._device, self._spare, None
        fence: Fence | None
        if spare is not None and len(spare[1]) == self.size:
            data, addresses, fence = spare
        else:
            (data, addresses), fence = self._target.allocate(device, self.size, self._name), device.fence()
        if fence is not None:
            fence.wait()
            following = self._target.allocate(device, self.size, self._name)
            self._spare = (*following, device.fence() or fence)
        return data, addresses

    def blocks(self, *, partial: bool = False, guesses: bool = False) -> Iterator[Block]:
        """Those that are ready; or also one that is not full; or also those whose times are not settled."""
        while self._blocks:
            data, addresses, frames = self._blocks[0]
            timed = guesses or frames[-1].settled >= self._needed
            if frames[-1].state is None or not timed or not (partial or len(frames) == len(addresses)):
                return
            self._blocks.popleft()
            pts, ends = np.array([(frame.time, frame.end) for frame in frames]).T.copy()
            numbers, states = [frame.number for frame in frames], [frame.state for frame in frames]
            yield Block(data[: len(frames)], np.array(numbers), pts, ends - pts, np.array(states, np.uint8))


class PipeFrames:
    """Numbers and times a `PipeFeeder`'s frames.

    After each push to `feeder`, call `write` for as long as a frame is `ready`.

    Times come from the clock or, for packets that begin at number `first` of an `index`, from that.
    """

    def __init__(
        self, feeder: PipeFeeder, reader: PacketReader, stream: int, index: Index | None, first: int, slack: float
    ) -> None:
        self.feeder, self._reader, self._stream = feeder, reader, stream
        timing = Timing.of(reader, stream)
        self.slack = slack
        """As a `Timeline`'s. Without an index, it is what the frames so far have shown."""
        self._rounding = Rounding(timing)
        self.now = 0.0
        """The time of the frame that is being written, as well as it is known."""
        self.count = 0
        """The number of the next frame."""
        self._timing, self._index, self._first = timing, index, first
        self._clock: FrameClock | None = None
        self._due: deque[tuple[FedPacket, bool]] = deque()  # each with whether its frame is lost
        self._unsettled: deque[PipeFrame] = deque()  # the first may only lack its end
        self._first_rows = self._last_rows = np.empty(0, bits.ROW)
        self._latest, self._lengths_are_own, self._highest_stamp = -1, True, math.nan
        self._all_shown = "skip_frame" not in feeder.options.codec_options

    def ready(self) -> bool:
        feeder = self.feeder
        if not self._due:
            arrived = feeder.advance()
            self._due += [(fed, True) for fed in feeder.lost] + ([] if arrived is None else [(arrived, False)])
            feeder.lost = []
            while self._due and feeder.newly_fed:
                fed = feeder.newly_fed.popleft()
                # A decoder that finds its feet at a later entry point gives nothing of what decodes from an earlier.
                if self._index is None and fed.shown and fed.packet.has_frame and fed.source >= self._due[0][0].source:
                    self._expect(fed)
        if not self._due and feeder.finished and self._clock is not None and self._unsettled:
            self._settle(self._clock, self._clock.finish(self._last_length(self._clock)))
            self._unsettled.clear()
        return bool(self._due)

    def _last_length(self, clock: FrameClock) -> float:
        if self.feeder.truncated:
            return 0
        stays = time_on_screen(self._reader, self._stream, self.feeder.last_rows[0], lambda: self._highest_stamp)
        if stays > self._last_rows["duration"][0]:
            return stays
        if self._lengths_are_own:
            return 0
        dts = int(self._first_rows["dts"][0]), int(self._last_rows["dts"][0])
        return last_frame_length(self._reader, self._stream, self.count, clock.span, dts)

    def write(self, gatherers: Sequence[BlockGatherer]) -> PipeFrame | None:
        """The frame that is ready. None if the index says that it is not to be shown."""
        fed, lost = self._due.popleft()
        frame = self._clocked(fed) if self._index is None else self._looked_up(fed, self._index)
        if frame is not None:
            self.now, self.count = frame.time, frame.number + 1
            destinations = [place for gatherer in gatherers if (place := gatherer.place(frame, self.slack)) is not None]
            if lost:
                frame.state = LOST
            else:
                self.feeder.write(destinations, frame)
        return frame

    def _expect(self, fed: FedPacket) -> FrameClock:
        rows = self._last_rows = fed.packet.rows
        if self._clock is None:
            self._first_rows = rows
            self._timing = self._timing.for_packets(rows)
            self._clock = FrameClock(self._timing)
        ticks, guessed = self._timing.stamp(rows[0]), self._timing.sparse and self._timing.guesses(rows).item()
        self._highest_stamp = self._highest_stamp if math.isnan(ticks) else max(ticks, self._highest_stamp)
        self._clock.expect(fed.number, ticks, guessed=guessed, entry=fed.number == fed.entry)
        return self._clock

    def _clocked(self, fed: FedPacket) -> PipeFrame:
        clock = self._clock if self._clock is not None and fed.packet.has_frame else self._expect(fed)
        length = float(fed.packet.rows["duration"][0]) * fed.packet.fields
        self._lengths_are_own &= length > 0 and fed.number >= self._latest
        self._latest = fed.number
        times = clock.add(fed.number, length, trade=self._all_shown)
        guess, seconds = clock.guess, (length if length > 0 else self._timing.step) * self._timing.tick
        self._unsettled.append(frame := PipeFrame(self.count, guess, guess + seconds))
        self._settle(clock, times)
        return frame

    def _settle(self, clock: FrameClock, times: list[float]) -> None:
        """Each time is one frame's, and the end of the frame before."""
        unsettled = self._unsettled
        for time in map(clock.seconds, times):
            if unsettled[0].settled:
                before = unsettled.popleft()
                before.end, before.settled = time, 2
                if unsettled:
                    self._rounding.add(time - before.time)
                    self.slack = self._rounding.slack
            if unsettled:
                frame = unsettled[0]
                frame.time, frame.end, frame.settled = time, time + frame.end - frame.time, 1

    def _looked_up(self, fed: FedPacket, index: Index) -> PipeFrame | None:
        frame_of, packet = index.layout.frame_of, self._first + self.feeder.passed_over + fed.number
        number = int(frame_of[packet]) if packet < len(frame_of) else -1
        number = self.count if index.layout.shared_packets and 0 <= number < self.count else number
        if not self.count <= number < len(index):
            return None
        if number > self.count > 0 and index.method == "tables" and self._all_shown and not self.feeder.sees_damage:
            raise StaleIndex  # The pictures come in another order than the tables say.
        end = index.timestamps[number + 1] if number + 1 < len(index) else index.end
        return PipeFrame(number, float(index.timestamps[number]), float(end), 2)
