"""An opened audio stream, and the places from which decoding it gives the very samples that a full decode gives.

Some decoders forget their past within a few packets, so a pre-roll is enough. Others never do: AAC's noise
substitution, AC-3's dither and MP2's rounding carry on from the first packet, and Opus only converges. For these,
every decode, the full one too, changes to a fresh decoder at fixed packets, and a range starts at one of those.
Opus nearly always converges to the bit, so it may start anywhere if the index cache has checksums to prove that.
"""

from __future__ import annotations

import functools
import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from mediaio._audio.audio_clock import AudioClock
from mediaio._audio.cached_packets import CachedPackets
from mediaio._audio.mp4_padding import packets_end, stated_end
from mediaio._audio.numbered_packets import Head, NumberedPackets, joined
from mediaio._audio.timed_packets import TimedPackets, timed_packets
from mediaio._decode.decode_options import DecodeOptions
from mediaio._demux import truncation
from mediaio._demux.picture_format import default_decoder
from mediaio._demux.stream_packets import StreamPackets
from mediaio._errors import ArgumentError, DecodeError
from mediaio._index.index_cache import CacheEntry
from mediaio_ext.decode.audio_block import AudioBlock, Decoded
from mediaio_ext.decode.audio_decoder import AudioDecoder
from mediaio_ext.demux.audio_headers import SampleCounter
from mediaio_ext.demux.container import NO_TIMESTAMPS
from mediaio_ext.demux.packets import Packets

# The seconds before the first restart. Until then, the samples are the ffmpeg command's to the bit.
_UNBROKEN = 60
# Seconds between restarts, and of pre-roll. Changing these, or the above, changes the noise in what users decode.
_RESTARTS = {"aac": (4, 0.04), "ac3": (4, 0.04), "eac3": (4, 0.04), "mp1": (4, 0.04), "mp2": (4, 0.04), "opus": (16, 1)}
# Band replication needs a header that comes only now and then.
_HE_AAC_RESTARTS = (16, 2)
_SHORTEST_OPUS_PACKET = 120
# Seconds. The error in CELT's band energies halves with each frame of 20 ms, and a float has 24 bits.
_OPUS_CONVERGES = 0.7
# An MP3 frame's data may begin so many bytes earlier, not counting each frame's header and side information.
_RESERVOIR, _MP3_OVERHEAD = 511, 38
# Two granules overlap, and the filter bank remembers most of a third.
_MP3_OVERLAP = 2
_MOST_REFUSED = 256


class AudioEntry(NamedTuple):
    """Decoding starts at packet `first`, and counts from `packet` on, whose first sample is `sample`."""

    first: int
    packet: int
    sample: int
    on_trial: bool = False
    """Whether what it gives has to be compared with the cache's checksums."""


START = AudioEntry(0, 0, 0)


@dataclass(frozen=True)
class Restarts:
    """The packets at which a fresh audio decoder takes over. All three fields count packets."""

    first: int
    period: int
    pre_roll: int

    def after(self, packet: int) -> int:
        return self.first + max((packet - self.first) // self.period + 1, 0) * self.period

    def up_to(self, packet: int) -> int:
        return 0 if packet < self.first else self.after(packet) - self.period


def format_of(block: AudioBlock) -> AudioBlock:
    """The block without its samples, whose memory can then be used for the next."""
    return AudioBlock(block.data[:0].copy(), block.sample_rate, block.layout, block.pts)


def _seconds(ticks: int | None, time_base: Fraction) -> float:
    numerator, denominator = time_base.as_integer_ratio()
    return (ticks or 0) * numerator / denominator


def open_decoder(stream: StreamPackets, options: DecodeOptions) -> AudioDecoder:
    codec = stream.codec
    name = default_decoder(codec, stream.name, "audio") if options.decoder == "auto" else options.decoder
    if name not in codec.decoders():
        names = ", ".join(map(repr, codec.decoders()))
        raise ArgumentError(f"{stream.name}: decoder={name!r} can't decode {codec.name}; use {names}")
    return AudioDecoder(codec, name, stream.header.time_base, options.codec_options)


class AudioTrack:
    """An audio stream's packets, clock and entry points.

    Not thread-safe. With `options.continuous` the decoder is never changed, so those codecs' ranges start at 0.
    """

    def __init__(self, stream: StreamPackets, options: DecodeOptions) -> None:
        if stream.seekable and stream.reader.is_mp4 and not stream.header.frame_count:
            stream.reader.rewind()  # the header of a fragmented file does not say when its streams start
        self.stream, self.header, self.name = stream, stream.header, stream.name
        self.codec = stream.codec.name
        self._options = options
        self._unused: tuple[AudioDecoder, list[Decoded]] | None = None
        head, block = self._decode_head()
        self.head = head
        self.head_packets, self.frame = len(head.packets), max(head.frame, 1)
        self.format = format_of(block)
        """The first samples' rate, layout, channels and dtype."""
        self.clock = self._new_clock(block)
        self.lag = 0.0
        """The seconds of sound that the decoder holds back."""
        self.lost: dict[float, float] = {}
        """Where silence stands in for packets that were found damaged: from and until, in seconds of sound."""
        self.packets: NumberedPackets | TimedPackets
        if (timed := timed_packets(stream, head)) is not None:
            self.packets = timed
            self.clock.finish()
        elif (entry := CacheEntry.of(stream.source, stream.stream) if stream.seekable else None) is not None:
            self.packets = CachedPackets(stream, head, self.clock, entry)
        else:
            self.packets = NumberedPackets(stream, head, self.clock)
        self.restarts = self._restarts() if self.codec in _RESTARTS and not options.continuous else None
        header = self.header
        self.declared_end = stated_end(stream.reader, header)
        """In ticks. An MP4 declares padding by ending within its last packet, which FFmpeg before 9 overlooks."""
        self.stated_seconds = _seconds(header.duration, header.time_base)
        """How long the header says that the stream is, or 0."""

    @functools.cached_property
    def end_after_gaps(self) -> int:
        """`declared_end` for a stream whose times don't just count its samples. Finding it takes some reading."""
        return max(packets_end(self.stream.reader, self.header) or 0, self.declared_end or 0)

    def new_decoder(self) -> AudioDecoder:
        return open_decoder(self.stream, self._options)

    def decoded_head(self) -> tuple[AudioDecoder, list[Decoded]]:
        """A decoder that has been given the head's batch, and what each packet gave. Both become the caller's."""
        unused, self._unused = self._unused, None
        if unused is not None:
            return unused
        decoder = self.new_decoder()
        return decoder, [decoder.decode(packet) for packet in self.head.packets[: len(self.head.batch)]]

    def _decode_head(self) -> tuple[Head, AudioBlock]:
        """Up to the first packet that gives samples, and one more, which is whole."""
        decoder = self.new_decoder()
        self._delay = decoder.delay
        packets: list[Packets] = []
        results: list[Decoded] = []
        blocks: list[AudioBlock] = []
        counts: list[int] = []
        refused, reason, ends_badly = 0, "none of it gives samples", False
        while len(counts) - counts.count(0) < 2 and refused < _MOST_REFUSED:
            self.stream.read_on(packet := Packets(1), 1)
            if not packet:
                blocks += decoder.drain()
                break
            decoded = decoder.decode(packet)
            refused, reason = refused + (decoded.error is not None), decoded.error or reason
            packets.append(packet)
            results.append(decoded)
            blocks += decoded.blocks
            counts += decoded.counts.tolist()
            if blocks and decoded.error is not None:
                counts[-1], ends_badly = 0, True
                break
        else:
            self._unused = decoder, results
        # Damage is reported only by a read that gets to it.
        batch = joined(packets[:-1] if ends_badly else packets)
        if blocks:
            samples = sum(counts)
            if self.codec == "opus":  # its decoder may still hold a few of them
                rows = SampleCounter(self.stream.codec).count(joined(packets))
                lag = int(rows["samples"].sum()) - (int(rows["priming"][0]) or decoder.delay) - samples
                samples += lag if 0 < lag < _SHORTEST_OPUS_PACKET else 0
            return Head(packets, batch, samples, blocks[0].sample_rate, counts[-1]), blocks[0]
        if refused or not (self.header.sample_rate and self.header.channels) or self._lacks_its_sound(packets):
            raise DecodeError(f"{self.name}: its audio can't be decoded: {reason}. It is damaged, or cut short.")
        empty = AudioBlock(np.empty((0, self.header.channels), np.float32), self.header.sample_rate)
        return Head(packets, batch, 0, empty.sample_rate, 0), empty

    def _lacks_its_sound(self, packets: list[Packets]) -> bool:
        """Whether a stream that gave no samples should have. A parser or a decoder may refuse them without a word."""
        stream, reader = self.stream, self.stream.reader
        if stream.midway:
            return False
        if not packets and sum(header.media_type in ("audio", "video") for header in reader.headers) > 1:
            return truncation.falls_short(reader, self.header, 0)
        rows = SampleCounter(stream.codec).count(joined(packets))
        if rows["priming"].any() or rows["padding"].any() or rows["discarded"].any():
            return False
        # A decoder's delay can swallow a packet or two.
        if np.count_nonzero(rows["samples"]) > (2 if self.codec != "flac" else 0):
            return True
        return (
            truncation.falls_short(reader, self.header, 0)
            or truncation.ends_early(reader)
            or (not packets and truncation.has_flac_frames(reader))
        )

    def _new_clock(self, block: AudioBlock) -> AudioClock:
        header, reader = self.header, self.stream.reader
        ticks = header.start_time if block.pts is None else block.pts
        first, start = _seconds(ticks, header.time_base), reader.start
        has_video = any(other.media_type == "video" and not other.attached_picture for other in reader.headers)
        # Some demuxers count the priming into a stream's start. Without video, no other clock has to agree.
        alone = not has_video and (header.start_time is None or start == header.start_time * header.time_base)
        if not self.stream.midway and (start is None or alone or reader.container.format_flags & NO_TIMESTAMPS):
            origin = first
        else:
            origin = min(float(start or 0), first)
        return AudioClock(first, origin, header.time_base, overlaps=(reader.kind, self.codec) != ("ogg", "vorbis"))

    def _restarts(self) -> Restarts:
        period, pre_roll = _HE_AAC_RESTARTS if self.codec == "aac" and self.frame > 1024 else _RESTARTS[self.codec]
        per_second = self.format.sample_rate / self.frame
        packets = max(math.ceil(pre_roll * per_second), 2)
        if self.codec == "opus":  # a fresh decoder drops its delay, all of which must fall in the pre-roll
            packets = max(packets, self._delay // _SHORTEST_OPUS_PACKET + 1)
        spacing = max(math.ceil(period * per_second), 2 * packets)
        return Restarts(self.head_packets + max(math.ceil(_UNBROKEN * per_second), spacing), spacing, packets)

    def survey(self, time: float) -> None:
        """Learn what plays until a time, as far as that takes no decoding."""
        if isinstance(self.packets, NumberedPackets) and time > 0:
            self.packets.survey(time=time)

    def entry(self, sample: int) -> AudioEntry:
        """The last place, at or before a sample, to start decoding at. The source must be able to seek."""
        if not sample or (self.codec in _RESTARTS and self.restarts is None):
            return START
        if isinstance(self.packets, TimedPackets):
            start = self.packets.seek(sample)
            return AudioEntry(start, start, start)
        self.packets.survey(sample=sample)
        starts = self.packets.starts
        # The last packet may yet turn out to be cut short, or to be all padding.
        packet = min(bisect_right(starts, sample), len(starts) - 1) - 1
        if self.restarts is not None:
            sure = self.restart_before(packet)
            if isinstance(self.packets, CachedPackets) and self.packets.has_outputs and self.may_converge:
                first = bisect_right(starts, starts[max(packet, 0)] - _OPUS_CONVERGES * self.format.sample_rate) - 1
                if first > max(sure.first, self.head_packets):
                    return AudioEntry(first, packet, int(starts[packet]), on_trial=True)
            return sure
        if self.codec == "mp3":
            first = packet - _MP3_OVERLAP
            earlier = self.packets.frame_sizes(max(first - _RESERVOIR, 0), max(first, 0))[::-1]
            first -= int(np.searchsorted(np.cumsum(np.maximum(earlier - _MP3_OVERHEAD, 1)), _RESERVOIR)) + 1
        elif self.codec == "vorbis" and packet > 0:  # It overlaps the last packet that was not empty.
            first = bisect_left(starts, starts[packet]) - 1
        else:
            first = packet
        return START if first < self.head_packets or packet <= 0 else AudioEntry(first, packet, int(starts[packet]))

    @property
    def may_converge(self) -> bool:
        """Whether checksums of its samples are of use. They are those of the default decoder."""
        options = self._options
        return self.codec == "opus" and options.decoder == "auto" and not (options.codec_options or options.continuous)

    def restart_before(self, packet: int) -> AudioEntry:
        """The last restart at or before a packet that is regular."""
        assert self.restarts is not None and isinstance(self.packets, NumberedPackets)
        packet = self.restarts.up_to(packet)
        first = packet - self.restarts.pre_roll
        return START if first < self.head_packets else AudioEntry(first, packet, int(self.packets.starts[packet]))

    def reaches(self, sample: int) -> bool:
        """Whether the last `entry` showed that the stream gets as far as a sample at its first rate."""
        if isinstance(self.packets, TimedPackets):
            return sample < self.packets.reached
        return len(starts := self.packets.starts) > 1 and sample < starts[-2]
