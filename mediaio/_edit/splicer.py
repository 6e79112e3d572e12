"""Joins copied and encoded stretches of video into one track."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fractions import Fraction

import numpy as np

from mediaio._demux.packet_inspector import Section
from mediaio._edit.h264_slices import HeaderPatch
from mediaio._edit.in_band_headers import needs_headers, needs_start_codes
from mediaio._edit.nal_units import (
    NAL_CODECS,
    as_splice_point,
    join_units,
    patched,
    section_headers,
    split_units,
    with_headers,
)
from mediaio._edit.video_stretches import Splicing
from mediaio._index.frame_clock import USUAL_RATE
from mediaio._types import Bools, Ints
from mediaio._write.containers import MP4_FAMILY
from mediaio._write.decode_times import reach_the_end
from mediaio._write.encoders import EncoderInfo
from mediaio._write.output_file import OutputTrack
from mediaio._write.signalling import Signals
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.stream_header import StreamHeader
from mediaio_ext.encode.packet import Packet

# The sample entries whose parameter sets may change in the stream.
_IN_BAND_TAGS = {"h264": b"avc3", "hevc": b"hev1"}


def describe_copy(track: OutputTrack, header: StreamHeader, codec: Codec, *, steady: bool) -> None:
    """What a track says of copied video, besides its codec. `steady` says that the parameter sets don't change."""
    if header.sample_aspect_ratio:
        track.stream.set_aspect_ratio(header.sample_aspect_ratio)
    signals = Signals.of(header)  # A trim may leave out the one packet that holds HDR10's metadata.
    track.stream.set_light(signals.mastering_display, signals.content_light_level)
    if codec.name == "hevc" and track.output.container.name in MP4_FAMILY and steady:
        stated = bits.read_framing(codec.name, codec.extradata)[1]
        if stated and not header.codec_tag.startswith("dvh"):
            track.stream.set_codec_tag(b"hvc1")  # Apple's players refuse the other tag.


class Splicer:
    """Takes packets in decode order, each with its display time, and gives them decode times and one framing.

    Where parameter sets change, each keyframe gets its own, so that a player can seek to any.
    """

    def __init__(self, track: OutputTrack, splicing: Splicing) -> None:
        self.track, self.splicing = track, splicing
        self.info: EncoderInfo | None = None
        self._codec: str | None = None  # None if the packets are all of encoders with the same settings
        self._length_size, self._repeats_sets = 0, splicing.in_band
        self._undated = np.empty(0, np.int64)  # the display times that have yet to be a decode time
        self._lead: int | None = None
        self._end = 0
        self._held: Packet | None = None

    def describe(self, header: StreamHeader, codec: Codec, section: Section) -> None:
        """The track is like this section of a copied stream."""
        track, container, in_band = self.track, self.track.output.container, self.splicing.in_band
        self._codec, extradata = codec.name, section.extradata
        self._length_size = bits.read_framing(codec.name, extradata)[0]
        self._repeats_sets |= needs_headers(codec, track.output)
        # The muxers that need start codes would put the first parameter sets before every keyframe.
        reframes = codec.name in NAL_CODECS and in_band and (self._length_size != 4 or not container.global_header)
        if reframes or needs_start_codes(codec, track.output):
            self._length_size, extradata = 0, join_units(section_headers(codec.name, extradata, section.preamble), 0)
        track.stream.set_codec(
            codec.with_extradata(extradata), self.splicing.time_base, header.frame_rate or USUAL_RATE
        )
        describe_copy(track, header, codec, steady=not in_band)
        if in_band:
            track.stream.set_size(section.format.height, section.format.width)
        if in_band and codec.name in _IN_BAND_TAGS and container.name in MP4_FAMILY:
            track.stream.set_codec_tag(_IN_BAND_TAGS[codec.name])
        track.ready()

    def copy(
        self,
        batch: Packets,
        positions: Ints,
        times: Ints,
        keys: Bools,
        section: Section,
        patches: Mapping[int, Sequence[HeaderPatch]],
        *,
        joins: bool,
    ) -> None:
        """Some of a batch's packets, with rows of their pts and durations. The first `joins` another stretch.

        `patches` are by the packets' places among `positions`.
        """
        reframed = bits.read_framing(self._codec or "", section.extradata)[0] != self._length_size
        times = self._dated(times)
        singly = keys & self._repeats_sets if self.track.output.started and not reframed else np.ones_like(keys)
        singly[[0, -1, *patches]], done = True, 0
        for place in np.flatnonzero(singly).tolist():
            if done < place:
                self._hold(None)
                self.track.write_many(batch, positions[done:place], times[:, done:place])
            packet, done = Packet.of(batch, int(positions[place])), place + 1
            packet.pts, packet.dts, packet.duration = times[:, place].tolist()
            if reframed or packet.key or place in patches:
                self._rewrite(
                    packet, section.extradata, section.preamble, patches.get(place, ()), joins=joins and not place
                )
            self._hold(packet)

    def add_encoded(self, packets: Sequence[Packet], time_base: Fraction, extradata: bytes) -> None:
        times = np.array([(packet.pts or 0, packet.duration) for packet in packets]).T
        if (scale := time_base / self.splicing.time_base) != 1:
            times = np.rint(times * float(scale)).astype(np.int64)
            times[1] = np.maximum(times[1], 1)
        for packet, stamps in zip(packets, self._dated(times).T.tolist(), strict=True):
            packet.pts, packet.dts, packet.duration = stamps
            if self._codec is not None:
                self._rewrite(packet, extradata, b"", (), joins=False)
            self._hold(packet)

    def _dated(self, times: Ints) -> Ints:
        """From rows of pts and durations, to those with a row of dts between them."""
        self._end = max(self._end, int(times.sum(0).max()))
        return np.stack([times[0], self._decode_times(times[0], int(times[1, 0])), times[1]])

    def _decode_times(self, shown: Ints, step: int) -> Ints:
        """A packet is decoded when the frame that is so many places before it in display order is shown."""
        if self._lead is None:
            self._undated = shown[0] - max(step, 1) * np.arange(self.splicing.reorder, 0, -1)
            self._lead = self.splicing.reorder * max(step, 1)
        times = np.sort(np.concatenate([self._undated, shown]))
        self._undated = times[len(shown) :]
        return times[: len(shown)]

    def _rewrite(
        self, packet: Packet, extradata: bytes, preamble: bytes, patches: Sequence[HeaderPatch], *, joins: bool
    ) -> None:
        codec, data = self._codec or "", packet.data
        if codec in NAL_CODECS:
            units = split_units(data, bits.read_framing(codec, extradata)[0])
            units = patched(units, patches) if patches else units
            if packet.key and (self._repeats_sets or (preamble and not self.track.packets and self._held is None)):
                units = with_headers(codec, units, section_headers(codec, extradata, preamble))
            data = join_units(as_splice_point(codec, units) if joins else units, self._length_size)
        packet.data = data

    def _hold(self, packet: Packet | None) -> None:
        """The last packet says when the track ends."""
        held, self._held = self._held, packet
        if held is not None:
            self.track.write(held)

    def close(self) -> None:
        if self._held is not None and self.track.output.container.name in MP4_FAMILY:
            reach_the_end(self._held, self._lead or 0, self._end)
        self._hold(None)
