from libavcodec cimport AVPacket
from libc.stdint cimport int64_t, uint8_t

from mediaio_ext.io.bytestream cimport ByteSource, CallbackGuard


cdef class Packets:
    cdef AVPacket **items
    cdef int count
    cdef int capacity

    cdef AVPacket *append(self) except NULL nogil
    cdef AVPacket *at(self, int position) except NULL
    cdef int read_ranges(
        self, ByteSource source, CallbackGuard guard, const int64_t *positions, const int64_t *sizes, Py_ssize_t count
    ) except -1 nogil
    cdef void clear(self) noexcept nogil


cdef int put_before(AVPacket *packet, const uint8_t *prefix, int size) except -1 nogil
