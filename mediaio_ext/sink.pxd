from libc.stdint cimport uintptr_t

from mediaio_ext.picture cimport mio_picture


cdef class Sink:
    # The CUstream that `write` queues its work on; NULL on the CPU.
    cdef void *stream

    cdef bint accepts(self, const mio_picture *picture) noexcept nogil
    cdef int write(self, const mio_picture *picture, uintptr_t destination) except -1 nogil
    cdef int finish(self) except -1 nogil
