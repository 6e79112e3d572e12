"""VideoReader."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from types import TracebackType
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mediaio._arrays.cuda_device import Gpu, check_process, get_device
from mediaio._arrays.device import Array
from mediaio._convert import ArrayFormat, Conversion, Orientation, implied_dtype, is_random, normalise
from mediaio._decode.decoder_choice import MPEG4_OBSTACLE, DecoderInfo, Selector, has_side_alpha
from mediaio._decode.decoder_factory import Backend
from mediaio._decode.indexed_frames import IndexedFrames
from mediaio._demux.container_opening import open_container
from mediaio._demux.packet_reader import PacketReader
from mediaio._demux.picture_format import check_size, default_decoder
from mediaio._demux.probing import VideoInfo, as_decoded, video_info
from mediaio._errors import ArgumentError, ArgumentTypeError, ClosedError, NotSeekableError, warn
from mediaio._filters.graph_description import Description, describe
from mediaio._filters.graph_pictures import stored_format
from mediaio._filters.per_frame_filter import FilteredConversion, FrameFilter
from mediaio._index.frame_clock import RunningClock
from mediaio._index.frame_index import Index
from mediaio._index.timeline import Timeline
from mediaio._index.video_track import VideoTrack
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.source import SEEK_REMEDY
from mediaio._io.source_opening import SourceLike, open_source
from mediaio._public import public
from mediaio._read import pickling
from mediaio._read.frame_requests import frame_numbers, frames_on_screen, optional_seconds
from mediaio._read.frames import Frames
from mediaio._read.one_pass import OnePass
from mediaio._read.random_access import LoopDetector, RandomAccess
from mediaio._read.video_settings import VideoSettings, generator, positive
from mediaio._runtime.turns import OPENING
from mediaio.samplers import Sampler

_FILTER_COST = (
    "filter= runs on the CPU, so frames are decoded and filtered there and then copied to the GPU, "
    "which is several times slower than NVDEC with transforms="
)


@public
class VideoReader:
    """The frames of a video, by number or by time. Frame i is the i-th picture that playing it shows.

    A reader may be shared between threads, pickled, and used in a forked child (on the CPU).

    Args:
        source: A path, a URL, bytes or another buffer, or an object with `read`.
        stream: The container's number of the stream. By default, the main video.
        device: "cpu" for NumPy arrays; "cuda" or "cuda:N" for CuPy arrays.
        decoder: "auto", "nvdec", "software", or the name of an FFmpeg decoder.
        transforms: Steps from `mediaio.transforms`, or torchvision's twins, applied while converting.
        filter: An FFmpeg filter graph, as text or `mediaio.Filter`, that makes each frame from that frame and its time
            alone. It sees the frame as displayed, and comes before `transforms`.
        format: "rgb", "bgr", "rgba", "gray", or "yuv" (4:4:4, not converted).
        dtype: "uint8", "uint16" (0 to 65535), or "float32", "float16" and on CUDA "bfloat16" (0 to 1).
        layout: "NHWC" or "NCHW".
        threads: The most threads that decode for this reader. None shares the cores that the process may use.
        on_error: "raise", or "repeat": a lost frame repeats the one before it and is marked in `Frames.damaged`.
        color_matrix: "bt601", "bt709" or "bt2020", in place of what the file says.
        container: The name of FFmpeg's demuxer, where the bytes don't tell.
        options: Options for the demuxer and the source.
        timeout: How many seconds the source may send nothing for.
        seed: Makes random transforms and samplers repeatable.
    """

    def __init__(
        self,
        source: SourceLike,
        *,
        stream: int | None = None,
        device: str = "cpu",
        decoder: str = "auto",
        transforms: Any = (),
        filter: Description | None = None,
        format: str = "rgb",
        dtype: Any = "uint8",
        layout: str = "NHWC",
        threads: int | None = None,
        on_error: str = "raise",
        color_matrix: str | None = None,
        container: str | None = None,
        options: Mapping[str, Any] | None = None,
        timeout: float | None = 30.0,
        seed: int | None = None,
    ) -> None:
        chain, dtype = normalise(transforms), ArrayFormat(dtype=dtype).dtype
        settings = VideoSettings(
            stream, str(device), decoder, chain, format, (dtype == "uint8" and implied_dtype(chain)) or dtype, layout,
            threads, on_error, color_matrix, container, options, timeout, seed,
            None if filter is None else describe(filter),
        )  # fmt: skip
        self._open(source, settings)

    def _open(self, source: object, settings: VideoSettings, stored: pickling.Stored | None = None) -> None:
        self._settings = settings
        self._closed = False
        self._access: RandomAccess | OnePass | None = None
        self._loop: LoopDetector | None = None
        self._rng: np.random.Generator | None = None
        self._process = os.getpid()
        self._device = get_device(settings.device)
        how = settings.opening
        self._source = open_source(source, **how)
        self._name = self._source.name
        self._demuxer: PacketReader | None = None
        # A CPU core is busy while its thread opens a file; a GPU's engines are not.
        in_turn = self._device.context is not None and self._source.seekable and not self._source.remote
        try:
            with OPENING.take() if in_turn else nullcontext(), translated(self._name):
                self._demuxer = PacketReader(
                    self._source, settings.stream, partial(open_container, self._source, **how)
                )
                self._prepare(self._demuxer, stored.index_for(self._source) if stored else None)
        except BaseException:
            self.close()
            raise

    def _prepare(self, demuxer: PacketReader, index: Index | None) -> None:
        settings, device, name = self._settings, self._device, self._name
        check_size(demuxer.header.height, demuxer.header.width, name)
        default_decoder(demuxer.codec, name)
        track = VideoTrack(demuxer, index) if self._source.seekable else None
        codec = demuxer.codec
        selector = Selector(
            name,
            settings.decoder,
            codec.name,
            codec.decoders(),
            device.limits if isinstance(device, Gpu) else None,
            settings.format == "rgba" and has_side_alpha(codec.name, demuxer.header.metadata),
        )
        self._backend = Backend(selector, codec, device, settings.matrix)
        if codec.name == "mpeg4" and (track is None or track.index.method == "decode"):
            self._backend.obstacle = MPEG4_OBSTACLE
        if settings.filter is not None:
            self._backend.obstacle = _FILTER_COST
        repeat = settings.on_error == "repeat"
        if track is None:
            self._access = OnePass(demuxer, self._backend, settings.threads, repeat, partial(_warn_truncated, name))
            self._first = self._main = self._access.section
            time_of = partial(_time_now, self._access.clock)
        else:
            self._access = RandomAccess(IndexedFrames(track, self._backend, settings.threads), device, repeat)
            self._loop = LoopDetector(self._access)
            time_of = partial(_time_in_index, track)
            sections, layout = track.index.sections, track.index.layout
            self._first = sections[track.index.section_of(layout.entry_packets[0])]
            self._main = self._first if self._first.enterable else sections[min(1, len(sections) - 1)]
            if track.index.truncated and index is None:
                _warn_truncated(name, len(track.index))
        self._backend.choose(self._main)
        self._header = demuxer.header
        self._display_matrix = self._first.format.display_matrix or demuxer.header.display_matrix
        self._filter: FrameFilter | None = None
        if settings.filter is not None:
            stored = stored_format(self._header, self._first.format)
            stored = dataclasses.replace(stored, format="yuva420p") if selector.side_alpha else stored
            self._filter = FrameFilter(settings.filter, stored, time_of, name)
        # Made now even if it is random, so that a transform that can't fit is refused now.
        self._fixed = self._new_conversion(generator(0) if is_random(settings.transforms) else None)

    def _new_conversion(self, rng: np.random.Generator | None) -> Conversion:
        size = self._first.format.height, self._first.format.width
        orientation = Orientation.from_matrix(self._display_matrix)
        try:
            if self._filter is not None:
                return FilteredConversion(self._filter, self._settings.transforms, self._settings.output, rng)
            return Conversion(size, orientation, self._settings.transforms, self._settings.output, rng)
        except ArgumentError as error:
            raise type(error)(f"{self._name}: {error}") from None

    def _conversion(self, rng: np.random.Generator | None = None) -> Conversion:
        return self._new_conversion(rng or self._generator()) if is_random(self._settings.transforms) else self._fixed

    def _generator(self) -> np.random.Generator:
        # Without a seed, forked workers must not all draw the same crops.
        if self._rng is None or (self._settings.seed is None and self._process != os.getpid()):
            self._rng, self._process = generator(self._settings.seed), os.getpid()
        return self._rng

    def _open_access(self) -> RandomAccess | OnePass:
        if self._closed or (access := self._access) is None:
            raise ClosedError(f"{self._name}: the reader is closed; open another")
        if self._device.context is not None:
            check_process()
        return access

    def _random_access(self, what: str) -> RandomAccess:
        access = self._open_access()
        if not isinstance(access, RandomAccess):
            raise NotSeekableError(
                f"{self._name} can't seek, and {what} needs that. Iterate, or use `chunks`. {SEEK_REMEDY}"
            )
        return access

    def _timeline(self, what: str) -> Timeline:
        track = self._random_access(what).track
        return Timeline(track.index.timestamps, track.index.end, track.keyframes)

    def close(self) -> None:
        """Stop any read-ahead and free the source. Arrays already returned stay valid."""
        self._closed = True
        access, self._access, self._loop = self._access, None, None
        if access is not None:
            access.close()
        (self._demuxer or self._source).close()

    def __enter__(self) -> Self:
        self._open_access()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close()

    def __repr__(self) -> str:
        frames = f"{len(self._access.track.index)} frames" if isinstance(self._access, RandomAccess) else "one pass"
        state = "closed" if self._closed else f"{frames}, shape={self._fixed.shape}, device={self._device.name!r}"
        return f"<VideoReader {self._name}: {state}>"

    def __getstate__(self) -> dict[str, Any]:
        index = self._random_access("pickling").track.index
        return pickling.to_state(self._source, self._settings, index, self._rng)

    def __setstate__(self, state: dict[str, Any]) -> None:
        stored = pickling.from_state(state)
        self._open(stored.source, stored.settings, stored)
        self._rng = stored.rng

    def __len__(self) -> int:
        return len(self._random_access("its length").track.index)

    def __bool__(self) -> bool:
        return True

    @property
    def info(self) -> VideoInfo:
        """The stream as it is in the file, before any transform."""
        access, info = self._open_access(), video_info(as_decoded(self._header, self._first.format))
        if not isinstance(access, RandomAccess):
            return info
        index = access.track.index
        duration = index.end - float(index.timestamps[0])
        # The header's rate is the more precise, where times are rounded, but may count empty slots or fields.
        stated = info.fps is not None and abs(info.fps * duration - len(index)) <= 4 + len(index) / 1000
        step = np.diff(index.timestamps).mean() if len(index) > 1 else duration
        fps = info.fps if stated else float(1 / step)
        return dataclasses.replace(info, frame_count=len(index), duration=duration, fps=fps)

    @property
    def decoder(self) -> DecoderInfo:
        """Which decoder is in use, and why. It changes if NVDEC fails on the stream and software takes over."""
        self._open_access()
        return self._backend.choose(self._main)

    @property
    def timestamps(self) -> NDArray[np.float64]:
        """When each frame appears, in seconds from the start of the file. They rise strictly."""
        view = self._timeline("`timestamps`").timestamps.view()
        view.flags.writeable = False
        return view

    @property
    def keyframes(self) -> NDArray[np.int64]:
        """The numbers of the frames at which decoding can start."""
        return self._timeline("`keyframes`").keyframes()

    def __getitem__(self, index: Any) -> Array:
        """One frame for a number; an array of frames for a slice or a list."""
        access, loop = self._random_access("indexing"), self._loop
        if isinstance(index, tuple):
            raise ArgumentTypeError(
                f"{self._name}: index a reader by frame alone, as in video[[1, 5]] or video[1][y, x]"
            )
        numbers = frame_numbers(index, len(access.track.index), self._name)
        if numbers.ndim == 0 and loop is not None and not is_random(self._settings.transforms):
            return loop.read(int(numbers), self._fixed)
        return self._read(numbers).data

    def _read(self, numbers: NDArray[np.int64], out: object = None, rng: np.random.Generator | None = None) -> Frames:
        access = self._random_access("reading chosen frames")
        if (loop := self._loop) is not None:
            loop.reset()
        if numbers.ndim < 2 or not numbers.size or not is_random(self._settings.transforms):
            return access.read(numbers, self._conversion(rng), out)
        return access.read_clips(
            numbers, [self._conversion(rng) for _ in range(numbers.size // numbers.shape[-1])], out
        )

    def frames(self, indices: Any, out: object = None) -> Frames:
        """The frames with these numbers, in this order. `out` is an array of the result's shape to write them to."""
        length = len(self._random_access("`frames`").track.index)
        return self._read(np.atleast_1d(frame_numbers(indices, length, self._name)), out)

    def frames_at(self, seconds: Any) -> Frames:
        """The frames on screen at these times."""
        return self._read(frames_on_screen(seconds, self._timeline("`frames_at`"), self._name))

    def frames_between(self, start: float | None, stop: float | None, fps: float | None = None) -> Frames:
        """The frames that appear from `start` until just before `stop`; with `fps`, those on screen at that rate."""
        timeline = self._timeline("`frames_between`")
        start, stop, fps = map(optional_seconds, ("start", "stop", "fps"), (start, stop, fps))
        if fps is not None:
            return self._read(timeline.grid(start, stop, fps))
        span = timeline.between(start, stop)
        return self._read(np.arange(span.start, span.stop))

    def sample(self, sampler: Sampler, seed: int | None = None) -> Frames:
        """The frames that a sampler picks. A `seed` fixes its random choices, and the transforms', for this call."""
        return self._sample(sampler, seed, None, None)

    def _sample(self, sampler: Sampler, seed: int | None, start: float | None, stop: float | None) -> Frames:
        if not isinstance(sampler, Sampler):
            raise ArgumentTypeError(f"sampler must be one of mediaio.samplers, such as Uniform(8), not {sampler!r}")
        timeline = self._timeline("sampling")
        span = timeline.between(start, stop)
        if not span:
            return self._read(np.empty(0, np.int64))
        rng = self._generator() if seed is None else generator(seed)
        return self._read(sampler.indices(timeline.window(span), rng) + span.start, rng=rng)

    def chunks(self, size: int) -> Iterator[Frames]:
        """All the frames in order, `size` at a time, in bounded memory. The source need not seek."""
        access, size = self._open_access(), positive("size", size)
        if isinstance(access, OnePass):
            return self._while_open(access.chunks(size, self._conversion()))
        return self._while_open(access.chunks(np.arange(len(access.track.index)), size, self._conversion()))

    def _while_open(self, chunks: Iterator[Frames]) -> Iterator[Frames]:
        while self._open_access():
            try:
                yield next(chunks)
            except StopIteration:
                return

    def __iter__(self) -> Iterator[Array]:
        return map(_only_frame, self.chunks(1))


def _time_in_index(track: VideoTrack, frame: int) -> float:
    return float(track.index.timestamps[frame])


def _time_now(clock: RunningClock, frame: int) -> float:
    return clock.now


def _only_frame(frames: Frames) -> Array:
    return frames.data[0]


def _warn_truncated(name: str, frames: int) -> None:
    warn(f"{name} is truncated; the {frames} whole frames before the cut can be read")
