"""A video as a loader keeps it: indexed, with its conversions and its soundtrack."""

from __future__ import annotations

import math

import numpy as np

from mediaio._convert import Chain
from mediaio._decode.open_video import OpenVideo
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.source import Source
from mediaio._loader.place import Sound
from mediaio._loader.source_pool import bytes_held
from mediaio._read.audio_reader import AudioReader
from mediaio._read.audio_settings import AudioSettings
from mediaio._read.conversions import Conversions
from mediaio._read.frames import Frames
from mediaio._read.random_access import RandomAccess
from mediaio._read.read_clip import audio_during, open_soundtrack
from mediaio._read.timed_access import TimedAccess
from mediaio._read.video_settings import VideoSettings
from mediaio.samplers import Sampler, _Clips
from mediaio_ext.decode.decoder_cache import Owner
from mediaio_ext.demux.mp4_track import Mp4Track

# Our index and its tables, and libavformat's own.
_BYTES_PER_FRAME = 128
# A video that is not scanned keeps its cues and its first and last packets, which weigh about as much as so many.
_UNSCANNED_FRAMES = 16384
_KEPT_CHAINS = 8


class OpenedVideo:
    """Several visits may use it at once."""

    _soundtrack: tuple[AudioReader | None] | None = None

    def __init__(self, source: Source, tables: Mp4Track | None, settings: VideoSettings, owner: Owner) -> None:
        with translated(source.name):
            self.video = OpenVideo.open(source, settings.decoding, tables=tables, scan=settings.scan)
            self.access = (RandomAccess if self.video.stretches is None else TimedAccess)(self.video, settings)
        self.video.factory.owner = owner
        self._on_error = settings.on_error
        self._chains: list[tuple[Chain, Conversions]] = [(settings.transforms, self.access.conversions)]

    @property
    def size(self) -> int:
        copies = 2 if self._soundtrack and self._soundtrack[0] else 1
        frames = len(self.access) if isinstance(self.access, RandomAccess) else _UNSCANNED_FRAMES
        return copies * frames * _BYTES_PER_FRAME + bytes_held(self.video.packets.source)

    def conversions(self, chain: Chain) -> Conversions:
        for known, conversions in self._chains:
            if known == chain:
                return conversions
        conversions = self.access.conversions.with_chain(chain)
        self._chains = [(chain, conversions), *self._chains[: _KEPT_CHAINS - 1]]
        return conversions

    def sound(self, frames: Frames, sampler: Sampler, settings: AudioSettings, length: int | None) -> Sound:
        """The audio that plays during a clip."""
        assert settings.sample_rate is not None
        ends = (frames.pts + frames.duration).max(-1, initial=0)
        spans = np.rint((ends - frames.pts.min(-1, initial=math.inf)).clip(0) * settings.sample_rate).astype(np.int64)
        length = length or self._nominal_samples(sampler, settings.sample_rate) or int(spans.max(initial=0))
        self._soundtrack = self._soundtrack or (open_soundtrack(self.video, settings, self._on_error),)
        if (audio := self._soundtrack[0]) is None:
            return Sound(None, length, np.zeros_like(spans))
        return Sound(audio_during(audio, frames, length).data, length, np.minimum(spans, length))

    def _nominal_samples(self, sampler: Sampler, rate: int) -> int | None:
        """A clip's length at a steady frame rate. Unlike its real one, that does not vary with rounded timestamps."""
        if not isinstance(sampler, _Clips):
            return None
        if sampler.fps is not None:
            return round(sampler.num_frames * sampler.stride * rate / sampler.fps)
        fps = self.video.info.fps
        return round(((sampler.num_frames - 1) * sampler.stride + 1) * rate / fps) if fps else None

    def close(self) -> None:
        if self._soundtrack and self._soundtrack[0]:
            self._soundtrack[0].close()
        self.video.packets.close()
