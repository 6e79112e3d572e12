"""Moves a source's packets through the decoders into the outputs' buffers, a step at a time."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator

from mediaio._audio.audio_run import TRUNCATED
from mediaio._demux import truncation
from mediaio._demux.packet_reader import PacketReader
from mediaio._errors import Problems, SourceTimeoutError
from mediaio._io.waiting import BackgroundCall
from mediaio._torchaudio.audio_output import AudioOutput
from mediaio._torchaudio.video_decoding import VideoDecoding
from mediaio._torchaudio.video_output import VideoOutput
from mediaio_ext.demux.packets import Packets

# Sound may go so many seconds ahead of the video, if that saves a chunk from being dropped.
_LEAD = 0.25


class PacketPump:
    """Reads packets and hands each to its stream's decoder.

    Streams share one pass over the source, but for those that are `independent`, as all are after a seek.

    Whichever is furthest behind goes next. Not thread-safe.
    """

    def __init__(self, reader: PacketReader) -> None:
        self.outputs: list[AudioOutput | VideoOutput] = []
        self.problems = Problems(reader.name)
        self._reader = reader
        self._decodings: list[AudioOutput | VideoDecoding] = []
        self._work: Iterator[None] | None = None
        self._reading: BackgroundCall[Packets | None] | None = None
        self._seek: tuple[float, bool] | None = None
        self._shared, self._position = True, 0.0

    def close(self) -> None:
        self.outputs, self._decodings, self._work = [], [], None
        self._reader.close()

    def add(self, output: AudioOutput | VideoOutput, decoding: AudioOutput | VideoDecoding) -> None:
        """A video's `decoding` is used only if no other has the same options."""
        if isinstance(decoding, VideoDecoding) and isinstance(output, VideoOutput):
            options = decoding.video.factory.options
            decoding = next((each for each in self._videos() if each.video.factory.options == options), decoding)
            decoding.outputs.append(output)
        if decoding not in self._decodings:
            self._note_position()
            # Independent streams may have gone ahead while the shared reader has stood still.
            if not self._shared or (self._position and (decoding.independent or self._reader.fresh)):
                decoding.restart(self._position)
            self._decodings.append(decoding)
        self.outputs.append(output)
        for video in self._videos():
            video.alone = all(each in video.outputs or each.buffer.most == math.inf for each in self.outputs)

    def _note_position(self) -> None:
        self._position = min((each.position for each in self._decodings), default=self._position)

    def _videos(self) -> list[VideoDecoding]:
        return [each for each in self._decodings if isinstance(each, VideoDecoding)]

    def remove(self, number: int) -> None:
        self._note_position()
        output = self.outputs.pop(number)
        for video in self._videos():
            video.outputs = [other for other in video.outputs if other is not output]
        unused = [output, *(video for video in self._videos() if not video.outputs)]
        self._decodings = [each for each in self._decodings if each not in unused]

    def seek(self, time: float, *, to_keyframe: bool) -> None:
        # Where to go depends on the outputs, which may yet be added.
        self._seek, self._work = (time, to_keyframe), None
        for output in self.outputs:
            output.buffer.clear()

    def _carry_out_seek(self, time: float, to_keyframe: bool) -> None:
        if self._reading is not None:
            self._reading.done.wait()
        self._reading, self._shared = None, not time
        if self._shared:
            self._reader.rewind()
        elif to_keyframe:
            time = min((video.keyframe_time(time) for video in self._videos()), default=time)
        for decoding in self._decodings:
            decoding.restart(None if self._shared else time)
        self._seek, self._position = None, time

    def step(self, patience: float | None) -> bool:
        """Work until a packet is used up or a chunk is complete. False at the end.

        One packet can fill any number of chunks, and so can the frames that come out at the end. Stopping at each
        chunk gives the caller its turn before the buffer overflows.
        """
        if self._work is None:
            if self._seek is not None and self._decodings:
                self._carry_out_seek(*self._seek)
            self._work = self._next_work(patience)
        work, self._work = self._work, None
        if work is not None and next(work, True) is None:
            self._work = work
        self.problems.report()
        return self._work is not None or (work is not None and not self._ended)

    @property
    def _ended(self) -> bool:
        return bool(self._decodings) and all(decoding.ended for decoding in self._decodings)

    def _next_work(self, patience: float | None) -> Iterator[None] | None:
        unfinished = [decoding for decoding in self._decodings if not decoding.ended]
        if self._ended or not (unfinished or self._shared):
            return None
        if unfinished and (behind := min(unfinished, key=lambda decoding: decoding.position)).independent:
            return behind.step() if isinstance(behind, AudioOutput) else self._in_step(behind.step())
        unfinished = [decoding for decoding in unfinished if not decoding.independent]
        if (batch := self._read(patience)) is None:
            self._note_early_end()
            if not unfinished:
                return None
        # A video decoder writes its tag over a packet's time.
        feeds = [
            decoding.feed(batch and (batch if decoding is unfinished[-1] else batch.slice(0, 1)))
            for decoding in unfinished
            if batch is None or decoding.stream == batch.stream(0)
        ]
        return self._in_step(itertools.chain(*feeds))

    def _in_step(self, work: Iterator[None]) -> Iterator[None]:
        """One packet may give a burst of frames, and the other outputs must keep up with those."""
        for _ in work:
            yield from self._catch_up()
            yield
        yield from self._catch_up()

    def _catch_up(self) -> Iterator[None]:
        """A guess at a time is better than a dropped chunk, which waiting for the next packets would cause."""
        if len(self.outputs) < 2 or all(output.buffer.full_at is None for output in self.outputs):
            return
        reached = min((video.position for video in self._videos() if not video.ended), default=-math.inf)
        for output in tuple(self.outputs):
            if isinstance(output, AudioOutput) and output.independent:
                while not (output.ended or output.buffer.ready or output.position > reached + _LEAD):
                    yield from output.step()
            elif not output.buffer.ready:
                yield from output.collect(guesses=True)

    def _read(self, patience: float | None) -> Packets | None:
        """A read that outlasts `patience` seconds goes on, for the next call."""
        reader = self._reader
        if self._reading is None:
            reader.select(decoding.stream for decoding in self._decodings if not decoding.independent)
            if patience is None or (reader.source.seekable and not reader.source.remote):
                return reader.read()
            self._reading = BackgroundCall(reader.read)
        if not self._reading.done.wait(patience):
            waited = 1000 * (patience or 0)
            raise SourceTimeoutError(f"{reader.name} sent no packet within {waited:g} ms; call again to wait on")
        reading, self._reading = self._reading, None
        return reading.result()

    def _note_early_end(self) -> None:
        if self._reader.gave_up:
            self.problems.add("is damaged, and can't be read any further")
        elif truncation.ends_early(self._reader):
            self.problems.add(TRUNCATED)

    def collect(self) -> None:
        """Have each output that lacks a whole chunk take what it can of the packets that have been read."""
        for output in self.outputs if self._seek is None and self._work is None else ():
            if not output.buffer.ready and next(work := output.collect(partial=True), True) is None:
                self._work = itertools.chain(self._work or (), work)

    @property
    def ready(self) -> bool:
        """Whether every output has a whole chunk."""
        return all(output.buffer.ready for output in self.outputs)

    def waits_in_vain(self) -> bool:
        """Whether a buffer is about to overflow, while only streams that do not play at its time lack a chunk."""
        times = [time for output in self.outputs if (time := output.buffer.full_at) is not None]
        spans = (self._span(output.info.source_index) for output in self.outputs if not output.buffer.ready)
        return bool(times) and all(max(times) >= end or min(times) < start for start, end in spans)

    def _span(self, stream: int) -> tuple[float, float]:
        """The seconds between which the container says that a stream plays, if it says."""
        header, origin = self._reader.headers[stream], float(self._reader.start or 0)
        start, end = float((header.start_time or 0) * header.time_base), math.inf
        if header.duration:
            end = start + float(header.duration * header.time_base)
        elif tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", header.metadata.get("DURATION", "")):  # Matroska's
            end = 3600 * float(tag[1]) + 60 * float(tag[2]) + float(tag[3])
        return start - origin, end - origin
