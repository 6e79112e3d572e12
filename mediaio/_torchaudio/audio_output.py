"""One audio output of a StreamReader: from the stream's samples, perhaps through a graph, into chunks."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from fractions import Fraction

from mediaio._arrays.device import Array
from mediaio._audio.audio_flow import AudioFlow
from mediaio._audio.audio_track import open_decoder
from mediaio._audio.resampling import Audio
from mediaio._decode.decode_options import DecodeOptions
from mediaio._demux.packet_reader import PacketReader
from mediaio._demux.stream_packets import SharedPackets, StreamPackets
from mediaio._errors import ArgumentError, FormatError
from mediaio._filters.running_graph import SAMPLE_TYPES, AudioFormat, Graph, audio_frame, sample_dtype, samples_of
from mediaio._io.ffmpeg_errors import translated
from mediaio._torchaudio.chunk_buffer import ChunkBuffer
from mediaio._torchaudio.stream_info import OutputAudioStream
from mediaio_ext.convert.frame import default_layout
from mediaio_ext.demux.packets import Packets

# After a seek, so many seconds are decoded at a time.
_STEP = 0.25


class AudioOutput:
    """None leaves a property as it is. Its generators yield whenever a chunk is complete."""

    def __init__(
        self,
        reader: PacketReader,
        options: DecodeOptions,
        buffer: ChunkBuffer,
        warn: Callable[[str], None],
        *,
        description: str | None = None,
        format: str | None = None,
        sample_rate: int | None = None,
        channels: int | None = None,
    ) -> None:
        if format is not None and (not isinstance(format, str) or format.removesuffix("p") not in SAMPLE_TYPES):
            raise ArgumentError(f"format={format!r} is not one of {', '.join(SAMPLE_TYPES)}, with or without a final p")
        assert options.stream is not None
        self.buffer, self.stream = buffer, options.stream
        self._reader, self._options, self._warn, self._header = reader, options, warn, reader.headers[self.stream]
        self._description, self._named = description, format
        self._wanted = {"sample_rate": sample_rate, "channels": channels, "dtype": format and sample_dtype(format)}
        with translated(reader.name, ArgumentError if options.codec_options else FormatError):
            unknown = open_decoder(StreamPackets(reader, self.stream), options).unused_options
        if unknown:
            raise ArgumentError(f"{reader.name}: the {self._header.codec} decoder has no option {unknown[0]!r}")
        steps = [f"sample_fmts={format}"] * bool(format) + [f"channel_layouts={channels}c"] * bool(channels)
        steps = [f"aresample={sample_rate}"] * bool(sample_rate) + [f"aformat={':'.join(steps)}"] * bool(steps)
        self._text = description or ",".join(steps) or "anull"
        self._prepare(sample_rate or self._header.sample_rate or 48000, channels or self._header.channels or 2, 0)
        self.restart(None)

    def _prepare(self, rate: int, channels: int, layout: int, found: str | None = None) -> None:
        speakers, format = hex(layout) if layout else default_layout(channels), self._header.sample_format or "fltp"
        format = self._named or (format if found in (None, format.removesuffix("p")) else found) or format
        self._format = result = AudioFormat(rate, channels, speakers, format, Fraction(1, rate))
        if self._description is not None:
            (output,) = self._new_graph().outputs
            assert isinstance(output, AudioFormat)
            result = output
        self.info = OutputAudioStream(
            self.stream, self._text, "audio", result.format, float(result.sample_rate), result.channels
        )

    def _new_graph(self) -> Graph:
        return Graph.simple(self._description or "anull", self._format, name=self._reader.name)

    def restart(self, start: float | None) -> None:
        """Forget everything, and go on with the shared reader's packets, or from a time with a reader of its own."""
        self.buffer.clear()
        self.position, self.ended = start or 0.0, False
        self._graph: Graph | None = None
        self._begun, self._end = False, 0
        if start is None:
            self._flow = self._new_flow(SharedPackets(self._reader, self.stream))
            return
        if not self._flow.packets.seekable:
            self._flow = self._new_flow(StreamPackets.open(self._reader.source, "audio", self.stream))
        self._flow.restart(start)

    def _new_flow(self, packets: StreamPackets) -> AudioFlow:
        return AudioFlow(packets, self._options, self._warn, **self._wanted)

    def feed(self, batch: Packets | None) -> Iterator[None]:
        """A shared packet, or None at the end. They cost less to decode together, so they wait for a chunk."""
        assert isinstance(self._flow.packets, SharedPackets)
        self._flow.packets.add(batch)
        if batch is None or 2 * self._flow.queued * self.info.sample_rate >= self.buffer.room or self._description:
            yield from self.collect()

    def step(self) -> Iterator[None]:
        """Decode a little with its own reader."""
        return self._pass_on(self._flow.pull(_STEP))

    def collect(self, *, partial: bool = False, guesses: bool = False) -> Iterator[None]:
        """Move what has been read to the buffer."""
        return iter(()) if self._flow.packets.seekable else self._pass_on(self._flow.pull(_STEP, guesses=guesses))

    def _pass_on(self, pieces: list[tuple[float, Audio]]) -> Iterator[None]:
        if pieces and not self._begun and (ranges := self._flow.ranges) is not None:
            found = {dtype: name for name, dtype in SAMPLE_TYPES.items()}[ranges.dtype.name]
            self._prepare(ranges.sample_rate, ranges.channels, ranges.track.format.layout, found)
            self._begun, self._graph = True, None if self._description is None else self._new_graph()
        rate = self._format.sample_rate
        for time, samples in pieces:
            self.position = time + len(samples) / rate
            if self._graph is None:
                yield from self.buffer.add(samples, time, rate)
            else:
                self._graph.push(audio_frame(samples, self._format, round(time * rate)))
                self._end = round(time * rate) + len(samples)
                yield from self._drain(self._graph)
        if self._flow.ended and not self.ended:
            self.ended = True
            if self._graph is not None:
                self._graph.end(self._end)
                yield from self._drain(self._graph)

    def _drain(self, graph: Graph) -> Iterator[None]:
        for frame in graph.ready():
            time = math.nan if frame.pts is None else float(frame.pts * graph.outputs[0].time_base)
            yield from self.buffer.add(samples_of(frame), time, frame.sample_rate)

    def deliver(self, array: Array) -> Array:
        return array
