"""A still picture, as a video stream of one packet."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Self

import numpy as np

from mediaio._demux.deferred_packets import DeferredPackets
from mediaio._demux.heif_items import Turn
from mediaio._demux.picture_format import PictureFormat, read_format
from mediaio._demux.picture_orientation import EXIF_TURNS, display_matrix
from mediaio._errors import FormatError
from mediaio._io.source import Source, failures
from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.picture_header import PictureHeader, picture_codec
from mediaio_ext.demux.stream_header import NO_CROP, Crop
from mediaio_ext.io.bytestream import ByteSource, MemoryBytes

PICTURE_SECONDS = Fraction(1, 25)
"""How long a picture is shown as a video's frame, as libavformat has it."""


def packet_of(content: ByteSource, length: int) -> Packets:
    batch = Packets(1)
    batch.read(content, np.zeros(1, np.int64), np.array([length]))
    return batch


def packet_from(data: bytes | memoryview, name: str) -> Packets:
    content = MemoryBytes(failures(name), data)
    return packet_of(content, content.size)


def decoded_format(codec: Codec, packet: Packets, name: str, *, cut: bool = False) -> PictureFormat:
    if (found := read_format(codec, packet, name, oriented=False)) is not None:
        return found
    if cut:
        raise FormatError(f"{name} is truncated, and its picture can't be decoded. Get the whole file.")
    raise FormatError(f"{name}: its {codec.name} picture is damaged, truncated, or of a kind unknown to FFmpeg")


class PicturePackets(DeferredPackets):
    """`length` is that of the packet, which begins the file; or None if only `fetch` can give it."""

    codec_options: Mapping[str, str] = {}

    def __init__(
        self, source: Source, codec: Codec, picture: PictureFormat, turn: Turn, length: int | None, *, cut: bool = False
    ) -> None:
        self._attach(source)
        self._codec, self.length, self.cut = codec, length, cut
        self.size = length or source.size or 0
        """The bytes that the picture takes in the file."""
        # Which decoders report an orientation depends on FFmpeg's version.
        self.format = replace(picture, display_matrix=display_matrix(turn))

    @classmethod
    def of(cls, source: Source, header: PictureHeader) -> Self:
        assert header.kind is not None
        codec, packet = picture_codec(header.kind), packet_of(source.content, header.length)
        picture = decoded_format(codec, packet, source.name, cut=header.cut)
        packets = cls(source, codec, picture, EXIF_TURNS[header.orientation], header.length, cut=header.cut)
        if header.kind == "gif":  # FFmpeg would make transparent pixels white.
            packets.codec_options = {"trans_color": str(header.transparent)}
        return packets

    @property
    def time_base(self) -> Fraction:
        return PICTURE_SECONDS

    @property
    def codec(self) -> Codec:
        return self._codec

    @property
    def display_matrix(self) -> tuple[int, ...] | None:
        return self.format.display_matrix

    @property
    def crop(self) -> Crop:
        return NO_CROP
