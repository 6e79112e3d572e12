"""An audio stream's samples in order, from a time on, for those that take them as they come."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import Any

from mediaio._audio.audio_ranges import END, AudioCursor, AudioRanges
from mediaio._audio.audio_run import TRUNCATED
from mediaio._audio.audio_track import AudioTrack
from mediaio._audio.resampling import Audio
from mediaio._decode.decode_options import DecodeOptions
from mediaio._demux import truncation
from mediaio._demux.stream_packets import SharedPackets, Starved, StreamPackets
from mediaio._errors import DecodeError

_LONGEST_VORBIS_PACKET = 4096


class AudioFlow:
    """Decodes an audio stream in order, for StreamReader and transcode.

    Sound that can't be decoded is left out, and `warn` is told; if none can be, that is a `DecodeError`. `wanted` is a
    format for `AudioRanges`.
    """

    def __init__(
        self, packets: StreamPackets, options: DecodeOptions, warn: Callable[[str], None], **wanted: Any
    ) -> None:
        self.packets = packets
        self.ranges: AudioRanges | None = None
        """None until the first packets have been decoded."""
        self._options, self._warn, self._wanted = options, warn, wanted
        self._warned, self._from_start = False, not packets.midway
        self._failure: DecodeError | None = None  # of the first packets; later ones may yet be sound
        self.restart(-math.inf)

    def restart(self, start: float) -> None:
        """The stream must be able to seek, unless nothing has been pulled."""
        self._start, self.ended = start, False
        self._cursor: AudioCursor | None = None

    @property
    def queued(self) -> float:
        """How many seconds of shared packets wait to be decoded, or more."""
        if self.ranges is None or not isinstance(self.packets, SharedPackets):
            return math.inf
        track = self.ranges.track
        frame = _LONGEST_VORBIS_PACKET if track.codec == "vorbis" else track.frame
        return len(self.packets.queue) * frame / track.format.sample_rate

    @property
    def is_undecided(self) -> bool:
        """Whether decoded sound is held back for the sake of its time."""
        return self.ranges is not None and self.ranges.track.clock.decided < math.inf

    def locate(self) -> None:
        """Come to the start, as far as the packets allow. The first `pull` does that if need be."""
        with contextlib.suppress(Starved):
            if not self.ended and (ranges := self.ranges or self._open()) is not None:
                self._cursor = self._cursor or ranges.locate(self._start)

    def pull(self, seconds: float, *, guesses: bool = False) -> list[tuple[float, Audio]]:
        """About so much more sound, or what shared packets have come, in pieces without a gap, each with its time.

        Where the container's clock has jumped, the next few packets tell whether to believe it. Only with `guesses`
        does sound come out before then.
        """
        self.locate()
        if self.ended or (ranges := self.ranges) is None or (cursor := self._cursor) is None:
            return []
        try:
            while cursor.advance(math.ceil(seconds * ranges.sample_rate)) and not self.packets.seekable:
                pass
        except Starved:
            pass
        if guesses:
            ranges.track.clock.hurry()
        pieces, stop = [], END if guesses or cursor.ended else ranges.decided
        while (data := cursor.take(stop)) is not None:
            for time, piece, lost in ranges.stretches(cursor.position - len(data), data):
                if lost:
                    self._report(f"has audio that can't be decoded, which is left out, first at {time:.3f} s")
                else:
                    pieces.append((time, piece))
        if not self.packets.seekable:
            ranges.forget_before(cursor.position)
        self.ended = cursor.ended
        if self.ended and truncation.ends_early(self.packets.reader):
            self._warn(TRUNCATED)
        return pieces

    def _open(self) -> AudioRanges | None:
        packets = self.packets
        queued = list(packets.queue) if isinstance(packets, SharedPackets) else []
        try:
            self.ranges = AudioRanges(AudioTrack(packets, self._options), self._warn, **self._wanted)
        except Starved:
            assert isinstance(packets, SharedPackets)
            packets.queue.extend(queued)
        except DecodeError as error:
            self._failure = self._failure or error
            packets.midway, self.ended = True, not isinstance(packets, SharedPackets) or packets.ended
            if self.ended and self._from_start:
                raise self._failure from None
        if self._failure is not None and (self.ranges is not None or self.ended):
            if self.ranges is not None and not self.ranges.track.head.samples and self._from_start:
                self.ranges, self.ended = None, True
                raise self._failure
            self._report(f"lacks sound, as {str(self._failure).removeprefix(f'{packets.name}: ')}")
        return self.ranges

    def _report(self, problem: str) -> None:
        if not self._warned:
            self._warned = True
            self._warn(problem)
