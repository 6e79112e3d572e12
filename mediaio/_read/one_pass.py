"""Frames from a source that can't seek, in order and once."""

from __future__ import annotations

import threading
from collections.abc import Generator

from mediaio._arrays.device import Array
from mediaio._convert import Conversion
from mediaio._decode.frame_targets import LOST, Block
from mediaio._decode.open_video import OpenVideo
from mediaio._decode.pipe_frames import BlockGatherer
from mediaio._errors import DecodeError, NotSeekableError
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.source import SEEK_REMEDY
from mediaio._read.conversions import Conversions
from mediaio._read.random_access import lost_frame
from mediaio._read.video_settings import VideoSettings
from mediaio._runtime.fork import PerProcess


class OnePass:
    def __init__(self, video: OpenVideo, settings: VideoSettings) -> None:
        self.video, self._name, self._repeat = video, video.name, settings.on_error == "repeat"
        self._unread = PerProcess(threading.Lock)
        self._frames = frames = video.one_pass()
        self._previous: Array = None
        self._await_frame()
        frames.feeder.check_not_empty()
        self.conversions = Conversions(video, settings, lambda _: frames.now)

    def _await_frame(self) -> bool:
        frames = self._frames
        while not frames.ready():
            if frames.feeder.finished:
                return False
            if (batch := self.video.reader.read()) is None or batch.stream(0) == self.video.stream:
                frames.feeder.push(batch)
        return True

    def blocks(self, size: int, conversion: Conversion) -> Generator[Block, None, None]:
        if not self._unread.get().acquire(blocking=False):
            raise NotSeekableError(f"{self._name} can't seek, so it can be read only once. {SEEK_REMEDY}")
        frames, more = self._frames, True
        gatherer = BlockGatherer(conversion, self.video.device, size, self._name)
        try:
            while more:
                if self._unread.inherited:
                    raise NotSeekableError(f"{self._name} can't seek, so a forked process can't read on; open it there")
                with translated(self._name, DecodeError):
                    if more := self._await_frame():
                        frames.write([gatherer])
                yield from (self._mended(block, conversion) for block in gatherer.blocks(partial=not more))
        finally:
            frames.feeder.close()
        if frames.feeder.truncated or self.video.reader.was_cut:
            self.video.warn_of_truncation(frames.count)

    def _mended(self, block: Block, conversion: Conversion) -> Block:
        device = self.video.device
        for at in (block.states == LOST).nonzero()[0].tolist():
            stand_in = block.data[at - 1] if at else self._previous
            if not self._repeat or stand_in is None:
                raise lost_frame(self._name, int(block.numbers[at]))
            device.copy([(block.data[at], stand_in)])
        if self._repeat:  # The caller may draw on a frame that a lost one is yet to repeat.
            if self._previous is None:
                self._previous = device.empty(conversion.shape, conversion.dtype, self._name)
                if (fence := device.fence()) is not None:
                    fence.wait()
            device.copy([(self._previous, block.data[-1])])
        return block
