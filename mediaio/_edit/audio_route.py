"""An audio stream that is decoded and encoded again."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable
from fractions import Fraction
from functools import partial

import numpy as np

from mediaio._audio.audio_settings import AudioSettings
from mediaio._audio.resampling import Audio, Resampler
from mediaio._edit.route import Cut, Route, exhaust
from mediaio._edit.stages import StagePipeline
from mediaio._edit.trimmed_source import TrimmedSource
from mediaio._filters.running_graph import AudioFormat, sample_dtype
from mediaio._read.audio_reader import AudioReader
from mediaio._torchaudio.audio_output import AudioDecoding
from mediaio._write.audio_encoder import AudioEncoder, AudioEncoding, check_audio
from mediaio._write.containers import has_even_rate
from mediaio._write.output_file import OutputTrack
from mediaio_ext.decode.audio_block import AudioBlock
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.stream_header import StreamHeader

# Samples go to the encoder's thread at least so many at a time, since waking it costs as much as a packet.
_BATCH = 16384
_DEPTH = 4
# A gap in the track is placed to within so many samples.
_STEP = 2048
_FORMATS = {"u8": "s16", "s16": "s16", "s32": "s32", "s64": "dbl", "dbl": "dbl"}
# These codecs know 5.1 only with its last pair at the back.
_WITHOUT_SIDES = ("aac", "opus", "vorbis")


class _Encoded(Route):
    def __init__(
        self,
        source: TrimmedSource,
        header: StreamHeader,
        track: OutputTrack,
        cut: Cut,
        settings: AudioEncoding,
        pipeline: StagePipeline,
    ) -> None:
        super().__init__(source, header, track, cut)
        rate, layout = header.sample_rate, source.codecs[header.index].layout
        format = _FORMATS.get((header.sample_format or "").removesuffix("p"), "flt")
        if format == "flt" and settings.codec is None and track.output.container.name in ("wav", "w64"):
            settings = dataclasses.replace(settings, codec="pcm_s16le")  # which, unlike floats, everything reads
        if check_audio(settings, track.output, format).codec in _WITHOUT_SIDES:
            layout = layout.removesuffix("(side)")
        self._format = AudioFormat(rate, header.channels, layout, format, Fraction(1, rate))
        self._dtype = sample_dtype(format)
        self._encoder: AudioEncoder | None = AudioEncoder(track, settings, self._format)
        self._stage = pipeline.encoder(_DEPTH)
        self._pending: list[Audio] = []
        self._sent = self._next = 0
        self._begun = False
        self._open()

    def _open(self) -> None:
        raise NotImplementedError

    def _add(self, samples: Audio, time: float) -> None:
        """Samples, the first of which plays at a time. Those outside the cut are left out, and gaps become silence."""
        cut, rate = self._cut, self._format.sample_rate
        first = math.ceil(max((cut.start - time) * rate - 1e-4, 0))
        stop = math.ceil(min((cut.stop - time) * rate - 1e-4, len(samples)))
        self.done |= stop < len(samples)
        if first >= stop:
            return
        time += first / rate
        if cut.alone and not self._begun:
            self.start = time
        at = math.floor((time - self.start) * rate + 1e-4)
        if not self._begun and not has_even_rate(self.track.output.container):
            self._sent = self._next = at
        self._begun = True
        while at - self._next > 1:
            self._queue(np.zeros((min(at - self._next, _BATCH), self._format.channels), self._dtype))
        self._queue(samples[first:stop])
        self.position = time + (stop - first) / rate

    def _queue(self, samples: Audio) -> None:
        self._pending.append(samples)
        self._next += len(samples)
        if self._next - self._sent >= _BATCH:
            self._send()

    def _send(self) -> None:
        assert self._encoder is not None
        if self._pending:
            self._stage.put(partial(self._encoder.write_array, np.concatenate(self._pending), self._sent))
        self._pending, self._sent = [], self._next

    def close(self) -> None:
        encoder, self._encoder = self._encoder, None
        if encoder is not None:
            encoder.finish()


class StreamedAudio(_Encoded):
    """Decodes the packets of the one pass, which must have begun at the start of the file."""

    def _open(self) -> None:
        self._decoding = AudioDecoding(self._source, self.header, None, {})
        self._decoding.outputs.append(_Blocks(self))

    def feed(self, batch: Packets) -> None:
        exhaust(self._decoding.feed(batch))

    def finish(self) -> None:
        exhaust(self._decoding.finish())
        self._decoding.outputs.clear()
        self._send()


class _Blocks:
    """Brings the decoder's blocks, whose format may change, to the stream's first."""

    def __init__(self, lane: StreamedAudio) -> None:
        self._add, self._rate = lane._add, lane._format.sample_rate
        self._resampler = Resampler(self._rate, lane._format.channels, lane._dtype)
        self._zero: float | None = None
        self._count = 0

    def take(self, block: AudioBlock, time: float, gap: float) -> Iterable[None]:
        self._zero = time if self._zero is None else self._zero + gap
        return self._pass_on(self._resampler.convert(block))

    def finish(self) -> Iterable[None]:
        return self._pass_on(self._resampler.flush())

    def _pass_on(self, samples: Audio) -> Iterable[None]:
        self._add(samples, (self._zero or 0) + self._count / self._rate)
        self._count += len(samples)
        return ()


class SoughtAudio(_Encoded):
    """Reads beside the one pass. After a seek, a container's rounded times can't say which sample is which."""

    def _open(self) -> None:
        format, opening = self._format, self._source.open_container.keywords
        settings = AudioSettings(
            self.header.index, format.sample_rate, format.channels, self._dtype, on_error="silence", **opening
        )
        self._chunks = AudioReader._over(self._source.source, settings)._chunks_from(self._cut.start, _STEP)

    def catch_up(self, time: float) -> None:
        while not self.done and self.position < time:
            if (chunk := next(self._chunks, None)) is None:
                self.done = True
            else:
                self._add(chunk.data, chunk.pts)

    def finish(self) -> None:
        self.catch_up(math.inf)
        self._send()
