"""Moves the frames of a request, within a bound, to where the fewest packets have to be decoded for them."""

import numpy as np

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t

# The columns of a table of costs: the frame's entry point, the packets that are decoded on the way from there, and
# 1 if its own is decoded only when it is wanted.
cdef enum:
    ENTRY, REACH, OWN

cdef enum:
    # No frame of n moves further than SEARCHED / n frames, which bounds the search's time and memory.
    SEARCHED = 1 << 22


@cython.wraparound(False)
def costs(const int64_t[:] packet_of, const int64_t[:] entry_packets, const int64_t[:] entry_frames, bint skips):
    """A row for each frame of a Layout. `skips` is whether unwanted disposable packets are left out.

    Only a packet's own headers say that it is disposable, and an MP4's have not been read. So a B-frame is taken for
    one if it is shown before all that follow it in decode order, as those of every usual encoder are.
    """
    cdef int64_t frames = packet_of.shape[0], frame, packet, entry = 0, latest = -1, earliest
    for frame in range(frames):
        latest = max(latest, packet_of[frame])
    result = np.zeros((frames, 3), np.int64)
    cdef int64_t[:, ::1] table = result
    cdef int64_t[::1] needed_before = np.ones(latest + 2, np.int64)
    earliest, latest = latest, -1
    for frame in range(frames - 1, -1, -1):
        table[frame, OWN], earliest = skips and packet_of[frame] > earliest, min(earliest, packet_of[frame])
    for frame in range(frames):
        table[frame, OWN] &= packet_of[frame] > latest
        needed_before[packet_of[frame] + 1] -= table[frame, OWN]
        latest = max(latest, packet_of[frame])
    for packet in range(1, needed_before.shape[0]):
        needed_before[packet] += needed_before[packet - 1]
    latest = -1
    for frame in range(frames):
        while entry + 1 < entry_frames.shape[0] and entry_frames[entry + 1] <= frame:
            entry, latest = entry + 1, -1
        latest = max(latest, packet_of[frame])
        table[frame, ENTRY] = entry
        table[frame, REACH] = needed_before[latest + 1] - needed_before[entry_packets[entry]]
    return result


@cython.final
@cython.wraparound(False)
cdef class Search:
    """Shifts for groups of frames, each of which moves as one, and stays after the group before it.

    A run costs the reach of its last frame, so what a group adds depends only on where that group before it ends.
    Dynamic programming therefore finds the cheapest shifts, and of those the shortest.
    """

    cdef const double[:] times
    cdef const int64_t[:, :] table
    cdef const int64_t[:] frames, edges
    cdef int64_t[::1] least, places
    cdef double seconds, warp

    def __init__(self, times, table, frames, edges, double seconds, double warp):
        """Group i is `frames[edges[i]:edges[i + 1]]`, which are sorted."""
        self.times, self.table, self.frames, self.edges = times, table, frames, edges
        self.seconds, self.warp = seconds, warp
        cdef int64_t groups = self.edges.shape[0] - 1, most = SEARCHED // self.frames.shape[0], group
        # A group's candidates are the shifts from `least` on, numbered from `places[group]`.
        self.least, self.places = np.empty(groups, np.int64), np.zeros(groups + 1, np.int64)
        for group in range(groups):
            self.least[group] = -self.room(group, -1, min(most, self.frames[self.edges[group]]))
            self.places[group + 1] = self.places[group] + 1 - self.least[group] + self.room(
                group, 1, min(most, self.times.shape[0] - 1 - self.frames[self.edges[group + 1] - 1])
            )

    cdef int64_t room(self, int64_t group, int direction, int64_t most) except -1:
        cdef int64_t first = self.frames[self.edges[group]], steps = 0
        while steps < most and fabs(self.times[first + direction * (steps + 1)] - self.times[first]) <= self.seconds:
            steps += 1
        return steps

    cdef double price(self, int64_t group, int64_t shift) except -1:
        """In packets, as if it shared no run with another group. Infinite if it would be moved too far, or warped."""
        cdef int64_t i, frame, start = self.edges[group], stop = self.edges[group + 1], packets = 0
        cdef double moved, first = self.times[self.frames[start] + shift] - self.times[self.frames[start]]
        for i in range(start, stop):
            frame = self.frames[i] + shift
            moved = self.times[frame] - self.times[self.frames[i]]
            if fabs(moved) > self.seconds or fabs(moved - first) > self.warp:
                return INFINITY
            if i == start or self.frames[i] != self.frames[i - 1]:
                packets += self.table[frame, OWN]
            if i + 1 == stop or self.table[self.frames[i + 1] + shift, ENTRY] != self.table[frame, ENTRY]:
                packets += self.table[frame, REACH]
        return packets

    cdef shifts(self):
        cdef int64_t groups = self.least.shape[0], group, at, shift, first, last, prior, best, sharer, entry
        cdef double alone, shared, saved, weight = self.places[groups]  # a packet outweighs all distances together
        cdef double[::1] totals = np.empty(self.places[groups])
        cdef int32_t[::1] links = np.empty(self.places[groups], np.int32)
        for group in range(groups):
            prior, alone = self.places[max(group - 1, 0)], INFINITY if group else 0.0
            shared, entry, best, sharer = INFINITY, -1, 0, 0
            for at in range(self.places[group], self.places[group + 1]):
                shift = self.shift(group, at)
                first = self.frames[self.edges[group]] + shift
                while prior < self.places[group]:
                    if (last := self.frames[self.edges[group] - 1] + self.shift(group - 1, prior)) >= first:
                        break
                    if totals[prior] < alone:
                        alone, best = totals[prior], prior
                    saved = totals[prior] - weight * self.table[last, REACH]
                    if self.table[last, ENTRY] != entry or saved < shared:
                        shared, sharer, entry = saved, prior, self.table[last, ENTRY]
                    prior += 1
                if entry == self.table[first, ENTRY] and shared < alone:
                    totals[at], links[at] = shared, sharer
                else:
                    totals[at], links[at] = alone, best
                totals[at] += weight * self.price(group, shift) + fabs(shift)
        result = np.empty(groups, np.int64)
        at = self.places[groups - 1] + np.asarray(totals[self.places[groups - 1]:]).argmin()
        for group in range(groups - 1, -1, -1):
            result[group], at = self.shift(group, at), links[at]
        return result

    cdef int64_t shift(self, int64_t group, int64_t candidate) except? -1:
        return self.least[group] + candidate - self.places[group]


def snap(clips, times, table, double seconds, double warp):
    """Clips of shape (clips, frames), with each frame moved by at most `seconds`. `table` is from `costs`.

    A clip moves by a whole number of frames, and together with those that it overlaps. No clip passes or meets another,
    and the time between its first frame and any other changes by at most `warp`.
    """
    if not clips.size:
        return clips
    # NumPy's functions for this are in Python, and would take most of the time.
    ends, frames = np.array([np.minimum.reduce(clips, 1), np.maximum.reduce(clips, 1)]), clips.flatten()
    ends.sort()
    frames.sort()
    firsts, lasts = ends
    starts = firsts[1:][firsts[1:] > lasts[:-1]]  # of the groups after the first
    edges = np.zeros(len(starts) + 2, np.int64)
    edges[1:-1], edges[-1] = frames.searchsorted(starts), len(frames)
    return clips + Search(times, table, frames, edges, seconds, warp).shifts()[starts.searchsorted(clips, "right")]
