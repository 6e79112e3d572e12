"""AudioReader and read_audio."""

from __future__ import annotations

import dataclasses
import operator
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from types import TracebackType
from typing import Any, Self, TypeVar, Unpack

import numpy as np
from numpy.typing import NDArray

from mediaio._arguments import optional_seconds, positive
from mediaio._audio.abridged_tables import open_audio
from mediaio._audio.audio_ranges import END, AudioRanges
from mediaio._audio.audio_run import TRUNCATED
from mediaio._audio.audio_track import AudioTrack
from mediaio._demux import truncation
from mediaio._demux.probing import AudioInfo, audio_info
from mediaio._errors import (
    ArgumentError,
    ArgumentTypeError,
    ClosedError,
    DecodeError,
    NotSeekableError,
    OutOfRangeError,
    Problems,
)
from mediaio._filters.graph_description import Description
from mediaio._index.timeline import bounds
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.source import SEEK_REMEDY, Source
from mediaio._io.source_opening import SourceLike, open_source
from mediaio._public import public
from mediaio._read.audio_settings import AudioSettings
from mediaio._read.fixed_attributes import FixedAttributes
from mediaio._read.pickling import restoring
from mediaio._read.reader_keywords import AudioReaderOptions
from mediaio._read.samples import Samples
from mediaio._read.shown import Shown
from mediaio._runtime.fork import PerProcess
from mediaio._types import AudioDType, AudioOnError
from mediaio_ext.demux.codec import layout_of_mask

_PICKLE_VERSION = 1
_ITERATION_CHUNK = 4096
T = TypeVar("T")


@public
class AudioReader(FixedAttributes, Shown):
    """The samples of an audio stream, by number or by time. Any range equals the same slice of a full decode.

    A reader may be shared between threads, pickled, and used in a forked child.

    Args:
        source: A path, a URL, bytes or another buffer, or an object with `read`.
        stream: The container's number of the stream. By default, the main audio.
        sample_rate: The rate to resample to. By default, the one that the stream starts with.
        channels: The number of channels to mix to. By default, the one that the stream starts with.
        dtype: "float32" or "float64" (-1 to 1), or "int16" or "int32" (their whole range).
        filter: An FFmpeg graph with one input and one output, applied before resampling and mixing. It runs from
            the start of the stream, so a range costs as much as all that comes before it.
        on_error: "raise", or "silence": a packet that can't be decoded becomes silence of its length.
        continuous: Never restart the decoder. AAC, AC-3, MP2 and Opus then have the very noise that the ffmpeg
            command gives them beyond their first minute too, but a range is decoded from the start of the stream.
        container: The name of FFmpeg's demuxer, where the bytes don't tell.
        options: Options for the demuxer and the source.
        timeout: How many seconds the source may send nothing for.
        index_cache: A folder that keeps indexes for later readers. By default MEDIAIO_INDEX_CACHE; False for none.
    """

    _source: Source
    _settings: AudioSettings
    _owner: bool
    _name: str
    _problems: Problems
    _lock: PerProcess[threading.RLock]
    _unread: threading.Lock
    _made_here: PerProcess[bool]
    _sample_rate: int
    _channels: int
    _ranges: AudioRanges | None = None
    _closed = False

    def __init__(
        self,
        source: SourceLike,
        *,
        stream: int | None = None,
        sample_rate: int | None = None,
        channels: int | None = None,
        dtype: AudioDType = "float32",
        filter: Description | None = None,
        on_error: AudioOnError = "raise",
        continuous: bool = False,
        container: str | None = None,
        options: Mapping[str, Any] | None = None,
        timeout: float | None = 30.0,
        index_cache: str | os.PathLike[str] | bool | None = None,
    ) -> None:
        settings = AudioSettings(
            stream, sample_rate, channels, dtype, filter, on_error, continuous, container, options, timeout, index_cache
        )
        self._open(open_source(source, settings.opening), settings, owner=True)

    @classmethod
    def _over(cls, source: Source, settings: AudioSettings) -> Self:
        """A reader of a source that is open already, and that stays the caller's to close."""
        reader = cls.__new__(cls)
        reader._open(source, settings, owner=False)
        return reader

    def _open(self, source: Source, settings: AudioSettings, *, owner: bool) -> None:
        # At once, as `FixedAttributes` costs a call for each assignment, and small files are opened by the thousand.
        vars(self).update(
            _source=source, _settings=settings, _owner=owner, _name=source.name, _problems=Problems(source.name),
            _lock=PerProcess(threading.RLock), _unread=threading.Lock(), _made_here=PerProcess(bool),
        )  # fmt: skip
        if not owner:
            self._problems.mute(TRUNCATED)  # the source's owner warns of that
        try:
            ranges = self._new_ranges()
            vars(self).update(_ranges=ranges, _sample_rate=ranges.sample_rate, _channels=ranges.channels)
            self._problems.report()
        except BaseException:
            self.close()
            raise

    def _new_ranges(self) -> AudioRanges:
        source, settings = self._source, self._settings
        with translated(self._name):
            track = AudioTrack(open_audio(source, settings.stream), settings.decoding)
            if truncation.ends_early(track.stream.reader):
                self._problems.add(TRUNCATED)
            self._made_here.set(True)
            wanted = settings.sample_rate, settings.channels, settings.dtype, settings.filter
            return AudioRanges(track, self._problems.add, *wanted)

    def _use(self, work: Callable[[AudioRanges], T]) -> T:
        with self._lock.get():
            self._require_open()
            if self._settings.filter is not None and not self._made_here.get():
                self._ranges = None  # A filter graph stays with its process.
            if self._ranges is None and not self._source.seekable:
                raise NotSeekableError(f"{self._name} can't seek, and has lost its place. {SEEK_REMEDY}")
            # An error or an interrupt may leave it half moved on, so it is kept only after a read that succeeded.
            ranges, self._ranges = self._ranges or self._new_ranges(), None
            with translated(self._name, DecodeError):
                result = work(ranges)
            self._ranges = None if self._closed else ranges
            self._problems.report()
            return result

    def _samples(self, work: Callable[[AudioRanges], tuple[int, NDArray[Any]]]) -> Samples:
        with self._lock.get():
            ranges, (first, data) = self._use(lambda ranges: (ranges, work(ranges)))
            self._check(ranges, first, len(data))
            return Samples(data, self._sample_rate, self._use(lambda ranges: ranges.settled_time(first)))

    def _check(self, ranges: AudioRanges, first: int, count: int) -> None:
        if self._settings.on_error == "raise" and count:
            ranges.check(first, count)

    def _require_open(self) -> None:
        if self._closed:
            raise ClosedError(f"{self._name}: the reader is closed; open another")

    def _require_seeking(self, what: str) -> None:
        self._require_open()
        if not self._source.seekable:
            raise NotSeekableError(
                f"{self._name} can't seek, and {what} needs that. Use `chunks` or `read_audio`. {SEEK_REMEDY}"
            )

    def close(self) -> None:
        """Free the source. Arrays already returned stay valid."""
        self._closed, self._ranges = True, None
        if self._owner:
            self._source.close()

    def __enter__(self) -> Self:
        self._require_open()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close()

    def __repr__(self) -> str:
        state = "closed" if self._closed else f"{self._sample_rate} Hz, channels={self._channels}"
        return f"<AudioReader {self._name}: {state}>"

    def __getstate__(self) -> dict[str, Any]:
        self._require_seeking("pickling")
        settings = dict(vars(self._settings))
        if settings["index_cache"] is None:  # so that releases without that argument open it too
            del settings["index_cache"]
        return {"version": _PICKLE_VERSION, "source": self._source.portable(), "settings": settings}

    def __setstate__(self, state: dict[str, Any]) -> None:
        with restoring(state, _PICKLE_VERSION):
            source, settings = state["source"], AudioSettings(**state["settings"])
        self._open(open_source(source, settings.opening), settings, owner=True)

    def __len__(self) -> int:
        self._require_seeking("its length")
        return self._use(AudioRanges.length)

    def __bool__(self) -> bool:
        return True

    @property
    def sample_rate(self) -> int:
        """The rate of the samples that are returned."""
        return self._sample_rate

    @property
    def channels(self) -> int:
        """The number of channels that are returned."""
        return self._channels

    @property
    def info(self) -> AudioInfo:
        """The stream as it is in the file, before any resampling or mixing."""
        track = self._use(lambda ranges: ranges.track)
        # The header of AAC with band replication gives half the rate, and may give half the channels.
        decoded = {"sample_rate": track.format.sample_rate, "channels": track.format.data.shape[1]}
        # An MP4's header leaves the layout to the decoder.
        layout = layout_of_mask(track.format.layout) or track.header.channel_layout
        return dataclasses.replace(audio_info(track.header), **decoded, channel_layout=layout)

    def __getitem__(self, index: int | slice) -> NDArray[Any]:
        """(samples, channels) for a slice; one sample's channels for a number."""
        self._require_seeking("indexing")
        if isinstance(index, slice):
            return self._slice(index)
        if isinstance(index, bool) or not hasattr(index, "__index__") or np.ndim(index):
            raise ArgumentTypeError(
                f"{self._name}: index audio by a sample number or a slice, as in audio[0:16000][:, 0], not by "
                f"{type(index).__name__}; `samples_between` takes times"
            )
        number = operator.index(index)
        number += len(self) if number < 0 else 0
        if number < 0 or not len(data := self._read(number, number + 1).data):
            raise OutOfRangeError(f"{self._name}: sample {index} is out of range; it has {len(self)} samples")
        return np.asarray(data[0])

    def _slice(self, index: slice) -> NDArray[Any]:
        try:
            wanted = range(END)[index]
        except TypeError:
            raise ArgumentTypeError(
                f"{self._name}: {index} is not of sample numbers; `samples_between` takes times"
            ) from None
        except ValueError as error:
            raise ArgumentError(f"{self._name}: {error}") from None
        # The length may cost a pass over the file, so it is found only if the slice depends on it.
        if any(part is not None and part < 0 for part in (index.start, index.stop, index.step)):
            wanted = range(len(self))[index]
        low, high = sorted((wanted[0], wanted[-1])) if wanted else (0, -1)
        data = self._read(low, high + 1).data
        if wanted.step == 1:
            return data
        picked = data[:: wanted.step]
        compact = self._use(lambda ranges: ranges.empty(len(picked)))
        compact[...] = picked
        return compact

    def _read(self, start: int, stop: int) -> Samples:
        return self._samples(lambda ranges: ranges.read(min(start, END), min(stop, END)))

    def samples_between(self, start: float | None, stop: float | None) -> Samples:
        """The samples that play from `start` until just before `stop`, in seconds. A gap in the track has none."""
        self._require_seeking("`samples_between`")
        return self._between(start, stop)

    def _between(self, start: float | None, stop: float | None) -> Samples:
        low, high = bounds(optional_seconds("start", start), optional_seconds("stop", stop))
        return self._samples(lambda ranges: ranges.between(low, high))

    def _number_at(self, time: float) -> int:
        """Of the first sample that plays at or after a time, or the length if none does."""
        return self._use(lambda ranges: ranges.locate(time).position)

    def _extent(self) -> tuple[float, float]:
        """When the first sample plays, and when the last has ended."""
        length = len(self)
        return self._use(lambda ranges: (ranges.time(0), ranges.time(length)))

    def _timed(self, start: float, out: NDArray[Any]) -> None:
        """Fill `out` with what plays from `start` on, and with silence where nothing does."""
        step = 1 / self._sample_rate
        with self._lock.get():
            stop = start + (len(out) + 1) * step
            ranges, (first, data) = self._use(lambda ranges: (ranges, ranges.between(start - step, stop)))
            self._check(ranges, first, len(data))
            out[...] = 0
            ranges.lay_out(first, data, start, out)

    def chunks(self, size: int) -> Iterator[Samples]:
        """All the samples in order, `size` at a time, in bounded memory. The source need not seek."""
        self._require_open()
        size = positive("size", size)
        if not self._source.seekable and not self._unread.acquire(blocking=False):
            raise NotSeekableError(f"{self._name} can't seek, so it can be read only once. {SEEK_REMEDY}")
        return self._chunks(size)

    def _chunks(self, size: int) -> Iterator[Samples]:
        start = 0
        while len(chunk := self._read(start, start + size)):
            start += len(chunk)
            yield chunk

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (sample for chunk in self.chunks(_ITERATION_CHUNK) for sample in chunk.data)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)


def read_audio(
    source: SourceLike,
    *,
    start: float | None = None,
    stop: float | None = None,
    **reader_options: Unpack[AudioReaderOptions],
) -> Samples:
    """The samples that play from `start` until just before `stop`, in seconds, or all of them.

    The other arguments are `AudioReader`'s. The source need not seek.
    """
    with AudioReader(source, **reader_options) as audio:
        return audio._between(start, stop)
