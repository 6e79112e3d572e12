"""Lets a copy of H.264 begin at an open GOP's keyframe, by making that an IDR picture.

Only an IDR picture may follow another encoder's frames. It restarts frame_num and the order count, and empties the
decoder's references, so the slices up to the next one get new headers. Their data stays as it is.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mediaio._edit.h264_slices import HeaderPatch, ParameterSets, SliceHeader, UnusualSyntax
from mediaio._edit.nal_units import section_headers, split_units
from mediaio._edit.video_stretches import kept_packets
from mediaio._index.video_track import VideoTrack
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.encode.packet import Packet

# The references at the keyframe are found from so many packets before it. A decoder holds at most 16.
LOOK_BACK = 100


@dataclass(eq=False)
class _CodedPicture:
    number: int
    order: int
    new_number: int | None = None
    """Its frame_num in the copy, if it is there."""


class _ReferencePictures:
    """The references that a decoder of the source holds, oldest first, as in section 8.2 of H.264."""

    def __init__(self) -> None:
        self.held: list[_CodedPicture] = []
        self._order = self._count = 0

    def picture(self, header: SliceHeader) -> _CodedPicture:
        """The next in decode order."""
        if header.is_idr:
            self.held, self._order = [], 0
        span, self._count = 1 << header.sequence.order_bits, self._count + 1
        order = self._order + span // 2 - (self._order - header.order + span // 2) % span
        self._order = order if header.is_reference else self._order
        return _CodedPicture(header.number, order - header.bottom_lead if span > 1 else self._count)

    def lists(self, header: SliceHeader, picture: _CodedPicture) -> list[list[_CodedPicture | None]]:
        """A slice's reference lists, with None where they have no picture."""
        usual = [self.held[::-1]]
        if len(header.lengths) == 2:
            ordered = sorted(self.held, key=lambda one: one.order)
            past = [one for one in ordered[::-1] if one.order < picture.order]
            future = [one for one in ordered if one.order > picture.order]
            usual = [past + future, future + past]
            if usual[0] == usual[1]:
                usual[1][:2] = usual[1][:2][::-1]
        by_number, lists = {one.number: one for one in self.held}, []
        for initial, length, placed in zip(usual, header.lengths, header.placed, strict=False):
            front = [by_number.get(number) for number in placed]
            lists.append([*front, *(one for one in initial[:length] if one not in front), *[None] * length][:length])
        return lists

    def add(self, header: SliceHeader, picture: _CodedPicture) -> list[_CodedPicture]:
        """Once a picture has been decoded. Returns the references that it releases."""
        if not header.is_reference:
            return []
        if header.released is None:
            released = self.held[: len(self.held) >= max(header.sequence.references, 1)]
        else:
            released = [one for one in self.held if one.number in header.released]
        self.held = [*(one for one in self.held if one not in released), picture]
        return released


def restart_patches(track: VideoTrack, packets: range) -> dict[int, list[HeaderPatch]]:
    """For each packet of a copy that needs them, its slices' new headers. Raises UnusualSyntax."""
    entries, kept = track.index.layout.entry_packets, set(kept_packets(track.index, packets).tolist())
    first = int(entries[max(int(entries.searchsorted(packets.start - LOOK_BACK, "right")) - 1, 0)])
    references, patches = _ReferencePictures(), {}
    number = order = 0  # the frame_num of the copy's next picture, and the order count that becomes 0
    for packet, slices in _pictures(track, range(first, packets.stop)):
        if (header := slices[0]).is_idr and packet > packets.start:
            break
        picture, held = references.picture(header), references.held
        span = 1 << header.sequence.number_bits
        if packet > packets.start and (header.number - held[-1].number) % span != 1:
            raise UnusualSyntax("missing references")
        # Once the references are all in the copy, and as far apart there, the source's own lists and marking hold.
        is_alike = all(one.new_number == (number - header.number + one.number) % span for one in held)
        named = {other for one in slices for numbers in (*one.placed, one.released or ()) for other in numbers}
        is_alike &= named <= {one.number for one in held}
        lists = [] if is_alike else [references.lists(one, picture) for one in slices]
        released = references.add(header, picture)
        if packet not in kept:
            continue
        if packet == packets.start:
            if not header.is_reference or any(one.lengths for one in slices):
                raise UnusualSyntax("keyframes that can't be IDR pictures")
            patches[packet], order = [one.as_idr() for one in slices], header.order - header.bottom_lead
        elif is_alike:
            patches[packet] = [one.renumbered(number, one.order - order) for one in slices]
        else:
            gone = [one.new_number for one in released if one.new_number is not None]
            patches[packet] = [
                one.rewritten(number, one.order - order, [_in_copy(each) for each in own], gone)
                for one, own in zip(slices, lists, strict=True)
            ]
        picture.new_number, number = number, (number + header.is_reference) % span
    return patches


def _in_copy(references: Sequence[_CodedPicture | None]) -> list[int]:
    """What follows an entry point is not predicted from what is left out, so any picture can hold such a place."""
    numbers: list[int] = []
    for one in references:
        if not numbers and (one is None or one.new_number is None):
            raise UnusualSyntax("references across its keyframes")
        numbers.append(numbers[-1] if one is None or one.new_number is None else one.new_number)
    return numbers


def _pictures(track: VideoTrack, packets: range) -> Iterator[tuple[int, list[SliceHeader]]]:
    index, sets, at, section = track.index, ParameterSets(), packets.start, None
    while at < packets.stop:
        batch = track.stream.fetch(index.packets, index.layout.entry_packets, at, packets.stop)
        for position in range(len(batch)):
            if section is not (section := index.sections[index.section_of(at + position)]):
                sets.slices(section_headers("h264", section.extradata, section.preamble))
                length_size = bits.read_framing("h264", section.extradata)[0]
            if slices := sets.slices(split_units(Packet.of(batch, position).data, length_size)):
                yield at + position, slices
        at += len(batch)
