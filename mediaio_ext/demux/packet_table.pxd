from libc.stdint cimport int64_t

from mediaio_ext.demux.bitstream cimport NumberState, SectionRules
from mediaio_ext.demux.packets cimport Packets
from mediaio_ext.io.bytestream cimport ByteSource, CallbackGuard

cdef enum:
    BATCH = 256

# Feed packets from the entry point `first` up to `stop`, and take the wanted frames from place `offset` up to `end`.
cdef struct Run:
    int64_t first, stop
    int64_t first_frame  # the first that can be decoded from this entry point
    int64_t offset, end
    int64_t section

# A place in a run.
cdef struct Cursor:
    int64_t table, section
    int64_t first, first_frame, next
    int64_t last_frame  # the latest that has been taken
    bint entering
    NumberState numbers

# What `read` learns of a batch.
cdef struct Findings:
    bint restarts  # at its first packet, which no later one looks behind
    bint teaches  # it has headers that a decoder keeps
    bint disposable[BATCH]


cdef class PacketTable:
    cdef ByteSource content
    cdef object fetch
    cdef list arrays
    cdef void **contents  # each packet's own, if they are pictures
    cdef const int64_t *positions
    cdef const int64_t *sizes
    cdef const int64_t *packet_of
    cdef const int64_t *entry_packets
    cdef const int64_t *entry_frames
    cdef const int64_t *second_fields
    cdef int64_t *frame_of
    cdef int64_t *section_starts
    cdef SectionRules *rules
    cdef int64_t serial, packets, frames, entries, fields, sections
    cdef int reorder
    cdef bint direct, remote, checked, knows_hidden, skips, shared_packets

    cdef int64_t entry_of(self, int64_t frame) noexcept nogil
    cdef int64_t stop_for(self, int64_t frame) noexcept nogil
    cdef int64_t section_of(self, int64_t packet) noexcept nogil
    cdef int64_t section_end(self, int64_t section) noexcept nogil
    cdef void enter(self, Cursor *cursor, int64_t first, int64_t first_frame) noexcept nogil
    cdef int read_directly(self, int64_t first, int64_t count, Packets batch, CallbackGuard guard) except -1 nogil
    cdef int read(
        self, Cursor *cursor, int64_t stop, Packets batch, CallbackGuard guard, Findings *found
    ) except -1 nogil


cdef class Runs:
    cdef PacketTable table
    cdef Run *items
    cdef int64_t count
    cdef readonly object frames
    cdef readonly list sections
    cdef readonly int64_t packets, longest, size
    cdef readonly double typical

    cdef void measure(self)


cdef int64_t count_up_to(const int64_t *rising, int64_t count, int64_t value) noexcept nogil
cdef const int64_t *integers(array, int64_t *count) except? NULL
