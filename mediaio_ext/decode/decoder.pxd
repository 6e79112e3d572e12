from libavcodec cimport AVPacket
from libc.stdint cimport int64_t, uintptr_t
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from mediaio_ext.convert.picture cimport mio_picture
from mediaio_ext.convert.sink cimport Sink
from mediaio_ext.demux.packets cimport Packets

cdef enum:
    # Tags that are not frame numbers. Those below UNSHOWN are free for pictures that nobody may ask for.
    TAG_SKIP = -1
    TAG_UNSHOWN = -2
    # What `receive` returns.
    NEEDS_INPUT = 0
    HAS_PICTURE = 1
    DRAINED = 2


cdef inline double now() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + time.tv_nsec * 1e-9


cdef class Decoder:
    cdef Packets batch
    cdef const int64_t[::1] tags
    cdef int position
    cdef bint ended, flushed, holding
    cdef int64_t held, previous, repeats
    cdef int matrix, full_range
    cdef list fault_tags
    cdef public bint cancelled
    # Set where some packet is known to hold several frames. Elsewhere, a tag that comes twice is not a new frame.
    cdef public bint shared_packets
    # Unless it is None, each conversion adds its start and its end, on the monotonic clock.
    cdef public list conversions
    cdef readonly int64_t fed
    cdef readonly int height, width

    cdef int fault(self, int64_t tag) except -1 nogil
    cdef int advance(self, double deadline) except -1 nogil
    cdef int deliver(self, Sink sink, uintptr_t destination) except -1 nogil

    cdef int enter(self) except -1 nogil
    cdef void leave(self) noexcept nogil
    cdef int restart(self) except -1 nogil
    cdef int send(self, AVPacket *packet, int64_t tag) except -1 nogil
    cdef int receive(self, int64_t *tag) except -1 nogil
    cdef int view(self, Sink sink, mio_picture *picture) except -1 nogil
    cdef int settle(self, Sink sink) except -1 nogil
