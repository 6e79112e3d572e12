"""A batch's short FLAC files as one visit. Their headers give the batch its length, and they are decoded into it."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

from mediaio._loader.audio_reading import AudioMedium, StackedSounds, random_start
from mediaio._loader.file_opening import run_on_files
from mediaio._loader.place import Sound, WantedClip
from mediaio._loader.row import OpenedRow, Row
from mediaio._runtime import tracing
from mediaio_ext.decode.short_flac import MOST_BYTES, FlacDecoding, FlacHeaderJob, FlacJob, ShortFlac


class AudioRow(Row):
    medium: AudioMedium
    gathering: StackedSounds
    keeps_files_open = False

    def choose(self) -> None:
        began, reading, contents = time.monotonic(), self.medium.reading, self._unopened(MOST_BYTES)
        run_on_files(FlacHeaderJob(flacs := [*map(ShortFlac, contents)]))
        self.pooled.opened = OpenedRow(contents)
        tracing.record("open", self.clips[0].name, "mediaio", began)
        self._flacs = {clip: flac for clip, flac in zip(self.clips, flacs, strict=True) if reading.is_ready_made(flac)}
        self._pass_over({*self.clips} - self._flacs.keys())
        if self.clips:
            first = self._flacs[self.clips[0]]
            self._shape = reading.length or max(flac.samples for flac in self._flacs.values()), first.channels
            self.size = self._shape[0] * self._shape[1] * reading.dtype.itemsize

    def make_jobs(self, among: int) -> None:
        length, data = self.medium.reading.length, self.gathering.memory(self._shape, self.clips[0].name)
        self._decodings: dict[FlacDecoding, WantedClip] = {}
        misfits = set()  # Channels may differ, and a stand-in may be the longest.
        for clip, flac in self._flacs.items():
            count = min(flac.samples, length or flac.samples)
            if count > data.shape[1] or flac.channels != data.shape[2]:
                misfits.add(clip)
                continue
            first, place = random_start(clip, flac.samples - count), data[clip.number]
            self._decodings[FlacDecoding(flac, place, first)] = clip
            clip.sound = Sound(place[:count], count, count, first / flac.sample_rate, data)
        self._give_up(misfits)
        if self._decodings:
            self.jobs = (FlacJob(self._decodings, self._trace if tracing.is_on() else None),)  # type: ignore[assignment]

    def _trace(self, decoding: FlacDecoding, began: float) -> None:
        tracing.record("audio", self._decodings[decoding].name, "mediaio", began)

    def conclude(self) -> Sequence[Callable[[], None]]:
        self.cancel(wait=False)
        self.jobs = ()
        self._pass_over({clip for decoding, clip in self._decodings.items() if not decoding.succeeded})
        return ()
