from libavcodec cimport AVPacket
from libc.stdint cimport int64_t, uint64_t, uintptr_t

from mediaio_ext.convert.picture cimport mio_picture
from mediaio_ext.convert.sink cimport Sink
from mediaio_ext.demux.packet_table cimport BATCH, Cursor
from mediaio_ext.demux.packets cimport Packets

cdef enum:
    # Tags that are not frame numbers. Those below UNSHOWN are free for pictures that nobody may ask for.
    TAG_SKIP = -1
    TAG_UNSHOWN = -2
    # What `receive` returns.
    NEEDS_INPUT = 0
    HAS_PICTURE = 1
    DRAINED = 2

cdef enum:
    # Why `fill` returned: every slot is filled; it needs packets or their end; it was cancelled or its time is up; the
    # next wanted frame did not come; the next picture, of `height` and `width`, needs another sink.
    STATUS_FILLED
    STATUS_HUNGRY
    STATUS_PAUSED
    STATUS_MISSING
    STATUS_UNFIT

cdef enum:
    # What it takes to use a decoder for a setup: giving up what it holds, building it, adjusting it, or nothing.
    FIT_NONE
    FIT_EMPTY
    FIT_ADJUSTED
    FIT_READY


# H.273's codes, and whether the range is full. Each is -1 where a picture's own is to be used.
ctypedef struct ColourTags:
    int matrix, full_range, transfer, primaries


cdef class Setup:
    cdef object cache
    cdef int64_t serial, owner
    cdef ColourTags colour
    cdef bint flows, deinterlaces
    cdef readonly bint hardware
    cdef readonly int most_threads


cdef class Decoder:
    cdef AVPacket **packets
    cdef const int64_t *tags
    cdef int position, count
    cdef object pushed
    cdef bint ended, flushed, holding, faulted
    cdef int64_t held, previous, repeats
    cdef ColourTags colour
    cdef list fault_tags
    cdef const int *cancelled
    # Set where some packet is known to hold several frames. Elsewhere, a tag that comes twice is not a new frame.
    cdef bint shared_packets
    # Unless it is None, each conversion adds its start and its end, on the monotonic clock.
    cdef list conversions
    cdef int fed
    cdef readonly int height, width, threads

    # What it is bound to, and whether packets have taught it anything that is true only of that stream.
    cdef int64_t serial, owner
    cdef bint taught
    cdef readonly bint hardware
    # For planned runs: its own batch, tags and sink, and where it stands.
    cdef Packets batch
    cdef int64_t batch_tags[BATCH]
    cdef Sink sink
    cdef Cursor cursor
    cdef bint parked

    cdef int begin(self, ColourTags colour) except -1 nogil
    cdef void queue(self, Packets batch, const int64_t *tags) noexcept nogil
    cdef int fill(
        self, Sink sink, const int64_t *wanted, const uint64_t *destinations, int64_t count, int64_t *done
    ) except -1 nogil
    cdef int fault(self, int64_t tag) except -1 nogil
    cdef int advance(self, double deadline) except -1 nogil
    cdef int deliver(self, Sink sink, uintptr_t destination) except -1 nogil

    cdef int fit(self, Setup setup, int threads) noexcept nogil
    cdef int bind(self, Setup setup, int threads) except -1 nogil
    cdef void unbind(self) noexcept nogil
    cdef int64_t held_bytes(self) noexcept nogil
    cdef void take_counts(self, int64_t *created, int64_t *reconfigured) noexcept nogil
    cdef int enter(self) except -1 nogil
    cdef void leave(self) noexcept nogil
    cdef int restart(self) except -1 nogil
    cdef int send(self, AVPacket *packet, int64_t tag) except -1 nogil
    cdef int receive(self, int64_t *tag) except -1 nogil
    cdef int view(self, Sink sink, mio_picture *picture) except -1 nogil
    cdef int settle(self, Sink sink) except -1 nogil
