"""Which frames a damaged packet may have spoiled. Both feeders go by this."""

from __future__ import annotations

from typing import Any, NamedTuple


class Fault(NamedTuple):
    """A packet that could not be decoded, was concealed, or has lost bytes or a reference."""

    packet: int
    disposable: bool  # no picture is predicted from it
    leads: int | None  # the entry point that it follows but is shown before

    def reaches(self, packets: Any, entries: Any) -> Any:
        """For frames, given their packets and the entry points that they decode from, as numbers or as arrays."""
        own = packets == self.packet
        if self.disposable:
            return own
        follows = (entries <= self.packet) & (self.packet <= packets)
        # Only the other pictures that lead the same entry point can refer to a leading one.
        return own | (follows if self.leads is None else follows & (entries < self.leads))


class Faults(list[Fault]):
    def reach(self, packets: Any, entries: Any) -> Any:
        reached = packets < 0
        for fault in self:
            reached = reached | fault.reaches(packets, entries)
        return reached

    def add(self, fault: Fault, entry: int) -> None:
        """`entry` is the one that its own frame decodes from. What another already reaches adds nothing."""
        if not self.reach(fault.packet, entry):
            self.append(fault)

    def forget_before(self, entry: int) -> None:
        self[:] = [fault for fault in self if fault.packet >= entry]
