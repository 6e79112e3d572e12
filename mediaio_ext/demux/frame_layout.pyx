"""Works out which packets become which frames, and from which entry point each decodes."""

import numpy as np

from libc.stdint cimport INT64_MAX
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from mediaio_ext.demux.packet_table cimport integers


cdef void mark_enterable(const int64_t *pictures, int64_t count, uint8_t *marks, int64_t packets) noexcept nogil:
    cdef int64_t i, earliest = INT64_MAX
    memset(marks, 0, packets)
    for i in range(count - 1, -1, -1):
        earliest = min(earliest, pictures[i])
        marks[earliest] = True


cdef int arrange_frames(Arrangement *layout) except -1 nogil:
    cdef int64_t i, packet, floor = -1, entries = 1
    cdef int64_t *rank = <int64_t *>malloc((layout.packets + layout.pictures + 1) * sizeof(int64_t))
    if rank == NULL:
        with gil:
            raise MemoryError
    cdef int64_t *shown_before = rank + layout.packets
    mark_enterable(layout.picture_packets, layout.pictures, layout.leading, layout.packets)
    memset(rank, -1, layout.packets * sizeof(int64_t))
    layout.frames = 0
    for i in range(layout.pictures):
        packet = layout.picture_packets[i]
        rank[packet], shown_before[i], layout.packet_of[layout.frames] = i, layout.frames, packet
        layout.frames += layout.shown[i] != 0
    for i in range(layout.fields):
        rank[layout.second_fields[i]] = rank[layout.second_fields[i] - 1]
    layout.entry_packets[0] = layout.entry_frames[0] = 0
    for packet in range(layout.packets):
        if layout.is_entry[packet] and layout.leading[packet] and rank[packet] >= 0:
            floor = rank[packet]
            layout.entry_packets[entries], layout.entry_frames[entries] = packet, shown_before[floor]
            entries += 1
        layout.leading[packet] = rank[packet] < floor
    free(rank)

    # The start of the stream counts as an entry point only if a frame comes from before the first real one.
    layout.clean_start = entries > 1
    for i in range(layout.entry_frames[1] if entries > 1 else 0):
        layout.clean_start &= layout.packet_of[i] >= layout.entry_packets[1]
    if layout.clean_start:
        layout.entry_frames[1] = 0
    # An edit list can hide all that lies between two entry points.
    layout.entries = 0
    for i in range(entries):
        if layout.entry_frames[i] < (layout.entry_frames[i + 1] if i + 1 < entries else layout.frames):
            layout.entry_packets[layout.entries] = layout.entry_packets[i]
            layout.entry_frames[layout.entries] = layout.entry_frames[i]
            layout.entries += 1
    return 0


cdef const int64_t *packet_numbers(array, int64_t *count, int64_t least, int64_t packets) except? NULL:
    cdef const int64_t *values = integers(array, count)
    for i in range(count[0]):
        if not least <= values[i] < packets:
            raise IndexError(values[i])
    return values


cdef uint8_t *flags_of(array) except? NULL:
    cdef uint8_t[::1] view = array.view(np.uint8)
    return &view[0] if view.shape[0] else NULL


def arrange(pictures, shown, is_entry, second_fields):
    """The fields of a Layout. The arguments are compact arrays; see Arrangement."""
    cdef Arrangement layout
    cdef int64_t count
    layout.packets = len(is_entry)
    layout.picture_packets = packet_numbers(pictures, &layout.pictures, 0, layout.packets)
    layout.second_fields = packet_numbers(second_fields, &layout.fields, 1, layout.packets)
    if len(shown) != layout.pictures:
        raise ValueError("each picture is either shown or not")
    packet_of, entries = np.empty(layout.pictures, np.int64), np.empty((2, layout.packets + 1), np.int64)
    leading = np.empty(layout.packets, bool)
    layout.shown, layout.is_entry, layout.leading = flags_of(shown), flags_of(is_entry), flags_of(leading)
    layout.packet_of = <int64_t *>integers(packet_of, &count)
    layout.entry_packets = <int64_t *>integers(entries, &count)
    layout.entry_frames = layout.entry_packets + layout.packets + 1
    arrange_frames(&layout)
    return packet_of[:layout.frames], *entries[:, :layout.entries].copy(), leading, second_fields, layout.clean_start


def can_enter(pictures, int64_t packets):
    """For each packet, whether it has a picture that is shown after those of all earlier packets."""
    cdef int64_t count
    cdef const int64_t *values = packet_numbers(pictures, &count, 0, packets)
    marks = np.empty(packets, bool)
    mark_enterable(values, count, flags_of(marks), packets)
    return marks
