"""Reads H.264's slice headers, and writes them again with other numbers, reference lists and marking."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from mediaio_ext.demux import bitstream

NON_IDR, IDR, _SEQUENCE_SET, _PICTURE_SET = 1, 5, 7, 8
_P, _B, _I = range(3)
# Partitions, and the units of other layers and views.
_OTHER_SLICES = {2, 3, 4, 14, 15, 19, 20, 21}
_END_OF_LIST = 3
_LONGEST_HEADER, _LONGEST_LIST = 512, 32
# Two IDR pictures in a row must differ in this. Encoders count from 0.
_IDR_ID = 65000
_NEEDS_ESCAPE = re.compile(rb"\x00\x00(?=[\x00-\x03])")


class UnusualSyntax(Exception):
    """Its text names what the stream has."""


class HeaderPatch(NamedTuple):
    """Takes the place of the first `size` bytes of a NAL unit, counted without escapes."""

    header: bytes
    size: int

    def apply(self, unit: bytes) -> bytes:
        return _NEEDS_ESCAPE.sub(b"\0\0\3", self.header + _unescaped(unit)[self.size :].rstrip(b"\0"))


def _unescaped(unit: bytes) -> bytes:
    return unit.replace(b"\0\0\3", b"\0\0")


def _code(value: int) -> str:
    """Exp-Golomb."""
    return f"{value + 1:0{2 * (value + 1).bit_length() - 1}b}"


class _BitReader:
    def __init__(self, unit: bytes) -> None:
        data = _unescaped(unit[:_LONGEST_HEADER])
        self.bits, self.at = f"{int.from_bytes(data):0{8 * len(data)}b}", 8

    def fixed(self, count: int) -> int:
        self.at += count
        if self.at > len(self.bits):
            raise UnusualSyntax("a header that can't be read")
        return int(self.bits[self.at - count : self.at] or "0", 2)

    def code(self) -> int:
        zeros = self.bits.find("1", self.at) - self.at
        return self.fixed(2 * zeros + 1 if zeros >= 0 else len(self.bits)) - 1

    def skip_codes(self, count: int) -> None:
        for _ in range(count):
            self.code()


class SequenceSet(NamedTuple):
    number_bits: int
    order_bits: int
    order_type: int
    references: int
    chroma: int
    interlaced: bool


class _PictureSet:
    def __init__(self, reader: _BitReader) -> None:
        self.sequence, self.cabac, self.has_bottom_order = reader.code(), reader.fixed(1), reader.fixed(1)
        self.is_unusual = reader.code() > 0  # slice groups
        self.lengths = reader.code() + 1, reader.code() + 1
        self.is_weighted = reader.fixed(1) == 1, reader.fixed(2) == 1, False  # by the type of slice
        reader.skip_codes(3)
        self.has_deblocking = reader.fixed(1)
        self.is_unusual |= reader.fixed(2) & 1 == 1  # redundant pictures


class ParameterSets:
    """Those that a stream has given so far, by their ids."""

    def __init__(self) -> None:
        self.sequences: dict[int, SequenceSet] = {}
        self.pictures: dict[int, _PictureSet] = {}

    def slices(self, units: Sequence[bytes]) -> list[SliceHeader]:
        """Those among a packet's units, whose parameter sets are noted."""
        found = []
        for unit in units:
            if (kind := unit[0] & 31) in (NON_IDR, IDR):
                found.append(SliceHeader(unit, self))
            elif kind == _SEQUENCE_SET:
                (reader := _BitReader(unit)).fixed(24)
                self.sequences[reader.code()] = SequenceSet(*bitstream.h264_sequence(unit))
            elif kind == _PICTURE_SET:
                number = (reader := _BitReader(unit)).code()
                self.pictures[number] = _PictureSet(reader)
            elif kind in _OTHER_SLICES:
                raise UnusualSyntax("several views, layers or partitions")
        return found


class SliceHeader:
    """That of a frame coded with CABAC, whose data starts at a whole byte and so can follow any other header."""

    def __init__(self, unit: bytes, sets: ParameterSets) -> None:
        reader = _BitReader(unit)
        self._bits, self.is_idr, self.is_reference = reader.bits, unit[0] & 31 == IDR, unit[0] >> 5 > 0
        reader.code()
        kind, picture = reader.code() % 5, sets.pictures.get(reader.code())
        if picture is None or (sequence := sets.sequences.get(picture.sequence)) is None:
            raise UnusualSyntax("slices that lack their parameter sets")
        if not picture.cabac:  # Its raw macroblocks are aligned to bytes, and only decoding would find them.
            raise UnusualSyntax("CAVLC")
        if kind > _I or picture.is_unusual or not sequence.number_bits or sequence.order_type == 1:
            raise UnusualSyntax("rare coding tools")
        self.sequence, self._number_at = sequence, reader.at
        self.number = reader.fixed(sequence.number_bits)
        """Its frame_num."""
        if reader.fixed(sequence.interlaced):
            raise UnusualSyntax("separate fields")
        reader.skip_codes(self.is_idr)
        self._order_at, self.order = reader.at, reader.fixed(sequence.order_bits)
        delta = reader.code() if sequence.order_bits and picture.has_bottom_order else 0
        self.bottom_lead = 0 if delta % 2 else delta // 2
        """By how much the bottom field's order count is below `order`, the low bits of the top one's."""
        reader.fixed(kind == _B)
        count = (1, 2, 0)[kind]
        self.lengths = (
            [reader.code() + 1 for _ in range(count)] if count and reader.fixed(1) else picture.lengths[:count]
        )
        if max(self.lengths, default=0) > _LONGEST_LIST:
            raise UnusualSyntax("a header that can't be read")
        self._lists_at = reader.at
        self.placed = [self._read_list(reader) for _ in range(count)]
        """For each reference list, the frame_num of the pictures that are moved to its front."""
        self._weights_at = reader.at
        if picture.is_weighted[kind]:
            reader.skip_codes(2 if sequence.chroma else 1)
            for _ in range(sum(self.lengths)):
                reader.skip_codes(2 * reader.fixed(1))
                reader.skip_codes(4 * reader.fixed(sequence.chroma > 0))
        self._marking_at = reader.at
        self.released = self._read_marking(reader) if self.is_reference else None
        """The frame_num of the pictures that are references no more; or None, for the sliding window."""
        self._rest_at = reader.at
        reader.skip_codes(1 + (kind != _I))
        reader.skip_codes(2 * (picture.has_deblocking and reader.code() != 1))
        self._end = reader.at

    def _wrapped(self, number: int) -> int:
        return number % (1 << self.sequence.number_bits)

    def _read_list(self, reader: _BitReader) -> list[int]:
        numbers = [self.number]
        if reader.fixed(1):
            while (operation := reader.code()) != _END_OF_LIST:
                if operation > 1:
                    raise UnusualSyntax("long-term references")
                numbers.append(self._wrapped(numbers[-1] + (reader.code() + 1) * (1 if operation else -1)))
        return numbers[1:]

    def _read_marking(self, reader: _BitReader) -> list[int] | None:
        if self.is_idr and reader.fixed(2) & 1:
            raise UnusualSyntax("long-term references")
        if self.is_idr or not reader.fixed(1):
            return None
        numbers = []
        while operation := reader.code():
            if operation > 1:
                raise UnusualSyntax("long-term references")
            numbers.append(self._wrapped(self.number - reader.code() - 1))
        return numbers

    def as_idr(self) -> HeaderPatch:
        """Of an I slice."""
        start = f"{self._bits[:3]}{IDR:05b}{self._numbered(0)}{_code(_IDR_ID)}{self._ordered(self.bottom_lead)}"
        return self._patch(f"{start}00{self._bits[self._rest_at : self._end]}")

    def renumbered(self, number: int, order: int) -> HeaderPatch:
        start = self._bits[:8] + self._numbered(number) + self._ordered(order)
        return self._patch(start + self._bits[self._lists_at : self._end])

    def rewritten(
        self, number: int, order: int, lists: Sequence[Sequence[int]], released: Sequence[int]
    ) -> HeaderPatch:
        """With whole reference lists, and the references to release. All are given by their frame_num."""
        parts = [self._bits[:8], self._numbered(number), self._ordered(order)]
        for numbers in lists:
            steps = (self._wrapped(one - other - 1) for one, other in zip([number, *numbers], numbers, strict=False))
            parts += ["1", *(_code(0) + _code(step) for step in steps), _code(_END_OF_LIST)]
        parts.append(self._bits[self._weights_at : self._marking_at])
        if self.is_reference:
            operations = "".join(_code(1) + _code(self._wrapped(number - other - 1)) for other in released)
            parts.append(f"1{operations}{_code(0)}" if released else "0")
        return self._patch("".join(parts) + self._bits[self._rest_at : self._end])

    def _numbered(self, number: int) -> str:
        width = self.sequence.number_bits
        rest = self._bits[self._number_at + width : self._order_at]
        return f"{self._bits[8 : self._number_at]}{self._wrapped(number):0{width}b}{rest}"

    def _ordered(self, order: int) -> str:
        width = self.sequence.order_bits
        return (f"{order % (1 << width):0{width}b}" if width else "") + self._bits[
            self._order_at + width : self._lists_at
        ]

    def _patch(self, bits: str) -> HeaderPatch:
        bits += "1" * (-len(bits) % 8)
        return HeaderPatch(int(bits, 2).to_bytes(len(bits) // 8), (self._end + 7) // 8)
