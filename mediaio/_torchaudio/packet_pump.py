"""Moves a source's packets through the decoders into the outputs' buffers, a step at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from mediaio._audio.audio_edges import TRUNCATED
from mediaio._demux import truncation
from mediaio._errors import warn
from mediaio._torchaudio.audio_output import AudioDecoding, AudioOutput
from mediaio._torchaudio.seeking import Seeker
from mediaio._torchaudio.stream_packets import StreamPackets
from mediaio._torchaudio.video_decoding import VideoDecoding
from mediaio._torchaudio.video_output import VideoOutput
from mediaio_ext.demux.packets import Packets


class Pump:
    """One call at a time."""

    def __init__(self, packets: StreamPackets) -> None:
        self.outputs: list[AudioOutput | VideoOutput] = []
        self._packets, self._seeker = packets, Seeker(packets)
        self._decodings: list[AudioDecoding | VideoDecoding] = []
        self._work: Iterator[None] | None = None
        self._seek: tuple[float, bool] | None = None
        self._ended = False

    def close(self) -> None:
        self.outputs, self._decodings, self._work = [], [], None
        self._packets.close()

    def add(self, decoding: AudioDecoding | VideoDecoding, output: Any) -> None:
        """`decoding` is used only if no other has the same settings."""
        shared = next((other for other in self._decodings if other.key == decoding.key), decoding)
        if shared is decoding:
            self._decodings.append(decoding)
        shared.outputs.append(output)
        self.outputs.append(output)
        for other in self._decodings:
            if isinstance(other, VideoDecoding):
                other.alone = all(out in other.outputs or out.buffer.most == math.inf for out in self.outputs)

    def remove(self, number: int) -> None:
        output = self.outputs.pop(number)
        for decoding in self._decodings:
            decoding.outputs[:] = [other for other in decoding.outputs if other is not output]  # type: ignore[misc]
        self._decodings = [decoding for decoding in self._decodings if decoding.outputs]

    def seek(self, time: float, *, to_keyframe: bool) -> None:
        # Where to go depends on the outputs, which may yet be added.
        self._seek, self._work, self._ended = (time, to_keyframe), None, False
        for output in self.outputs:
            output.buffer.clear()

    def _carry_out_seek(self, time: float, to_keyframe: bool) -> None:
        landing = self._seeker.seek(time, {decoding.stream for decoding in self._decodings}, to_keyframe)
        for decoding in self._decodings:
            decoding.restart(landing)
        for output in self.outputs:
            output.restart(landing.start)
        self._seek = None

    def step(self, patience: float | None) -> bool:
        """Work until a packet is used up or a chunk is complete. False at the end.

        One packet can fill any number of chunks, and so can the frames that come out at the end. Stopping at each
        chunk gives the caller its turn before the buffer overflows.
        """
        if self._work is None:
            if self._ended:
                return False
            self._packets.select(decoding.stream for decoding in self._decodings)
            if self._seek is not None and self._decodings:
                self._carry_out_seek(*self._seek)
            batch = self._packets.read(patience)
            self._ended = batch is None
            self._work = _use(batch, tuple(self._decodings))
            if self._ended:
                self._warn_of_an_early_end()
        work, self._work = self._work, None
        if next(work, True) is None:
            self._work = work
        return self._work is not None or not self._ended

    def _warn_of_an_early_end(self) -> None:
        packets = self._packets
        # A video decoder tells of a cut itself.
        only_audio = all(isinstance(decoding, AudioDecoding) for decoding in self._decodings)
        if packets.gave_up:
            warn(f"{packets.name} is damaged, and can't be read any further")
        elif only_audio and packets.source.seekable and truncation.ends_early(packets):
            warn(f"{packets.name} {TRUNCATED}")

    @property
    def ready(self) -> bool:
        """Whether every output has a whole chunk."""
        return all(output.buffer.ready for output in self.outputs)

    def waits_in_vain(self) -> bool:
        """Whether a buffer is about to overflow, while only streams that do not play at its time lack a chunk."""
        times = [time for output in self.outputs if (time := output.buffer.full_at) is not None]
        spans = (self._packets.span(output.info.source_index) for output in self.outputs if not output.buffer.ready)
        return bool(times) and all(max(times) >= end or min(times) < start for start, end in spans)


def _use(batch: Packets | None, decodings: tuple[AudioDecoding | VideoDecoding, ...]) -> Iterator[None]:
    for decoding in decodings:
        if batch is None:
            yield from decoding.finish()
        elif decoding.stream == batch.stream(0):
            # A video decoder writes its tag over a packet's time.
            yield from decoding.feed(batch if decoding is decodings[-1] else batch.slice(0, 1))
