"""The last resort: decode packets, without converting them, to see which become frames."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from mediaio._demux.packet_inspector import Section
from mediaio._demux.picture_format import PictureFormat, default_decoder
from mediaio._demux.stream_packets import PacketMap, StreamPackets
from mediaio._types import Ints
from mediaio_ext.decode import decoder as native
from mediaio_ext.decode.software import SoftwareDecoder, SoftwareSetup


@dataclass
class Count:
    pictures: list[int] = field(default_factory=list)  # their packets, in display order
    keys: list[int] = field(default_factory=list)
    typed: bool = False  # whether the decoder had a say in `keys`
    faults: list[int] = field(default_factory=list)
    format: PictureFormat | None = None
    last_error: str = ""


def count_pictures(
    stream: StreamPackets, packets: PacketMap, anchors: Ints, span: range, section: Section | None = None
) -> Count:
    """Decode a span of packets: from the start of the stream, or from an entry point in `section`."""
    codec = stream.codec if section is None else stream.codec.with_extradata(section.extradata)
    decoder = SoftwareDecoder().open(SoftwareSetup(codec, default_decoder(codec, stream.name), rough=True))
    count, at = Count(), span.start
    while True:
        packet, status = decoder.peek()
        if status == native.FILLED:
            count.format = count.format or PictureFormat.of(decoder)
            count.pictures.append(packet)
            count.typed |= decoder.has_type
            if decoder.is_key:
                count.keys.append(packet)
            decoder.drop()
        elif status == native.HUNGRY and at < span.stop:
            batch = stream.fetch(packets, anchors, at, span.stop)
            if section is not None and section.preamble and at == span.start:
                batch.prepend(0, section.preamble)
            decoder.push(batch, np.arange(at, at + len(batch)))
            at += len(batch)
        elif status == native.HUNGRY:
            decoder.end()
        elif status == native.MISSING:
            count.faults, count.last_error = decoder.take_faults(), decoder.last_error
            return count
