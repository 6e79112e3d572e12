from libavformat cimport AVIOContext
from libavutil cimport AVDictionary
from libc.stdint cimport int64_t, uint8_t


cdef class CallbackGuard:
    cdef ByteSource origin
    cdef object error
    cdef bint failed
    cdef bint refused_seek
    cdef bint abandoned
    cdef int64_t timeout
    cdef int64_t active_at
    cdef int64_t polled_at

    cdef void begin(self) noexcept nogil
    cdef void abandon(self) noexcept nogil
    cdef void keep(self, error) noexcept
    cdef void fail(self, int number) noexcept with gil
    cdef void poll_signals(self) noexcept with gil
    cdef int throw(self) except -1 with gil


cdef class ByteSource:
    cdef readonly int64_t size
    cdef readonly bint seekable
    cdef object make_error
    cdef int state

    cdef bint open(self) noexcept nogil
    cdef bint is_closed(self) noexcept nogil
    cdef int64_t fetch(self, int64_t offset, uint8_t *into, int64_t size, CallbackGuard guard) noexcept nogil
    cdef int64_t fill(self, int64_t offset, uint8_t *into, int64_t size, CallbackGuard guard) except -1 nogil
    cdef int64_t read_some(self, int64_t offset, uint8_t *into, int64_t size, CallbackGuard guard) noexcept nogil
    cdef void release(self) noexcept with gil


cdef class ByteStream:
    cdef AVIOContext *context
    cdef ByteSource source
    cdef CallbackGuard guard
    cdef int64_t position

    cdef void recover(self) noexcept nogil


cdef int interrupted(void *guard) noexcept nogil
cdef int fill_dictionary(AVDictionary **dictionary, entries) except -1
cdef dict read_dictionary(const AVDictionary *dictionary)
