from libavformat cimport AVIOContext
from libc.stdint cimport int64_t, uint8_t

from mediaio_ext.io.bytestream cimport ByteStream, CallbackGuard


cdef class Outlet:
    cdef AVIOContext *context
    cdef CallbackGuard guard
    cdef object target
    cdef int descriptor
    cdef int64_t position
    cdef int64_t size
    cdef object written

    cdef int put(self, const uint8_t *data, int size) noexcept nogil
    cdef int call(self, const uint8_t *data, int size) noexcept with gil
    cdef int64_t seek(self, int64_t offset, int whence) noexcept nogil
    cdef ByteStream read_back(self)
