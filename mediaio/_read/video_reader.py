"""VideoReader."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from types import TracebackType
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from mediaio._arguments import generator, optional_seconds, positive
from mediaio._arrays.cuda_device import check_process, get_device
from mediaio._arrays.device import Array
from mediaio._convert import Conversion, normalise
from mediaio._decode.decoder_factory import DecoderInfo
from mediaio._decode.frame_targets import Block
from mediaio._decode.open_video import OpenVideo
from mediaio._demux.probing import VideoInfo
from mediaio._errors import ArgumentTypeError, ClosedError, NotSeekableError
from mediaio._filters.graph_description import Description
from mediaio._index.timeline import Timeline
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.source import SEEK_REMEDY
from mediaio._io.source_opening import SourceLike, open_source
from mediaio._public import public
from mediaio._read import pickling, timed_sampling
from mediaio._read.chunking import chunks_of, laid_out
from mediaio._read.conversions import Conversions
from mediaio._read.fixed_attributes import FixedAttributes
from mediaio._read.frame_packets import frame_packets
from mediaio._read.frame_requests import frame_numbers, frames_on_screen, times_of
from mediaio._read.frames import Frames
from mediaio._read.motion_vectors import read_motion_vectors
from mediaio._read.one_pass import OnePass
from mediaio._read.planes import read_planes
from mediaio._read.random_access import LoopDetector, RandomAccess
from mediaio._read.reversal import Reversal
from mediaio._read.shown import Shown
from mediaio._read.timed_access import TimedAccess, without_numbers
from mediaio._read.video_settings import VideoSettings
from mediaio._runtime import scheduler
from mediaio._runtime.fork import PerProcess
from mediaio._types import ColorMatrix, Format, Layout, Pixels, VideoDType, VideoOnError
from mediaio.samplers import All, Sampler

_Item = TypeVar("_Item")


@public
class VideoReader(FixedAttributes, Shown):
    """The frames of a video, by number or by time. Frame i is the i-th picture that playing it shows.

    A reader may be shared between threads, pickled, and used in a forked child (on the CPU).

    Args:
        source: A path, a URL, bytes or another buffer, or an object with `read`.
        stream: The container's number of the stream. By default, the main video.
        device: "cpu" for NumPy arrays; "cuda" or "cuda:N" for CuPy arrays.
        decoder: "auto", "nvdec", "software", or the name of an FFmpeg decoder.
        transforms: Steps from `mediaio.transforms`, or torchvision's twins, applied while converting. A method's
            own `transforms` replace them for that call.
        filter: An FFmpeg filter graph, as text or `mediaio.Filter`, that makes each frame from that frame and its time
            alone. It sees the frame as displayed, and comes before `transforms`.
        format: "rgb", "bgr", "rgba", "gray", or "yuv" (4:4:4, not converted).
        dtype: "uint8", "uint16" (0 to 65535), or "float32", "float16" and on CUDA "bfloat16" (0 to 1).
        layout: "NHWC", "NCHW", or "CNHW": channels, then time. A single frame is then (channels, height, width).
        threads: The most threads that decode for this reader. None shares the cores that the process may use.
        on_error: "raise", or "repeat": a lost frame repeats the one before it and is marked in `Frames.damaged`.
        color_matrix: "bt601", "bt709" or "bt2020", in place of what the file says. With "auto", untagged video is
            BT.709 if it is over 576 high or at least 1280 wide.
        tone_map: True turns HDR (PQ and HLG) into BT.709 SDR. None is as False, but warns of 8-bit RGB from HDR.
        deinterlace: In frames that are flagged as interlaced, keep the first field and interpolate the other.
        square_pixels: Scale the width by the pixel aspect ratio, before `filter` and `transforms`.
        container: The name of FFmpeg's demuxer, where the bytes don't tell.
        options: Options for the demuxer and the source.
        timeout: How many seconds the source may send nothing for.
        scan: False reads only the GOPs that a request needs. Access by time stays exact, but unless the container
            numbers its frames, as an ordinary MP4 does, `indices` are -1 and `len` and access by number raise.
        index_cache: A folder that keeps indexes for later readers. By default MEDIAIO_INDEX_CACHE; False for none.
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
        format: Format = "rgb",
        dtype: VideoDType = "uint8",
        layout: Layout = "NHWC",
        threads: int | None = None,
        on_error: VideoOnError = "raise",
        color_matrix: ColorMatrix | None = None,
        tone_map: bool | None = None,
        deinterlace: bool = False,
        square_pixels: bool = False,
        container: str | None = None,
        options: Mapping[str, Any] | None = None,
        timeout: float | None = 30.0,
        seed: int | None = None,
        scan: bool = True,
        index_cache: str | os.PathLike[str] | bool | None = None,
    ) -> None:
        settings = VideoSettings.of(
            stream=stream, device=device, decoder=decoder, transforms=transforms, filter=filter, format=format,
            dtype=dtype, layout=layout, threads=threads, on_error=on_error, color_matrix=color_matrix,
            tone_map=tone_map, deinterlace=deinterlace, square_pixels=square_pixels,
            container=container, options=options, timeout=timeout, seed=seed, scan=scan, index_cache=index_cache,
        )  # fmt: skip
        self._open(source, settings)

    def _open(self, source: object, settings: VideoSettings, stored: pickling.Stored | None = None) -> None:
        self._settings = settings
        self._access: RandomAccess | TimedAccess | OnePass | None = None
        self._loop: LoopDetector | None = None
        self._packets: NDArray[Any] | None = None
        self._rng: np.random.Generator | None = None
        self._rng_is_own = PerProcess(bool)
        self._device = get_device(settings.device)
        self._source = open_source(source, settings.opening)
        self._name = self._source.name
        in_turn = self._device.context is not None and self._source.seekable and not self._source.remote
        try:
            with scheduler.turn_to_open() if in_turn else nullcontext(), translated(self._name):
                index = stored.index_for(self._source) if stored else None
                video = OpenVideo.open(self._source, settings.decoding, index, scan=settings.scan)
                kind = RandomAccess if video.track else TimedAccess if video.stretches else OnePass
                self._access = kind(video, settings)
                self._loop = LoopDetector(self._access) if isinstance(self._access, RandomAccess) else None
        except BaseException:
            self.close()
            raise
        self._conversions = self._access.conversions

    def _generator(self) -> np.random.Generator:
        if self._rng is None or not self._rng_is_own.get():
            # A generator has a lock. And without a seed, forked workers must not all draw the same crops.
            seed = self._settings.seed
            self._rng = generator(seed) if self._rng is None or seed is None else copy.deepcopy(self._rng)
            self._rng_is_own.set(True)
        return self._rng

    def _draw(self, conversions: Conversions) -> Conversion:
        return conversions.draw(self._generator() if conversions.is_random else None)

    def _open_access(self) -> RandomAccess | TimedAccess | OnePass:
        if (access := self._access) is None:
            raise ClosedError(f"{self._name}: the reader is closed; open another")
        if self._device.context is not None:
            check_process()
        return access

    def _random_access(self, what: str) -> RandomAccess:
        access = self._open_access()
        if isinstance(access, TimedAccess):
            raise timed_sampling.unnumbered(self._name, what)
        if not isinstance(access, RandomAccess):
            raise NotSeekableError(
                f"{self._name} can't seek, and {what} needs that. Iterate, or use `chunks`. {SEEK_REMEDY}"
            )
        return access

    def _timeline(self, what: str) -> Timeline:
        return self._random_access(what).video.timeline

    def close(self) -> None:
        """Stop any read-ahead and free the source. Arrays already returned stay valid."""
        access, self._access, self._loop = self._access, None, None
        if access is not None:
            access.video.close()
            access.video.packets.close()
        self._source.close()

    def __enter__(self) -> Self:
        self._open_access()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close()

    def __repr__(self) -> str:
        frames = f"{len(self._access)} frames" if isinstance(self._access, RandomAccess) else "one pass"
        frames = "not scanned" if isinstance(self._access, TimedAccess) else frames
        state = (
            "closed"
            if self._access is None
            else f"{frames}, shape={self._conversions.shape}, device={self._device.name!r}"
        )
        return f"<VideoReader {self._name}: {state}>"

    def __getstate__(self) -> dict[str, Any]:
        index = None if isinstance(self._open_access(), TimedAccess) else self._random_access("pickling").video.index()
        return pickling.to_state(self._source, self._settings, index, self._rng)

    def __setstate__(self, state: dict[str, Any]) -> None:
        stored = pickling.from_state(state)
        self._open(stored.source, stored.settings, stored)
        self._rng = stored.rng

    def __len__(self) -> int:
        return len(self._random_access("its length"))

    def __bool__(self) -> bool:
        return True

    @property
    def info(self) -> VideoInfo:
        """The stream as it is in the file, before any transform."""
        return self._open_access().video.info

    @property
    def decoder(self) -> DecoderInfo:
        """Which decoder is in use, and why. It changes if NVDEC fails on the stream and software takes over."""
        return self._open_access().video.decoder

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

    @property
    def packets(self) -> NDArray[Any]:
        """A row for each frame, with the fields `pts`, `size` (in bytes), `keyframe` and `type` ("I", "P" or "B").

        The first use reads the stream's packets, and decodes none.
        """
        access = self._random_access("`packets`")
        if self._packets is None:
            self._packets = frame_packets(access.track)
        return self._packets

    def __getitem__(self, index: Any) -> Pixels:
        """One frame for a number; an array of frames for a slice or a list."""
        access, loop = self._random_access("indexing"), self._loop
        if isinstance(index, tuple):
            raise ArgumentTypeError(
                f"{self._name}: index a reader by frame alone, as in video[[1, 5]] or video[1][y, x]"
            )
        numbers = frame_numbers(index, len(access), self._name)
        if numbers.ndim == 0 and loop is not None and not self._conversions.is_random:
            frame: Pixels = loop.read(int(numbers), self._conversions.draw(None))
            return frame
        return self._read(access, numbers).data

    def _read(
        self,
        access: RandomAccess,
        numbers: NDArray[np.int64],
        transforms: object = None,
        out: object = None,
        rng: np.random.Generator | None = None,
    ) -> Frames:
        conversions = _with_transforms(access.conversions, transforms)
        if (loop := self._loop) is not None:
            loop.reset()
        return access.read(numbers, out, rng or (self._generator() if conversions.is_random else None), conversions)

    def frames(self, indices: Any, out: object = None, transforms: Any = None) -> Frames:
        """The frames with these numbers, in this order. `out` is an array of the result's shape to write them to."""
        access = self._random_access("`frames`")
        return self._read(access, np.atleast_1d(frame_numbers(indices, len(access), self._name)), transforms, out)

    def planes(self, indices: Any) -> tuple[Pixels, ...]:
        """The stored samples of these frames, exactly: an array of (frames, height, width) for each plane.

        They are Y, U, V and any alpha; or for RGB, as the pixel format's name has them. Nothing is converted, scaled,
        rotated or deinterlaced, and chroma is still subsampled.
        """
        access = self._random_access("`planes`")
        numbers = np.atleast_1d(frame_numbers(indices, len(access), self._name))
        if self._settings.deinterlace:
            access = RandomAccess(access.video.decoded_with(deinterlace=False), self._settings)
        return read_planes(access, numbers)

    def motion_vectors(self, indices: Any) -> list[NDArray[Any]]:
        """For each of these frames, a structured NumPy array with the fields of FFmpeg's AVMotionVector."""
        access = self._random_access("`motion_vectors`")
        numbers = frame_numbers(indices, len(access), self._name).reshape(-1)
        return read_motion_vectors(access.video, numbers, strict=self._settings.on_error == "raise")

    def frames_at(
        self, seconds: Any, *, nearest: bool = False, tolerance: float | None = None, transforms: Any = None
    ) -> Frames:
        """The frames on screen at these times or, with `nearest`, those whose own times are closest.

        A frame that appears more than `tolerance` seconds from its time raises `OutOfRangeError`.
        """
        if isinstance(timed := self._open_access(), TimedAccess):
            access = timed.at(seconds := times_of(seconds, self._name))
        else:
            access = self._random_access("`frames_at`")
        numbers = frames_on_screen(seconds, access.video.timeline, self._name, nearest, tolerance)
        return self._read(access, numbers, transforms)

    def frames_between(
        self, start: float | None, stop: float | None, fps: float | None = None, *, transforms: Any = None
    ) -> Frames:
        """The frames that appear from `start` until just before `stop`; with `fps`, those on screen at that rate."""
        start, stop, fps = map(optional_seconds, ("start", "stop", "fps"), (start, stop, fps))
        if isinstance(timed := self._open_access(), TimedAccess):
            access = timed.between(start, stop, fps)
        else:
            access = self._random_access("`frames_between`")
        if fps is not None:
            return self._read(access, access.video.timeline.grid(start, stop, fps), transforms)
        span = access.video.timeline.between(start, stop)
        return self._read(access, np.arange(span.start, span.stop), transforms)

    def sample(self, sampler: Sampler, seed: int | None = None, transforms: Any = None) -> Frames:
        """The frames that a sampler picks. A `seed` fixes its random choices, and the transforms', for this call."""
        return self._sample(sampler, seed, None, None, transforms)

    def _sample(
        self, sampler: Sampler, seed: int | None, start: float | None, stop: float | None, transforms: object = None
    ) -> Frames:
        access, numbers, rng = self._choose(sampler, seed, start, stop)
        return self._read(access, numbers, transforms, rng=rng)

    def _choose(
        self, sampler: Sampler, seed: int | None, start: float | None, stop: float | None
    ) -> tuple[RandomAccess, NDArray[np.int64], np.random.Generator]:
        """What holds the frames, their numbers there, and the generator that goes on to draw the transforms."""
        if not isinstance(sampler, Sampler):
            raise ArgumentTypeError(f"sampler must be one of mediaio.samplers, such as Uniform(8), not {sampler!r}")
        rng = self._generator() if seed is None else generator(seed)
        if isinstance(timed := self._open_access(), TimedAccess):
            return *timed.choose(sampler, start, stop, rng), rng
        access = self._random_access("sampling")
        return access, sampler._in_span(access.video.timeline, start, stop, rng), rng

    def chunks(
        self, size: int, sampler: Sampler | None = None, *, seed: int | None = None, transforms: Any = None
    ) -> Iterator[Frames]:
        """What `sample` would give, `size` frames at a time (or clips, if it has that axis), in bounded memory.

        Without a sampler these are all the frames, and the source need not seek.
        """
        own, size = self._open_access(), positive("size", size)
        if not isinstance(own, RandomAccess) and isinstance(sampler, All | None):
            conversions = _with_transforms((one := self._in_order()).conversions, transforms)
            drawn = self._draw(conversions) if seed is None else conversions.draw(generator(seed))
            conversion = drawn.for_clips(size)
            chunks = laid_out(one.blocks(size, conversion), conversion, one.video)
        else:
            access, numbers, rng = self._choose(All() if sampler is None else sampler, seed, None, None)
            numbers = np.atleast_1d(frame_numbers(numbers, len(access), self._name))
            chunks = chunks_of(access, numbers, size, _with_transforms(access.conversions, transforms), rng)
        return self._while_open(map(without_numbers, chunks) if isinstance(own, TimedAccess) else chunks)

    def _in_order(self) -> RandomAccess | OnePass:
        return access.one_pass() if isinstance(access := self._open_access(), TimedAccess) else access

    def _while_open(self, chunks: Iterator[_Item]) -> Iterator[_Item]:
        while self._open_access():
            try:
                yield next(chunks)
            except StopIteration:
                return

    def __iter__(self) -> Iterator[Pixels]:
        access = self._in_order()
        return map(_only_frame, self._while_open(access.blocks(1, self._draw(access.conversions))))

    def __reversed__(self) -> Iterator[Pixels]:
        """The frames from the last to the first, in bounded memory."""
        access = self._random_access("`reversed`")
        return self._while_open(Reversal(access, self._draw(self._conversions)).frames())


def _with_transforms(conversions: Conversions, transforms: object) -> Conversions:
    return conversions if transforms is None else conversions.with_chain(normalise(transforms))


def _only_frame(block: Block) -> Array:
    return block.data[0]
