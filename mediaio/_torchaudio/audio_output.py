"""One audio output of a StreamReader: from the stream's samples, perhaps through a graph, into chunks."""

from __future__ import annotations

import math
from collections import deque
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

# With a reader of its own, up to so many seconds are decoded at a time.
_AHEAD = 1.0


class AudioOutput:
    """A StreamReader's audio output.

    None leaves a property as it is. Its generators yield whenever a chunk is complete.
    """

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
        self._flow: AudioFlow | None = None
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
        """Forget everything, and go on from a time, or from where the shared reader is.

        Packets cost far less to decode together, so in a local file it reads ahead with a reader of its own.
        """
        self.buffer.clear()
        reader, self._start = self._reader, start
        self.position, self.ended = start or 0.0, False
        self.independent = start is not None or (reader.can_index and not reader.source.remote)
        self._decoded: deque[tuple[float, Audio]] = deque()
        self._graph: Graph | None = None
        self._begun, self._end = False, 0
        if not self.independent:
            self._flow = self._new_flow(SharedPackets(reader, self.stream))
        elif self._flow is not None and self._flow.packets.seekable:
            self._flow.restart(start or -math.inf)
        else:
            self._flow = None

    def _new_flow(self, packets: StreamPackets) -> AudioFlow:
        flow = AudioFlow(packets, self._options, self._warn, **self._wanted)
        flow.restart(self._start or -math.inf)
        return flow

    def feed(self, batch: Packets | None) -> Iterator[None]:
        """A shared packet, or None at the end. They wait until they make a chunk."""
        assert self._flow is not None and isinstance(self._flow.packets, SharedPackets)
        self._flow.packets.add(batch)
        return self.collect(partial=batch is None or self._description is not None)

    def collect(self, *, partial: bool = False, guesses: bool = False) -> Iterator[None]:
        """Move the shared packets that have been read to the buffer, if they complete a chunk or with `partial`."""
        flow = self._flow
        if self.independent or flow is None:
            return
        if partial or flow.queued * self.info.sample_rate >= self.buffer.room or (guesses and flow.is_undecided):
            for time, samples in flow.pull(_AHEAD, guesses=guesses):
                yield from self._pass_on(flow, time, samples)
            yield from self._end_if_due(flow)

    def step(self) -> Iterator[None]:
        """Move a packet's worth of what its own reader gives to the buffer."""
        source, decoded = self._reader.source, self._decoded
        flow = self._flow = self._flow or self._new_flow(StreamPackets.open(source, "audio", self.stream))
        if not decoded:
            decoded += flow.pull(min(self.position - (self._start or 0), _AHEAD))
        # After a gap, the other streams first catch up.
        if decoded and flow.ranges is not None and decoded[0][0] <= self.position + _AHEAD / 10:
            time, samples = decoded.popleft()
            track, rate = flow.ranges.track, flow.ranges.sample_rate
            if (count := -(-track.frame * rate // track.format.sample_rate)) < len(samples):
                decoded.appendleft((time + count / rate, samples[count:]))
            yield from self._pass_on(flow, time, samples[:count])
        if decoded:
            self.position = decoded[0][0]
        else:
            yield from self._end_if_due(flow)

    def _pass_on(self, flow: AudioFlow, time: float, samples: Audio) -> Iterator[None]:
        if not self._begun and (ranges := flow.ranges) is not None:
            found = {dtype: name for name, dtype in SAMPLE_TYPES.items()}[ranges.dtype.name]
            self._prepare(ranges.sample_rate, ranges.channels, ranges.track.format.layout, found)
            self._begun, self._graph = True, None if self._description is None else self._new_graph()
        rate = self._format.sample_rate
        self.position = time + len(samples) / rate
        if self._graph is None:
            return self.buffer.add(samples, time, rate)
        self._graph.push(audio_frame(samples, self._format, round(time * rate)))
        self._end = round(time * rate) + len(samples)
        return self._drain(self._graph)

    def _end_if_due(self, flow: AudioFlow) -> Iterator[None]:
        if flow.ended and not self.ended:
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
