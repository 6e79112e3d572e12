"""Decodes a video stream once, for all the pieces that encode some of it."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Generator, Sequence

import numpy as np

from mediaio._audio.audio_run import TRUNCATED
from mediaio._decode.frame_targets import Block, FrameTarget, SeveralTargets, damage_at, shared_frames
from mediaio._decode.pipe_frames import BlockGatherer
from mediaio._edit.frame_editor import SHORT_CHUNK
from mediaio._edit.pieces import Input
from mediaio._edit.route import StreamFeed
from mediaio._edit.transcode_request import TranscodeRequest
from mediaio._edit.video_route import EncodedVideo, wanted_frames
from mediaio._errors import DecodeError
from mediaio._index.timeline import LONG_WAIT
from mediaio._runtime import machine
from mediaio._runtime.memory_budget import host_limit
from mediaio._sets import distinct
from mediaio_ext.demux.packets import Packets

# Each further decoder needs room for a GOP's frames. The memory budget has the last word.
_READ_AHEAD_BYTES_PER_CORE = 128 << 20


def read_ahead_bytes(request: TranscodeRequest) -> float:
    """For all of an edit's decoding. Stretches divide it beforehand, as the budget would favour the first to start."""
    return min(_READ_AHEAD_BYTES_PER_CORE * max(machine.cores(), 2), host_limit()) if request.gpu is None else math.inf


class VideoFeed(StreamFeed[EncodedVideo]):
    """If it is `independent`, frames come through the plan. Otherwise they come from one pass.

    `requests` are those of all the pieces that it will serve. Pieces that differ only in their spans share their
    pictures; the first of each other kind must be among the routes before anything is decoded.
    """

    def __init__(
        self,
        first: EncodedVideo,
        reach: Callable[[float], None],
        input: Input,
        requests: Sequence[TranscodeRequest],
        *,
        independent: bool,
    ) -> None:
        super().__init__(first, reach, independent=independent)
        self._input, self._requests, self._problems = input, requests, first.cut.problems
        self._video = input.video(first.header.index, first.request)
        self._pipe = None if independent else self._video.one_pass(eager=True)
        self._kinds: list[TranscodeRequest] = []
        self._firsts: list[EncodedVideo] = []  # of each kind
        self._gatherers: list[BlockGatherer] = []
        self._blocks = self._planned()
        self._damaged = False

    def _targets(self) -> tuple[list[FrameTarget], int]:
        """Once the first picture's format is known: what pictures are to become, and how many at a time."""
        firsts = []
        for route in self.routes:
            if (kind := _without_span(route.request)) not in self._kinds:
                self._kinds.append(kind)
                self._firsts.append(route)
                firsts.append(route.begin(self._video))
        return [target for target, _ in firsts], min(size for _, size in firsts)

    def _planned(self) -> Generator[list[Block], None, None]:
        self._video = video = self._video.over(self._input.track(self.header.index))
        index, taken = video.index(), -math.inf
        targets, size = self._targets()
        count, target = len(targets), SeveralTargets(targets) if targets[1:] else targets[0]
        while True:
            line = video.timeline
            spans = [(request, request.start, request.stop) for request in self._requests]
            spans = spans if spans[1:] else [(route.request, route.cut.start, route.cut.stop) for route in self.routes]
            offset = self.routes[0].cut.offset
            numbers = distinct(np.concatenate([wanted_frames(line, *span, offset) for span in spans]))
            numbers, memory = numbers[line.timestamps[numbers] > taken], read_ahead_bytes(self._requests[0])
            try:
                for block in video.blocks(numbers.repeat(count), size * count, target, memory):
                    taken = block.pts[-1]
                    yield SeveralTargets.blocks_in(block) if count > 1 else [block]
                break
            except DecodeError:
                if video.index() is index:
                    raise
                index = video.index()  # The tables were wrong, and a scan has numbered the frames anew.
        if video.index().truncated and line.between(None, self._input.until).stop == len(line):
            self._problems.add(TRUNCATED)

    def step(self) -> None:
        if (blocks := next(self._blocks, None)) is None:
            self._end()
        else:
            self._hand_out(blocks)

    def feed(self, batch: Packets | None) -> None:
        frames, requests = self._pipe, self._requests
        assert frames is not None
        frames.feeder.push(batch)
        while not self.done and frames.ready():
            if not self._gatherers:
                targets, size = self._targets()
                size = 1 if not self.routes[0].gets_arrays else size if requests[0].editing else SHORT_CHUNK
                for target in targets:
                    self._gatherers.append(one := BlockGatherer(target, self._video.device, size, self._input.name))
                    one.start, one.trim = min(request.start for request in requests), True
                    one.stop = self._stop = max(request.stop for request in requests)
            # A chunk that reaches the stop need not be filled.
            last = frames.write(self._gatherers)
            self._collect(partial=last is not None and last.time >= self._stop)
        if batch is None:
            self._collect(partial=True)
            if frames.feeder.has_packets:
                frames.feeder.check_not_empty()
            if frames.feeder.truncated:
                self._problems.add(TRUNCATED)
            self._end()

    def _collect(self, *, partial: bool) -> None:
        for blocks in zip(*(one.blocks(partial=partial) for one in self._gatherers), strict=True):
            self._hand_out(blocks)

    def _hand_out(self, blocks: Sequence[Block]) -> None:
        self.position = float(blocks[0].pts[-1] + blocks[0].durations[-1])
        # A trim may begin with the picture that is on screen.
        for route in (routes := self._takers(LONG_WAIT)):
            if route.kind is None:
                route.kind = self._kinds.index(_without_span(route.request))
                route.begin(self._video, self._firsts[route.kind])
            block = blocks[route.kind]
            if (part := route.part_of(self._video, block)) is not None:
                if not self._damaged and part.states.any():
                    self._damaged = True
                    self._problems.add(damage_at(part))
                if len(routes) > len(blocks):  # Encoders stamp their frames, and `fn` may draw on its.
                    data = part.data
                    data = data.copy() if route.request.editing and route.gets_arrays else data
                    part = part._replace(data=data if route.gets_arrays else shared_frames(data))
                route.take(part)

    def close(self) -> None:
        self._video.close()
        self._blocks.close()
        self._gatherers = []
        super().close()


def _without_span(request: TranscodeRequest) -> TranscodeRequest:
    return dataclasses.replace(request, start=0.0, stop=math.inf)
