"""An audio stream that is decoded and encoded again."""

from __future__ import annotations

import dataclasses
import math
from fractions import Fraction
from functools import partial

import numpy as np

from mediaio._audio.audio_flow import AudioFlow
from mediaio._audio.resampling import Audio
from mediaio._decode.decode_options import DecodeOptions
from mediaio._demux.stream_packets import SharedPackets, StreamPackets
from mediaio._edit.route import Cut, Route
from mediaio._edit.stages import StagePipeline
from mediaio._filters.running_graph import AudioFormat, sample_dtype
from mediaio._index.frame_clock import LONGEST_SLIP
from mediaio._write.audio_encoder import AudioEncoder, AudioEncoding
from mediaio._write.containers import has_even_rate
from mediaio._write.output_file import OutputTrack
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.stream_header import StreamHeader

# Samples go to the encoder's thread at least so many at a time, since waking it costs as much as a packet.
_BATCH = 16384
_DEPTH = 4
_FORMATS = {"u8": "s16", "s16": "s16", "s32": "s32", "s64": "dbl", "dbl": "dbl"}


class EncodedAudio(Route):
    """The route of a re-encoded audio stream.

    Gaps become silence. Where samples overlap, the later are kept, as in a clip's audio.
    """

    def __init__(
        self,
        header: StreamHeader,
        track: OutputTrack,
        cut: Cut,
        settings: AudioEncoding,
        pipeline: StagePipeline,
        *,
        independent: bool,
    ) -> None:
        super().__init__(header, track, cut)
        reader, rate, layout = cut.reader, header.sample_rate, cut.reader.codecs[header.index].layout
        format = _FORMATS.get((header.sample_format or "").removesuffix("p"), "flt")
        if format == "flt" and settings.codec is None and track.output.container.name in ("wav", "w64"):
            settings = dataclasses.replace(settings, codec="pcm_s16le")  # which, unlike floats, everything reads
        self._format = AudioFormat(rate, header.channels, layout, format, Fraction(1, rate))
        self._dtype = sample_dtype(format)
        self._encoder: AudioEncoder | None = AudioEncoder(track, settings, self._format)
        self._stage = pipeline.encoder(_DEPTH)
        self._pending: list[Audio] = []
        self._sent = self._next = 0
        # A live receiver can't wait to see whether later samples overlap these, and loses those instead.
        self._held = math.ceil(LONGEST_SLIP * rate) if track.output.seekable else 0
        self._begun, self.independent = False, independent
        self._shift = 0.0 if independent else cut.shift
        packets = (
            StreamPackets.open(reader.source, "audio", header.index)
            if independent
            else SharedPackets(reader, header.index)
        )
        wanted = {"sample_rate": rate, "channels": header.channels, "dtype": self._dtype}
        self._flow = AudioFlow(packets, DecodeOptions(), cut.problems.add, **wanted)
        self._flow.restart(cut.start + self._shift if cut.start else -math.inf)

    def feed(self, batch: Packets | None) -> None:
        assert isinstance(self._flow.packets, SharedPackets)
        self._flow.packets.add(batch)
        if batch is None or 2 * self._flow.queued * self._format.sample_rate >= _BATCH:
            self.step()

    def step(self) -> None:
        for time, samples in self._flow.pull(_BATCH / self._format.sample_rate):
            self._add(samples, time - self._shift)
        self.done |= self._flow.ended

    def _add(self, samples: Audio, time: float) -> None:
        cut, rate = self._cut, self._format.sample_rate
        stop = math.ceil(min((cut.stop - time) * rate - 1e-4, len(samples)))
        self.done |= stop < len(samples)
        if stop <= 0:
            return
        if cut.alone and not self._begun:
            self.start = time
        at = math.floor((time - self.start) * rate + 1e-4)
        if not self._begun and not has_even_rate(self.track.output.container):
            self._sent = self._next = at
        self._begun = True
        while at - self._next > 1:
            self._queue(np.zeros((min(at - self._next, _BATCH), self._format.channels), self._dtype))
        if self._next - at > 1 and self._pending:
            self._next = max(at, self._sent)
            self._pending = [np.concatenate(self._pending)[: self._next - self._sent]]
        self._queue(samples[self._next - at if self._next - at > 1 else 0 : stop])
        self.position = time + stop / rate

    def _queue(self, samples: Audio) -> None:
        self._pending.append(samples)
        self._next += len(samples)
        if self._next - self._sent >= _BATCH + self._held:
            self._send(self._held)

    def _send(self, held: int) -> None:
        assert self._encoder is not None
        if (count := self._next - self._sent - held) > 0:
            samples = np.concatenate(self._pending)
            self._stage.put(partial(self._encoder.write_array, samples[:count], self._sent))
            self._pending, self._sent = [samples[count:]], self._sent + count

    def finish(self) -> None:
        if not self.done:
            self.feed(None)
        self._send(0)

    def close(self) -> None:
        encoder, self._encoder = self._encoder, None
        if encoder is not None:
            encoder.finish()
