"""Streams as libraries that are closer to FFmpeg see them: its best stream, its mix, and the container's times."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mediaio._audio.resampling import mixing_matrix
from mediaio._demux.packet_reader import PacketReader
from mediaio._demux.stream_choice import best_stream
from mediaio._demux.stream_packets import StreamPackets
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.source import Source, SourceOptions
from mediaio._io.source_opening import open_source
from mediaio._read.audio_reader import AudioReader
from mediaio._read.read_clip import spooled
from mediaio._read.samples import Samples
from mediaio._read.video_reader import VideoReader
from mediaio._types import Floats
from mediaio._write.encoders import all_encoders
from mediaio_ext.convert.resample import speaker_matrix

_Reader = TypeVar("_Reader", VideoReader, AudioReader)


def open_seekable(source: Any) -> Source:
    """Any of mediaio's sources, or a tensor of bytes. One that can't seek is read into memory."""
    return spooled(open_source(source.numpy() if hasattr(source, "numpy") else source, SourceOptions()))


def packets_of(reader: VideoReader | AudioReader) -> StreamPackets:
    """The stream that a reader has open, with its header and its container's."""
    if isinstance(reader, VideoReader):
        return reader._open_access().video.packets
    return reader._use(lambda ranges: ranges.track.stream)


def probed(source: Source) -> PacketReader:
    """With all that `avformat_find_stream_info` tells, which the readers spare themselves for an MP4."""
    with translated(source.name):
        return PacketReader(source)


def open_best(kind: Callable[..., _Reader], source: Any, stream: int | None, **options: Any) -> _Reader:
    """A reader of `stream`, or else of FFmpeg's best. Only a file that has a choice is probed for it."""
    with ExitStack() as on_failure:
        on_failure.callback((opened := open_seekable(source)).close)
        reader = kind(opened, stream=stream, **options)
        with translated(opened.name):
            header, headers = (packets := packets_of(reader)).header, packets.reader.headers
        if stream is None and sum(other.media_type == header.media_type for other in headers) > 1:
            best = best_stream(probed(opened).headers, header.media_type)
            if best is not None and best.index != header.index:
                reader = kind(opened, stream=best.index, **options)
        on_failure.pop_all()
        return reader


def mixing_gain(reader: AudioReader) -> float:
    """What turns a reader's mix, which can't clip, into libswresample's of floats: 1.41 for stereo to mono."""
    block = reader._use(lambda ranges: ranges.track.format)
    mix = block.layout, block.data.shape[1], reader.channels
    if mix[1] == mix[2] or (weights := speaker_matrix(*mix, math.inf)) is None:
        return 1.0
    gain = float(np.abs(weights).sum(1).max())
    return gain if gain and np.allclose(weights, gain * mixing_matrix(*mix)) else 1.0


def sort_options(options: Mapping[str, Any] | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those that some encoder has, and the rest. FFmpeg's callers take one dict, and let each part pick from it."""
    given, encoders = dict(options or {}), all_encoders().values()
    own = {key: value for key, value in given.items() if any(key in traits.options for traits in encoders)}
    return own, {key: value for key, value in given.items() if key not in own}


def channels_first(samples: Samples, gain: float = 1.0) -> NDArray[Any]:
    """Compact, of shape (channels, samples)."""
    data = samples.data.T
    return np.ascontiguousarray(data) if gain == 1 else np.multiply(data, gain, order="C")


@dataclass(frozen=True)
class ContainerClock:
    """The offset between mediaio's times, which count from the start of the file, and a stream's own."""

    zero: float
    """The container's time, in seconds, of the start of the file."""
    time_base: Fraction

    @classmethod
    def of(cls, reader: VideoReader | AudioReader) -> Self:
        packets = packets_of(reader)
        if isinstance(reader, VideoReader):
            return cls(float(packets.reader.start or 0), packets.header.time_base)
        return cls(reader._use(lambda ranges: ranges.track.clock.zero), packets.header.time_base)

    def ticks(self, seconds: ArrayLike) -> Floats:
        """Whole numbers, but for a time that mediaio has put between ticks because the container's were tied."""
        ticks = (np.asarray(seconds, np.float64) + self.zero) * self.time_base.denominator / self.time_base.numerator
        return np.where(np.abs(ticks - np.rint(ticks)) < 1e-3, np.rint(ticks), ticks)

    def seconds(self, ticks: Any) -> Any:
        """Rounded as FFmpeg's callers round it, so that their times compare equal."""
        return ticks * self.time_base.numerator / self.time_base.denominator
