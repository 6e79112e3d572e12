"""A batch's clips of one video: chosen, decoded by one plan so that no GOP is decoded twice, and mended."""

from __future__ import annotations

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mediaio import samplers
from mediaio._arguments import generator
from mediaio._arrays.device import Array, Device
from mediaio._convert import Conversion
from mediaio._decode import decoder_factory
from mediaio._decode.backends.backend import Backend
from mediaio._decode.decode_job import DecodeJob
from mediaio._decode.decode_options import DecodeOptions
from mediaio._decode.frame_targets import States
from mediaio._demux.mp4_packets import needs_demuxer
from mediaio._errors import ArgumentError, HardwareError, OutOfRangeError, SourceError
from mediaio._index.index_cache import VARIABLE
from mediaio._index.timeline import Timeline
from mediaio._io.source import Source
from mediaio._loader import joint_lookup
from mediaio._loader.batch import Readers, SeparateClips, StackedClips, part_of
from mediaio._loader.clip_routing import ClipRouter, Pace, Work
from mediaio._loader.opened_video import OpenedVideo
from mediaio._loader.place import WantedClip
from mediaio._loader.video_reading import VideoReading
from mediaio._loader.visit import Mistake, Visit, call_fn, callers_code
from mediaio._read.frame_requests import frame_numbers
from mediaio._read.random_access import FrameRequest, RandomAccess
from mediaio._read.read_clip import spooled
from mediaio._read.timed_access import TimedAccess
from mediaio._runtime import tracing
from mediaio._types import Ints
from mediaio_ext.core.errors import StaleIndex
from mediaio_ext.decode.decoder_cache import Owner

# `Keyframes` may scan, and a sampler of the caller's may do anything.
_FIXED_SAMPLERS = {samplers.All, samplers.At, samplers.Indices, samplers.Uniform, samplers.Fps, samplers.RegularClips}
_QUICK_SAMPLERS = {*_FIXED_SAMPLERS, samplers.RandomClips, type(None)}
_OWN_SAMPLERS = {*_QUICK_SAMPLERS, samplers.Keyframes}
# Making a generator takes as long as the rest of a small clip's planning.
_NEVER_DRAWN = generator(0)


class _Choice:
    """A clip's frames. It has one request for each draw of the transforms, and each request is part of a job."""

    out: Array
    """Its own array, or its batch's."""
    whole = True
    """Whether its jobs have left nothing to mend or to copy."""

    def __init__(
        self,
        clip: WantedClip,
        sampler: samplers.Sampler,
        access: RandomAccess,
        numbers: Ints,
        requests: list[FrameRequest],
    ) -> None:
        self.clip, self.sampler, self.access, self.numbers, self.requests = clip, sampler, access, numbers, requests
        conversion = requests[0].conversion
        self.shape, self.dtype = conversion.array_shape(numbers.shape), conversion.dtype
        self.size = numbers.size * conversion.frame_bytes
        self.jobs: dict[FrameRequest, tuple[DecodeJob, Ints | None]] = {}
        """With all the job's frames, if those are other requests' too."""


_Member = tuple[_Choice, FrameRequest, int]  # with the address of the request's memory


class VideoVisit(Visit):
    medium: VideoMedium
    _opened: OpenedVideo

    def is_quick(self) -> bool:
        reading = self.medium.reading
        for clip in self.clips:
            if (clip.sampler or reading.sampler).__class__ not in _QUICK_SAMPLERS:
                return False
        # A filter takes long to set up, and without a scan choosing frames reads packets.
        return reading.video.filter is None and (reading.video.scan or not self._may_be_unscanned())

    def _may_be_unscanned(self) -> bool:
        opened = self.pooled.opened
        return not (self.tables and self.tables.trusted) if opened is None else isinstance(opened.access, TimedAccess)

    def open(self, source: Source) -> OpenedVideo:
        medium = self.medium
        settings = medium.reading.video if self.key is None else medium.untransformed
        return OpenedVideo(source if source.seekable else spooled(source), self.tables, settings, medium.owner)

    def choose(self) -> None:
        self._opened, self._choices = self.pooled.opened, list[_Choice]()
        access = self._opened.access
        timeline = access.video.timeline if isinstance(access, RandomAccess) else None
        self._spans: dict[WantedClip, range] = {}
        self._found: dict[WantedClip, Ints] = {}
        if self.key is not None and timeline is not None:
            self._spans = joint_lookup.spans_of(timeline, self.clips)
            self._found = joint_lookup.frames_at(timeline, self.clips, self.medium.reading.sampler)
        for clip in self.clips:
            try:
                if (clip.sampler or self.medium.reading.sampler).__class__ in _OWN_SAMPLERS:
                    choice = self._choose(clip, timeline)
                else:
                    with callers_code():
                        choice = self._choose(clip, timeline)
                self._choices += (choice,)
                self.size = choice.size * clip.siblings
            except Exception as error:
                clip.error = error

    def _choose(self, clip: WantedClip, timeline: Timeline | None) -> _Choice:
        """Pick the frames, and draw the transforms."""
        opened, reading = self._opened, self.medium.reading
        if (sampler := reading.sampler if clip.sampler is None else clip.sampler) is None:
            raise Mistake(no_sampler(clip.index))
        conversions = opened.access.conversions
        if self.key is not None:
            conversions = opened.conversions(reading.video.transforms if clip.transforms is None else clip.transforms)
        rng = generator(clip.seed) if conversions.is_random or type(sampler) not in _FIXED_SAMPLERS else _NEVER_DRAWN
        start, stop, name = clip.start, clip.stop, opened.video.name
        access: Any = opened.access
        if timeline is None:
            access, numbers = access.choose(sampler, start, stop, rng)
            timeline = access.video.timeline
            if not (np.size(numbers) or timeline.between(start, stop)):
                raise _no_frame(name, timeline, start, stop)
            conversions = access.conversions.with_chain(
                reading.video.transforms if clip.transforms is None else clip.transforms
            )
            return _Choice(clip, sampler, access, numbers, access.requests(numbers, rng, conversions))
        if clip not in self._spans:
            numbers = self._found[clip] if clip in self._found else sampler.indices(timeline, rng)
        else:
            numbers = sampler._in_span(timeline, start, stop, rng, self._spans[clip])
            if not (self._spans[clip] or np.size(numbers)):
                raise _no_frame(name, timeline, start, stop)
        if sampler.__class__ not in _QUICK_SAMPLERS:
            numbers = frame_numbers(numbers, timeline.timestamps.size, name)
        return _Choice(clip, sampler, access, numbers, access.requests(numbers, rng, conversions))

    def make_jobs(self, among: int) -> None:
        medium, reading = self.medium, self.medium.reading
        in_place = reading.stacks and reading.fn is None
        # A filter has a sink of its own for each conversion, which is too costly to change from frame to frame.
        plans: dict[Conversion | RandomAccess, list[_Member]] = defaultdict(list)
        for choice in self._choices:
            clip = choice.clip
            if in_place:
                choice.out, address, fence = self.gathering.slot(clip, choice.shape, choice.dtype, self.pooled.name)
                if fence is not None and fence not in self.fences:
                    self.fences += (fence,)
            else:
                choice.out = medium.device.empty(choice.shape, choice.dtype, self.pooled.name)
                address = medium.device.address(choice.out)
            for request in choice.requests if choice.size else ():
                key = request.conversion if reading.video.filter else choice.access
                plans[key] += ((choice, request, address),)
                address += (
                    request.conversion.frame_bytes
                    * (request.frames if request.positions is None else request.positions).size
                )
        if not in_place and (fence := medium.readers.fence()) is not None:
            self.fences = (fence,)
        self.jobs, self._made = [], list[tuple[DecodeJob, Work | None, list[_Member]]]()
        for key in plans:
            self._plan(plans[key], among * self.clips[0].siblings)

    def _plan(self, members: list[_Member], among: int) -> None:
        video, router = members[0][0].access.video.frames, self.medium.router
        if not members[1:]:
            choice, request, address = members[0]
            job, work = router.job(video, request.frames, [request.conversion], None, 1, among)
            job.supply([(choice.out, request.offsets + address)], None)
            choice.jobs[request] = job, None
        else:
            choices, requests, addresses = zip(*members, strict=True)
            targets: dict[Conversion, int] = {}
            own = [targets.setdefault(request.conversion, len(targets)) for request in requests]
            sizes = [request.frames.size for request in requests]
            frames = np.concatenate([request.frames for request in requests])
            order = frames.argsort(kind="stable")
            frames, chosen = frames[order], np.repeat(own, sizes)[order]
            places = np.concatenate([request.offsets for request in requests]) + np.repeat(addresses, sizes)
            job, work = router.job(video, frames, [*targets], chosen, len(members), among)
            job.supply([([choice.out for choice in choices], places[order])], None)
            for choice, request, _ in members:
                choice.jobs[request] = job, frames
        self.jobs = [*self.jobs, job]
        self._made += ((job, work, members),)

    def conclude(self) -> Sequence[Callable[[], None]]:
        medium, reading, whole = self.medium, self.medium.reading, True
        for job, work, members in self._made:
            job.cancel(wait=False)
            if work is not None and not job.errors:
                medium.router.measure(job, work)
            troubled, on_engines = (
                job.errors or job.met_damage,
                job.side == 1 and not self._opened.video.factory.obstacle,
            )
            for choice, request, _ in members:
                if troubled or request.positions is not None:
                    choice.whole = whole = False
                if on_engines:
                    choice.clip.decoder = self._opened.video.factory.hardware_name
        if whole and reading.audio is None and reading.fn is None:
            for choice in self._choices:
                self._describe(choice)
            return ()
        shares = min(len(self._choices), medium.cores) if reading.fn is not None else 1
        return [partial(self._finish_each, self._choices[first::shares]) for first in range(shares)]

    def _describe(self, choice: _Choice, states: States | None = None) -> None:
        states = np.zeros(choice.numbers.shape, np.uint8) if states is None else states
        data = None if self.medium.reading.stacks else choice.out
        choice.clip.frames = choice.access.describe(data, choice.numbers, states)

    # On helpers' threads.

    def _finish_each(self, choices: list[_Choice]) -> None:
        for choice in choices:
            try:
                self._finish(choice)
            except Exception as error:
                choice.clip.error = error

    def _finish(self, choice: _Choice) -> None:
        reading, clip = self.medium.reading, choice.clip
        with self.medium.device.apart():
            self._describe(choice, None if choice.whole else self._mend(choice))
        assert clip.frames is not None
        if reading.audio is not None and clip.is_first:
            with self.core(), tracing.Span("audio", self.pooled.name):
                clip.sound = self._opened.sound(clip.frames, choice.sampler, reading.audio, reading.audio_samples)
        if reading.fn is not None:
            self._augment(choice)

    def _mend(self, choice: _Choice) -> States:
        self.cancel(wait=True)
        states = np.zeros(choice.numbers.shape, np.uint8)
        out = part_of(choice.out, choice.clip, choice.shape)
        rows, parts = states.reshape(len(choice.requests), -1), out.reshape(len(choice.requests), -1)
        for i, request in enumerate(choice.requests):
            rows[i] = choice.access.complete(request, parts[i], self._states(choice, request, parts[i]))
        return states

    def _states(self, choice: _Choice, request: FrameRequest, out: Array) -> States:
        """A request whose shared job went wrong is decoded again alone, so that it suffers from no other's frames."""
        access, (job, frames) = choice.access, choice.jobs[request]
        try:
            try:
                job.check(len(job.states))
            except StaleIndex:
                access.track.rescan(job.index)
                return access.decode(request, out)
        except Exception as error:
            self.pooled.spoilt = True
            if frames is None or isinstance(error, SourceError) or job.index is not access.track.index:
                raise
            return access.decode(request, out)
        if frames is None:
            return job.states
        states = job.states[frames.searchsorted(request.frames)]
        return access.decode(request, out) if states.any() else states

    def _augment(self, choice: _Choice) -> None:
        clip, device, fn = choice.clip, self.medium.device, self.medium.reading.fn
        gathering: StackedClips = self.gathering
        assert clip.frames is not None and fn is not None
        try:
            with device.apart(), self.core(reads=False), tracing.Span("fn", self.pooled.name):
                result = call_fn(fn, replace(clip.frames, data=choice.out), clip.seed, device)
            # Outside `apart`, as the batch's memory is the consumer's.
            with self.medium.lock:
                out, _, fence = gathering.slot(clip, result.shape, result.dtype, self.pooled.name)
            if fence is not None:
                fence.wait()
            with device.apart():
                part_of(out, clip, result.shape)[...] = result
        finally:
            with device.apart():
                device.copy([])  # waits for the kernels, before what they read is freed


class VideoMedium:
    """What one loop's visits share."""

    visit: type[Visit] = VideoVisit
    visits_per_decoder = 4  # A core is several times slower than an engine, so it needs later ones.

    def __init__(self, reading: VideoReading, readers: Readers, cores: int, paces: tuple[Pace, Pace]) -> None:
        self.device, self.readers = readers.device, readers
        # "cuda" is the consumer's current GPU, which the loader's threads would not know.
        folder = reading.video.index_cache  # The environment is asked once, and not for each clip.
        video = reading.video.on(self.device.name, index_cache=os.getenv(VARIABLE, False) if folder is None else folder)
        self.reading, self.opening = replace(reading, video=video), video.opening
        self.untransformed = video.on(self.device.name, transforms=())
        """For a source whose Segments may bring their own, and which the loader's need not fit."""
        self.router = ClipRouter(cores, _engines(self.device, video.decoding), video.decoding, paces)
        self.queue, self.decoders, self.cores = self.router.queue, self.router.decoders, cores
        self.opens_files, self.pools_all = not needs_demuxer(video.opening, video.stream), not reading.stacks
        self.lock = threading.Lock()
        """For a batch's memory, where helpers give it out."""
        self.owner = Owner()
        """The whole loop's, so that a decoder stays warm from one file to the next."""

    def gathering(self, size: int) -> SeparateClips | StackedClips:
        reading = self.reading
        if reading.stacks:
            return StackedClips(size, self.readers, reading.audio, reading.video.output)
        return SeparateClips()

    def close(self) -> None:
        self.owner.close()


def _engines(device: Device, options: DecodeOptions) -> Backend | None:
    if not options.allows_hardware or (backend := decoder_factory.hardware_for(options, device)) is None:
        return None
    try:
        backend.pool()
    except HardwareError:
        if options.demands_hardware:
            raise
        return None
    return backend


def _no_frame(name: str, timeline: Timeline, start: float | None, stop: float | None) -> OutOfRangeError:
    return OutOfRangeError(f"{name}: no frame appears in {samplers._span_text(timeline, start, stop)}")


def no_sampler(index: int) -> ArgumentError:
    return ArgumentError(
        f"the loader has no sampler, and sources[{index}] has none of its own; "
        "pass one, such as samplers.Uniform(8), or give one to each Segment"
    )
