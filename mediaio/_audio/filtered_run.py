"""A reader's audio filter. It may remember anything, so it always runs from the start of the stream."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from mediaio._audio.audio_run import AudioRun
from mediaio._audio.audio_track import AudioTrack
from mediaio._audio.resampling import Resampler
from mediaio._errors import FilterError
from mediaio._filters.running_graph import AudioFormat, Graph, audio_frame, samples_of
from mediaio_ext.convert.frame import default_layout
from mediaio_ext.decode.audio_block import AudioBlock

# Some filters work frame by frame, so frames must not depend on how much the caller reads at a time.
_FRAME = 1024
_MOST_SECONDS = 10
# A graph that gives more than this many times its input, and so many seconds besides, is taken to have no end.
_MOST_GROWTH, _LONGEST_TAIL = 10, 600


class FilteredRun:
    """An `AudioRun` from the first sample, through a graph. `double` keeps more than float32's precision."""

    sample = 0

    def __init__(self, run: AudioRun, track: AudioTrack, description: str, *, double: bool) -> None:
        self._run, self._track, self._description = run, track, description
        rate, channels, mask = track.format.sample_rate, track.format.data.shape[1], track.format.layout
        # The graph is built for one format, and the stream's may change.
        self._resampler = Resampler(rate, channels, np.float64 if double else np.float32)
        layout, kind = hex(mask) if mask else default_layout(channels), "dbl" if double else "flt"
        self._input = AudioFormat(rate, channels, layout, kind, Fraction(1, rate))
        self._graph = Graph.simple(description, self._input, [("aformat", f"sample_fmts={kind}")], track.name)
        output = self._graph.outputs[0]
        assert isinstance(output, AudioFormat)
        self._waiting = np.empty((0, channels), self._resampler.dtype)
        self.format = AudioBlock(
            np.empty((0, output.channels)), output.sample_rate, mask if output.channels == channels else 0
        )
        self._taken = self._given = 0
        self._closed = self.ended = False

    def pull(self, seconds: float) -> list[AudioBlock]:
        parts, wanted = [], self._given + min(seconds, _MOST_SECONDS) * self.format.sample_rate
        while self._given <= wanted and not self.ended:
            if (frame := self._graph.pull()) is not None:
                parts.append(samples_of(frame))
                self._given += frame.samples
            elif self._graph.finished or self._closed:
                self.ended = True
                self._track.clock.finish()
            elif len(self._waiting) >= _FRAME or self._run.ended:
                self._push()
            elif parts:
                break
            else:
                self._decode(seconds)
        if self._given / self.format.sample_rate > _MOST_GROWTH * self._taken / self._input.sample_rate + _LONGEST_TAIL:
            raise FilterError(
                f"{self._track.name}: the filter graph {self._description!r} goes on far beyond the end of the audio; "
                "give it a length, as in apad=whole_dur=30"
            )
        return [self.format._replace(data=np.concatenate(parts))] if parts else []

    def _decode(self, seconds: float) -> None:
        parts = [self._waiting, *map(self._resampler.convert, self._run.pull(seconds))]
        self._waiting = np.concatenate([*parts, self._resampler.flush()] if self._run.ended else parts)

    def _push(self) -> None:
        samples, self._waiting = self._waiting[:_FRAME], self._waiting[_FRAME:]
        if len(samples):
            self._graph.push(audio_frame(samples, self._input, self._taken))
            self._taken += len(samples)
        else:
            self._graph.end(self._taken)
            self._closed = True
