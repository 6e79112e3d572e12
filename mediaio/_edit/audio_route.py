"""An audio stream that is decoded once, and encoded for each piece that wants some of it."""

from __future__ import annotations

import math
from collections.abc import Callable

from mediaio._audio.audio_flow import AudioFlow
from mediaio._audio.resampling import Audio
from mediaio._decode.decode_options import DecodeOptions
from mediaio._demux.stream_packets import SharedPackets, StreamPackets
from mediaio._edit.route import Cut, Route, StreamFeed
from mediaio._edit.sample_writer import BATCH, SampleWriter
from mediaio._write.output_file import LEEWAY, OutputTrack
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.stream_header import StreamHeader

# Decoding so many seconds costs about as much as seeking past them.
_NEAR = 2.0


class EncodedAudio(Route):
    """The route of a re-encoded audio stream. An `AudioFeed` gives it samples."""

    is_decoded = True

    def __init__(self, header: StreamHeader, track: OutputTrack, cut: Cut, writer: SampleWriter) -> None:
        super().__init__(header, track, cut)
        self.writer = writer

    def take(self, samples: Audio, time: float) -> None:
        cut, rate = self.cut, self.writer.format.sample_rate
        stop = math.ceil(min((cut.stop - time) * rate - 1e-4, len(samples)))
        first = max(math.ceil((cut.start - time) * rate - 1e-4), 0) if cut.start else 0
        self.done |= stop < len(samples)
        if stop > first:
            if cut.alone and self.position == -math.inf:
                self.start = time + first / rate
            self.writer.add(samples[first:stop], time + first / rate - self.start + cut.offset)
            self.position = time + stop / rate


class AudioFeed(StreamFeed[EncodedAudio]):
    """Decodes an audio stream, in the format of the first route's writer."""

    def __init__(self, first: EncodedAudio, reach: Callable[[float], None], *, independent: bool) -> None:
        super().__init__(first, reach, independent=independent)
        cut, format, stream = first.cut, first.writer.format, first.header.index
        self._rate, self._shift = format.sample_rate, 0.0 if independent else cut.shift
        packets = (
            StreamPackets.open(cut.reader.source, "audio", stream) if independent else SharedPackets(cut.reader, stream)
        )
        wanted = {"sample_rate": self._rate, "channels": format.channels, "dtype": first.writer.dtype}
        self._flow = AudioFlow(packets, DecodeOptions(), cut.problems.add, **wanted)
        self._flow.restart(cut.start + self._shift if cut.start else -math.inf)
        self._sought, self._pulls = cut.start, math.ceil(first.writer.head_start / BATCH) + 1
        self._locating = first.writer.stage if independent and cut.start > _NEAR else None
        if self._locating is not None:
            self.position = cut.start + LEEWAY  # The other streams go on meanwhile.
            self._locating.put(self._locate)

    def _locate(self) -> None:
        """That counts the samples before the start, so it is done on the encoder's thread, which has no work yet."""
        self._flow.locate()
        self.position = -math.inf

    def _await_start(self) -> None:
        if (stage := self._locating) is not None:
            self._locating = None
            stage.drain()

    def finish(self) -> None:
        self._await_start()
        super().finish()

    def feed(self, batch: Packets | None) -> None:
        assert isinstance(self._flow.packets, SharedPackets)
        self._flow.packets.add(batch)
        if batch is None or 2 * self._flow.queued * self._rate >= BATCH:
            self._pull()

    def step(self) -> None:
        self._await_start()
        start = min(route.cut.start for route in self.routes if not route.done)
        if start > max(self.position, self._sought) + _NEAR:
            self._flow.restart(start)
            self._sought = start
        # An encoder of sound has one thread, and may take the longest. So its first batch does not wait for pictures.
        pulls, self._pulls = self._pulls, 1
        for _ in range(pulls):
            if self.is_wanted:
                self._pull()

    def _pull(self) -> None:
        for time, samples in self._flow.pull(BATCH / self._rate):
            self.position = time - self._shift + len(samples) / self._rate
            for route in self._takers():
                route.take(samples, time - self._shift)
        if self._flow.ended:
            self._end()
