"""A StreamReader's audio: one decoder for a stream, and the outputs that it feeds."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Protocol

from mediaio._arrays.device import Array
from mediaio._audio.audio_edges import declared_end, is_tags, starts_the_file
from mediaio._audio.resampling import Audio, Resampler
from mediaio._demux.packet_reader import read_on
from mediaio._demux.picture_format import default_decoder
from mediaio._errors import ArgumentError, FormatError, warn
from mediaio._filters.running_graph import SAMPLE_TYPES, AudioFormat, Graph, audio_frame, sample_dtype, samples_of
from mediaio._index.frame_clock import LONGEST_SLIP
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.ffmpeg_options import ffmpeg_options
from mediaio._torchaudio.chunk_buffer import Buffer
from mediaio._torchaudio.seeking import Landing
from mediaio._torchaudio.stream_info import OutputAudioStream
from mediaio._torchaudio.stream_packets import StreamPackets
from mediaio_ext.convert.frame import default_layout
from mediaio_ext.decode.audio_block import AudioBlock
from mediaio_ext.decode.audio_decoder import AudioDecoder
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.stream_header import StreamHeader

# A container's times are rounded, and jitter. Only a larger difference from the count of samples is a gap.
_LEAST_GAP, _LEAST_GAP_SAMPLES = 0.02, 900


@dataclass(frozen=True)
class AudioRequest:
    """None leaves a property as it is."""

    description: str | None = None
    format: str | None = None
    sample_rate: int | None = None
    channels: int | None = None


class AudioOutput:
    """Samples of one format, through a graph if there is a description."""

    def __init__(self, header: StreamHeader, request: AudioRequest, buffer: Buffer, name: str) -> None:
        format = request.format
        if format is not None and (not isinstance(format, str) or format.removesuffix("p") not in SAMPLE_TYPES):
            raise ArgumentError(f"format={format!r} is not one of {', '.join(SAMPLE_TYPES)}, with or without a final p")
        self.buffer = buffer
        self._header, self._request, self._name = header, request, name
        self._settled = False
        self._prepare(header.sample_rate or 48000, header.channels or 2, header.sample_format or "fltp", 0)
        self.restart(-math.inf)

    def _prepare(self, sample_rate: int, channels: int, format: str, layout: int) -> None:
        wanted = self._request
        rate, count = wanted.sample_rate or sample_rate, wanted.channels or channels
        speakers = hex(layout) if layout else default_layout(count)
        self._format = result = AudioFormat(rate, count, speakers, wanted.format or format, Fraction(1, rate))
        if wanted.description is not None:
            (output,) = self._new_graph().outputs
            assert isinstance(output, AudioFormat)
            result = output
        options = [f"sample_fmts={wanted.format}"] * bool(wanted.format)
        options += [f"channel_layouts={wanted.channels}c"] * bool(wanted.channels)
        steps = [f"aresample={rate}"] * bool(wanted.sample_rate) + [f"aformat={':'.join(options)}"] * bool(options)
        text = wanted.description or ",".join(steps) or "anull"
        self.info = OutputAudioStream(
            self._header.index, text, "audio", result.format, float(result.sample_rate), result.channels
        )

    def _new_graph(self) -> Graph:
        return Graph.simple(self._request.description or "anull", self._format, name=self._name)

    def restart(self, start: float) -> None:
        """Forget everything. Nothing before `start` is wanted."""
        self.buffer.clear()
        self._start = start
        self._resampler: Resampler | None = None
        self._graph: Graph | None = None
        self._zero = 0.0  # the time of sample 0
        self._next = self._end = 0

    def take(self, block: AudioBlock, time: float, gap: float) -> Iterator[None]:
        """`gap` is the silence that the container has left out just before this block."""
        if not self._settled:
            self._settled = True
            stated = self._header.sample_format
            same = stated is not None and sample_dtype(stated) == block.data.dtype
            found = stated if stated and same else {v: k for k, v in SAMPLE_TYPES.items()}[block.data.dtype.name]
            self._prepare(block.sample_rate, block.data.shape[1], found, block.layout)
        if self._resampler is None:
            resampler = Resampler(self._format.sample_rate, self._format.channels, sample_dtype(self._format.format))
            # After a seek, samples fall on the grid that a decode from the start would give them.
            first = round(time * block.sample_rate) if self._start > -math.inf and time > 0 else 0
            aligned, self._next = resampler.start_from(first, block.sample_rate)
            if aligned - first >= len(block.data):
                return
            block, self._zero = block._replace(data=block.data[aligned - first :]), time - first / block.sample_rate
            self._resampler, gap = resampler, 0
            self._graph = None if self._request.description is None else self._new_graph()
        self._zero += gap
        yield from self._pass_on(self._resampler.convert(block))

    def _pass_on(self, samples: Audio) -> Iterator[None]:
        rate = self._format.sample_rate
        early = max((self._start - self._zero) * rate - self._next, 0)
        first, self._next = self._next + math.ceil(early - 1e-6), self._next + len(samples)
        samples, time = samples[max(len(samples) - (self._next - first), 0) :], self._zero + first / rate
        if not len(samples):
            return
        if self._graph is None:
            yield from self._store(samples, time, rate)
            return
        self._graph.push(audio_frame(samples, self._format, round(time * rate)))
        self._end = round(time * rate) + len(samples)
        yield from self._drain(self._graph)

    def _drain(self, graph: Graph) -> Iterator[None]:
        for frame in graph.ready():
            time = math.nan if frame.pts is None else float(frame.pts * graph.outputs[0].time_base)
            yield from self._store(samples_of(frame), time, frame.sample_rate)

    def _store(self, samples: Audio, time: float, rate: int) -> Iterator[None]:
        done = 0
        while done < len(samples):
            part, at = self.buffer.reserve(samples.shape[1:], sample_dtype(self.info.format), len(samples) - done)
            count = min(len(part) - at, len(samples) - done)
            part[at : at + count] = samples[done : done + count]
            if self.buffer.commit(count, time + done / rate):
                yield
            done += count

    def finish(self) -> Iterator[None]:
        if self._resampler is not None:
            yield from self._pass_on(self._resampler.flush())
        if self._graph is not None:
            self._graph.end(self._end)
            yield from self._drain(self._graph)

    def deliver(self, array: Array) -> Array:
        return array


class BlockTaker(Protocol):
    """What an AudioOutput does, for those who don't want chunks."""

    def take(self, block: AudioBlock, time: float, gap: float) -> Iterable[None]: ...
    def finish(self) -> Iterable[None]: ...


class AudioDecoding:
    """Its generators yield whenever an output has completed a chunk."""

    def __init__(
        self, packets: StreamPackets, header: StreamHeader, decoder: str | None, options: Mapping[str, Any]
    ) -> None:
        self.stream = header.index
        self.outputs: list[BlockTaker] = []
        self._packets, self._header, self._name = packets, header, packets.name
        codec = packets.codecs[header.index]
        self._decoder_name = default_decoder(codec, self._name, "audio") if decoder is None else decoder
        if self._decoder_name not in codec.decoders():
            names = ", ".join(map(repr, codec.decoders()))
            raise ArgumentError(f"{self._name}: decoder={decoder!r} can't decode {codec.name}; use {names}")
        self._options = ffmpeg_options(options)
        self.key: object = header.index, self._decoder_name, self._options
        self._warned, self._tick = False, header.time_base.as_integer_ratio()
        self._starts_the_file = starts_the_file(packets.container, packets.headers, header)
        self._declared_end = declared_end(packets.container, header)
        self._origin = None if packets.fresh else float(packets.start or 0)
        with translated(self._name, ArgumentError if options else FormatError):
            self.restart(Landing())
        if unknown := self._decoder.unused_options:
            raise ArgumentError(f"{self._name}: {self._decoder_name} has no option {unknown[0]!r}")

    def _new_decoder(self) -> AudioDecoder:
        codec = self._packets.codecs[self.stream]
        return AudioDecoder(codec, self._decoder_name, self._header.time_base, self._options)

    def restart(self, landing: Landing) -> None:
        self._decoder = self._new_decoder()
        self._time: float | None = None
        self._refusal: str | None = None
        self._shift = landing.shift
        if self._origin is None and self.stream in landing.midway:
            self._origin = self._origin_from(self._first_block())

    def _first_block(self) -> AudioBlock | None:
        container, decoder = self._packets.open_container(), self._new_decoder()
        for _ in range(64):
            read_on(container, batch := Packets(1), self.stream, 1)
            if blocks := decoder.decode(batch).blocks:
                return blocks[0]
        return None

    def _origin_from(self, first: AudioBlock | None) -> float:
        start = float(self._packets.start or 0)
        if first is None or first.pts is None:
            return start
        time = float(first.pts * self._header.time_base)
        return time if self._starts_the_file else min(start, time)

    def feed(self, batch: Packets) -> Iterator[None]:
        blocks, _, error = self._decoder.decode(batch)
        if error is not None and not is_tags(batch.data(0)):
            self._refusal = error
            # Decoders refuse the first packets after a seek, which refer to earlier ones.
            if self._time is not None:
                self._warn(f"audio that can't be decoded is left out, first at {self._time:.3f} s: {error}")
        yield from self._hand_out(blocks)

    def _warn(self, problem: str) -> None:
        if not self._warned:
            self._warned = True
            warn(f"{self._name}: {problem}")

    def finish(self) -> Iterator[None]:
        yield from self._hand_out(self._decoder.drain())
        if self._time is None and self._refusal is not None:
            self._warn(f"its audio can't be decoded, and is left out: {self._refusal}")
        for output in tuple(self.outputs):
            yield from output.finish()

    def _hand_out(self, blocks: list[AudioBlock]) -> Iterator[None]:
        for block in map(self._without_padding, blocks):
            time, gap = self._place(block)
            self._time = time + len(block.data) / block.sample_rate
            for output in tuple(self.outputs):
                yield from output.take(block, time, gap)

    def _place(self, block: AudioBlock) -> tuple[float, float]:
        if self._origin is None:
            self._origin = self._origin_from(block)
        if block.pts is None:
            return self._time or 0.0, 0.0
        stated = block.pts * self._tick[0] / self._tick[1] - self._origin - self._shift
        if self._time is None:
            return stated, 0.0
        gap = stated - self._time
        if gap > max(_LEAST_GAP, _LEAST_GAP_SAMPLES / block.sample_rate):
            return stated, gap
        if gap < -LONGEST_SLIP:
            self._shift += gap  # a clock that restarts is continued
        return self._time, 0.0

    def _without_padding(self, block: AudioBlock) -> AudioBlock:
        if block.pts is None or self._declared_end is None:
            return block
        room = round((self._declared_end - block.pts) * self._tick[0] * block.sample_rate / self._tick[1])
        return block._replace(data=block.data[:room]) if 0 < room < len(block.data) else block
