from concurrency cimport pthread_mutex_t
from libc.stdint cimport int64_t

from mediaio_ext.decode.decoder cimport Setup
from mediaio_ext.demux.packet_table cimport Run

cdef enum:
    MOST_LISTED = 256

# The run that a request begins with, which a parked decoder may be on its way to.
cdef struct Sequel:
    int64_t table, frame
    const Run *run


cdef class DecoderCache:
    cdef pthread_mutex_t mutex
    cdef object make
    cdef void *idle[MOST_LISTED]
    cdef int count, generation, most_warm, in_use
    cdef int64_t most_bytes, created, reconfigured, reused, fed

    cdef void *take(self, Setup setup, int threads, const Sequel *sequel) except NULL nogil
    cdef void give_back(self, void *decoder, bint healthy) noexcept nogil
    cdef void *surplus(self, int64_t owner) noexcept nogil
    cdef void trim(self, int64_t owner) noexcept nogil
    cdef void *remove(self, int place) noexcept nogil
    cdef bint put(self, void *decoder) noexcept nogil
