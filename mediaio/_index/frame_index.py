"""The index: for each frame, its time, its packet, and the entry point that it decodes from."""

from __future__ import annotations

import dataclasses
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from mediaio._demux.packet_inspector import Section
from mediaio._demux.picture_format import PictureFormat
from mediaio._demux.stream_packets import PacketMap
from mediaio._runtime.fork import lazy_property
from mediaio._types import Bools, Floats, Ints
from mediaio_ext.core.sequences import steps_after
from mediaio_ext.demux import frame_layout, snapping

_NONE = np.empty(0, np.int64)
Method = Literal["tables", "blocks", "headers", "decode"]


@dataclass(frozen=True)
class Layout:
    """Which packets become which frames."""

    packet_of: Ints  # for each frame
    entry_packets: Ints
    entry_frames: Ints  # for each entry point, the first frame that decodes from it
    leading: Bools  # for each packet: shown before the entry point that it follows
    second_fields: Ints  # the packets that complete the picture before them
    clean_start: bool  # False if the first entry point is only the start of a stream cut between keyframes

    @classmethod
    def arrange(cls, pictures: Ints, shown: Bools, is_entry: Bools, second_fields: Ints) -> Layout:
        """From the packets of all pictures in display order, whether each is a frame, and the entry packets."""
        return cls(*frame_layout.arrange(np.ascontiguousarray(pictures), shown, is_entry, second_fields))

    @lazy_property
    def frame_of(self) -> Ints:
        """For each packet, its (first) frame, or -1."""
        frames = np.full(len(self.leading), -1)
        frames[self.packet_of[::-1]] = np.arange(len(self.packet_of) - 1, -1, -1)
        return frames

    @lazy_property
    def shared_packets(self) -> bool:
        """Whether some packet holds more than one frame."""
        return bool((self.packet_of[1:] == self.packet_of[:-1]).any())

    def entry_of(self, frames: Ints) -> Ints:
        return self.entry_frames.searchsorted(frames, "right") - 1

    def entry_packet_of(self, frames: Any) -> Any:
        return self.entry_packets[self.entry_of(frames)]


def reorder_depth(pictures: Ints, *, every_packet: bool = False) -> int:
    """How many pictures a decoder must hold back, given their packets in display order.

    If those are known to be `every_packet`, each once, there is less to do.
    """
    if not len(pictures):
        return 0
    earlier = pictures if every_packet else np.bincount(pictures).cumsum()[pictures] - 1
    lead = np.arange(len(pictures))
    return int(np.subtract(earlier, lead, out=lead).max())


def _fields(value: Any) -> dict[str, Any]:
    """Unlike `asdict`, it copies no array."""
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


@dataclass(frozen=True)
class Index:
    method: Method
    packets: PacketMap
    layout: Layout
    sections: tuple[Section, ...]
    timestamps: Floats
    end: float
    reorder: int
    truncated: bool
    corrupt: Ints = dataclasses.field(default_factory=lambda: _NONE)  # lost bytes or references

    def __len__(self) -> int:
        return len(self.timestamps)

    @lazy_property
    def _later_sections(self) -> Ints:
        return np.array([section.first_packet for section in self.sections[1:]], np.int64)

    @property
    def has_one_format(self) -> bool:
        """Whether its sections are all alike, as an excerpt's may be."""
        return len({dataclasses.replace(section, first_packet=0) for section in self.sections}) == 1

    def section_of(self, packets: Ints | int) -> Any:
        return self._later_sections.searchsorted(packets, "right")

    def durations(self, frames: Ints) -> Floats:
        if frames.ndim != 1:
            return self.durations(frames.reshape(-1)).reshape(frames.shape)
        return steps_after(self.timestamps, self.end, frames)

    @lazy_property
    def _costs(self) -> Ints:
        layout = self.layout
        return snapping.costs(layout.packet_of, layout.entry_packets, layout.entry_frames, self.method != "decode")

    def costs(self) -> tuple[Floats, Ints]:
        """Each frame's time, and what it costs to decode."""
        return self.timestamps, self._costs

    def to_state(self) -> dict[str, Any]:
        """Arrays and builtins only, so that what is stored does not depend on where these classes live."""
        packets, layout = _fields(self.packets), _fields(self.layout)
        return _fields(self) | {"packets": packets, "layout": layout, "sections": tuple(map(asdict, self.sections))}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Index:
        parts: dict[str, Any] = {
            "packets": PacketMap(**state["packets"]),
            "layout": Layout(**state["layout"]),
            "sections": tuple(Section(**s | {"format": PictureFormat(**s["format"])}) for s in state["sections"]),
        }
        return cls(**state | parts)
