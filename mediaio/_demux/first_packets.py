"""What a video stream's first packets add to its header: the real frame rate, HDR10's metadata, the field order."""

from __future__ import annotations

import dataclasses
import struct
from fractions import Fraction
from itertools import accumulate, pairwise
from statistics import median

from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.stream_header import ContentLightLevel, MasteringDisplay, StreamHeader

MOST_PACKETS, MOST_BYTES = 1024, 32 << 20
"""How much, of all streams together, is held in memory for this."""
# A container that knows no rate leaves libavformat with its clock's, such as 1000 or 90000, or a large part of that.
_HIGHEST_TRUSTED_RATE = 100
_LOWEST_CLOCK_RATE = 1000
# A rate is measured over a second, so that a live source is not kept waiting, within these numbers of frames.
_FEWEST_TIMES, _MOST_TIMES = 8, 64
_USUAL_RATES = (5, 10, 12, 15, 20, 24, 25, 30, 48, 50, 60, 90, 100, 120, 144, 240)
_CARRY_LIGHT = {"h264", "hevc", "av1"}
# How its ITU-T T.35 message starts, in an SEI message and in a metadata OBU alike.
_HDR10_PLUS = b"\xb5\x00\x3c\x00\x01\x04"
_CARRY_FIELD_ORDER = {"h264", "hevc", "mpeg2video"}


class FirstPackets:
    """Give it a stream's packets with `add` for as long as it `wants_more`, and then take its `header`."""

    def __init__(self, header: StreamHeader, codec: Codec, is_mp4: bool, probed: bool) -> None:
        self._header, self._codec = header, codec
        self._first: Packets | None = None
        self._times: list[int] = []
        self._count = 0
        # If probing has found no picture, the next may be long in coming.
        self._arrives = bool(header.width and (header.pixel_format or not probed))
        # An MP4's rate is worked out from the times of all its samples.
        self._doubtful = (header.frame_rate or 0) > _HIGHEST_TRUSTED_RATE and not (is_mp4 and header.frame_count > 1)

    @property
    def wants_more(self) -> bool:
        times = self._times
        if self._doubtful and self._header.width:
            brief = len(times) < _FEWEST_TIMES or (max(times) - min(times)) * self._header.time_base < 1
            return brief and self._count < _MOST_TIMES
        return self._arrives and self._first is None and self._codec.name in _CARRY_LIGHT | _CARRY_FIELD_ORDER

    def add(self, batch: Packets) -> None:
        """A batch of one packet."""
        if not (batch.size and self.wants_more):
            return
        self._first, self._count = self._first or batch, self._count + 1
        if self._doubtful:
            row = bits.describe(batch, "", 0)[0]
            time = int(row["dts"] if row["pts"] == bits.NO_TIME else row["pts"])
            self._times += [time] if time != bits.NO_TIME else []

    def header(self) -> StreamHeader:
        header, codec = self._header, self._codec
        if self._doubtful:
            header = dataclasses.replace(header, frame_rate=_real_rate(header, self._times))
        if self._first and header.field_order is None and codec.name in _CARRY_FIELD_ORDER:
            header = dataclasses.replace(header, field_order=bits.field_order(codec, self._first))
        if codec.name in _CARRY_LIGHT:
            # Decoders, too, let the bitstream overrule the container.
            display, level = bits.light_messages(codec, self._first or Packets(0))
            if display:
                header = dataclasses.replace(header, mastering_display=_mastering_display(display, codec.name))
            # x265 writes zeros where it was told nothing.
            if level and (any(level) or header.content_light_level is None):
                brightest, average = struct.unpack(">HH", level)
                light = ContentLightLevel(max_content=brightest, max_average=average)
                header = dataclasses.replace(header, content_light_level=light)
            if self._first and _HDR10_PLUS in self._first.data(0):
                header = dataclasses.replace(header, hdr10_plus=True)
        return header


def _real_rate(header: StreamHeader, times: list[int]) -> Fraction | None:
    """The header's rate if frames with these times, in decode order, bear it out; otherwise their own."""
    stated = header.frame_rate
    assert stated is not None
    if times != sorted(times):
        # The B-frames that belong before the latest picture may not all have been read.
        latest = list(accumulate(times, max))
        times = sorted(times[: latest.index(latest[-1])] if latest[-1] > latest[1] else times)
    steps = sorted((after - before) * header.time_base for before, after in pairwise(times))
    if not any(steps):
        return stated if stated < _LOWEST_CLOCK_RATE else None
    # A recorder's frames come in bursts now and then, so the very shortest steps prove nothing.
    usual = median(steps)
    if steps[len(steps) // 4] * stated < 1.9 and usual * stated < 4:
        return stated
    # A still screen gives long steps, which say nothing of the rate at which it is recorded.
    steps = [step for step in steps if step <= 4 * usual]
    span = sum(steps, Fraction())
    rate, doubt = len(steps) / span, min((steps[-1] - steps[0] + header.time_base) / span, Fraction(1, 10))
    nearest = min(_USUAL_RATES, key=lambda each: abs(each - rate))
    if abs(nearest - rate) <= doubt * rate:
        return Fraction(nearest)
    return rate.limit_denominator(100) if rate >= 1 else 1 / (1 / rate).limit_denominator(100)


def _mastering_display(payload: bytes, codec: str) -> MasteringDisplay:
    *points, brightest, darkest = struct.unpack(">8H2I", payload)
    if codec == "av1":
        colours, units = ("red", "green", "blue"), (1 << 16, 1 << 8, 1 << 14)
    else:
        colours, units = ("green", "blue", "red"), (50_000, 10_000, 10_000)
    names = (f"{colour}_{axis}" for colour in (*colours, "white_point") for axis in "xy")
    return MasteringDisplay(
        **{name: value / units[0] for name, value in zip(names, points, strict=True)},
        max_luminance=brightest / units[1],
        min_luminance=darkest / units[2],
    )
