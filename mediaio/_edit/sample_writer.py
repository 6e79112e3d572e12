"""From stretches of sound, each with its place, to an audio track."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from fractions import Fraction
from functools import partial

import numpy as np

from mediaio._audio.resampling import Audio
from mediaio._edit.stages import StagePipeline
from mediaio._filters.running_graph import AudioFormat, sample_dtype
from mediaio._index.frame_clock import LONGEST_SLIP
from mediaio._write.audio_encoder import AudioEncoder, AudioEncoding
from mediaio._write.containers import has_even_rate
from mediaio._write.output_file import OutputTrack
from mediaio_ext.demux.stream_header import StreamHeader

BATCH = 16384
"""Samples go to the encoder's thread at least so many at a time, since waking it costs as much as a packet."""
_DEPTH = 2
_FORMATS = {"u8": "s16", "s16": "s16", "s32": "s32", "s64": "dbl", "dbl": "dbl"}


def common_format(headers: Sequence[StreamHeader], layout: str, sample_rate: int | None = None) -> AudioFormat:
    """What these streams are all decoded to: the first one's rate, and enough channels and precision for any."""
    formats = {_FORMATS.get((header.sample_format or "").removesuffix("p"), "flt") for header in headers}
    format = next(one for one in ("dbl", "flt", "s32", "s16") if one in formats)
    rate = sample_rate or headers[0].sample_rate
    return AudioFormat(rate, max(header.channels for header in headers), layout, format, Fraction(1, rate))


class SampleWriter:
    """Encodes an edit's audio track, on a thread of its own.

    Gaps become silence. Where samples overlap, the later are kept, as in a clip's audio. A track that is `fitted` runs
    from 0 until `end_at` says.
    """

    def __init__(
        self, track: OutputTrack, settings: AudioEncoding, format: AudioFormat, pipeline: StagePipeline, *, fitted: bool
    ) -> None:
        container = track.output.container
        if format.format == "flt" and settings.codec is None and container.name in ("wav", "w64"):
            settings = dataclasses.replace(settings, codec="pcm_s16le")  # which, unlike floats, everything reads
        self.format, self.dtype = format, sample_dtype(format.format)
        self._encoder: AudioEncoder | None = AudioEncoder(track, settings, format)
        self.stage = pipeline.encoder(_DEPTH)
        self._pending: list[Audio] = []
        self._sent = self._next = 0
        # A live receiver can't wait to see whether later samples overlap these, and loses those instead.
        self._held = math.ceil(LONGEST_SLIP * format.sample_rate) if track.output.seekable or fitted else 0
        # A busy encoder waits for the GIL several times for each batch.
        self._batch = max(BATCH, format.sample_rate) if self._held else BATCH
        # A track that is fitted is read up to a batch beyond the video, and `end_at` must be able to take that back.
        self._held += BATCH * fitted
        self.head_start = 0 if fitted else self._held + self._batch
        """So many samples may be added before any picture, to give the encoder its first batch."""
        self._begun = fitted or has_even_rate(container)

    def add(self, samples: Audio, seconds: float) -> None:
        at = math.floor(seconds * self.format.sample_rate + 1e-4)
        if not self._begun:
            self._begun, self._sent, self._next = True, at, at
        if abs(at - self._next) > 1:
            self._move_to(at)
            samples = samples[self._next - at :]
        self._queue(samples)

    def end_at(self, seconds: float) -> None:
        """Cut what has been added at this time, or follow it with silence until then."""
        self._move_to(round(seconds * self.format.sample_rate))

    def pad_until(self, seconds: float) -> None:
        """Follow what has been added with silence, unless it lasts until then."""
        self._move_to(max(round(seconds * self.format.sample_rate), self._next))

    def _move_to(self, at: int) -> None:
        while at > self._next:
            self._queue(np.zeros((min(at - self._next, BATCH), self.format.channels), self.dtype))
        if at < self._next and self._pending:
            self._next = max(at, self._sent)
            self._pending = [np.concatenate(self._pending)[: self._next - self._sent]]

    def _queue(self, samples: Audio) -> None:
        self._pending.append(samples)
        self._next += len(samples)
        if self._next - self._sent >= self._batch + self._held:
            self._send(self._held)

    def _send(self, held: int) -> None:
        assert self._encoder is not None
        if (count := self._next - self._sent - held) > 0:
            samples = np.concatenate(self._pending)
            self.stage.put(partial(self._encoder.write_frames, [*self._encoder.frames_of(samples[:count], self._sent)]))
            self._pending, self._sent = [samples[count:]], self._sent + count

    def finish(self) -> None:
        self._send(0)

    def close(self) -> None:
        """Write what the encoder still holds, and free it. This is also called after a failure."""
        encoder, self._encoder = self._encoder, None
        if encoder is not None:
            encoder.finish()
