"""A short FLAC file, decoded whole by one native call.

Opening one with libavformat, and finding its frames, takes longer than decoding them. But the decoder finds each
frame's end by itself, each has a checksum, and the header states the samples. So where all of that agrees, the result
is what `AudioRanges` gives; and any other file is left to that.
"""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from mediaio._audio.resampling import Audio, Resampler
from mediaio._demux.sound_files import flac_blocks
from mediaio._io.source import Source
from mediaio_ext.decode.audio_decoder import AudioDecoder
from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.packets import Packets

_MOST_BYTES = 4 << 20
_MOST_VALUES = 1 << 22
_VORBIS_COMMENT, _STREAMINFO_END = 4, 42
# Some versions of libavcodec remark on a packet of many frames.
_OPTIONS = {"err_detect": "crccheck+explode", "log_level_offset": "64"}


class ShortFlac:
    """What the header of a mono or stereo file states."""

    def __init__(self, source: Source, info: bytes, start: int) -> None:
        self._source, self._info, self._start = source, info, start
        fields = int.from_bytes(info[10:18])
        self.sample_rate, self.channels, self.samples = fields >> 44, (fields >> 41 & 7) + 1, fields & (1 << 36) - 1

    @classmethod
    def find(cls, source: Source) -> ShortFlac | None:
        if source.remote or not source.seekable or (source.size or 0) > _MOST_BYTES:
            return None
        read = source.content.read
        if len(head := read(0, _STREAMINFO_END)) < _STREAMINFO_END or head[:4] != b"fLaC" or head[4] & 0x7F:
            return None
        if not (blocks := flac_blocks(read, 0)) or blocks[0][2] != _STREAMINFO_END:
            return None
        for kind, start, stop in blocks:  # Only libavformat reads a layout of speakers from the tags.
            if kind == _VORBIS_COMMENT and b"_CHANNEL_MASK" in read(start, stop - start).upper():
                return None
        flac = cls(source, head[8:], blocks[-1][2])
        is_sane = flac.sample_rate and int.from_bytes(head[10:12]) >= 16 and flac._start < (source.size or 0)
        return flac if is_sane and flac.channels <= 2 and 0 < flac.samples * flac.channels <= _MOST_VALUES else None

    def decode(self, resampler: Resampler) -> Audio | None:
        """None unless every frame is sound, and they have the stated samples.

        The samples may be yet to be scaled, which `copy` does on the way to where they are wanted.
        """
        source, packets = self._source, Packets(1)
        if not packets.read(source.content, np.array([self._start]), np.array([(source.size or 0) - self._start])):
            return None
        decoder = AudioDecoder(Codec.named("flac", self._info), "flac", Fraction(1, self.sample_rate), _OPTIONS)
        blocks = decoder.decode_exactly(packets, self.samples, self.samples // int.from_bytes(self._info[2:4]))
        if len(blocks) != 1 or (blocks[0].sample_rate, blocks[0].data.shape[1]) != (self.sample_rate, self.channels):
            return None
        if resampler.only_scales(blocks[0]):
            return blocks[0].data
        return np.ascontiguousarray(np.concatenate([resampler.convert(blocks[0]), resampler.flush()]))
