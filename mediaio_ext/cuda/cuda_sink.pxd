from libc.stdint cimport uintptr_t

from cuda cimport CUevent, CUfunction

from mediaio_ext.convert.picture cimport mio_picture
from mediaio_ext.convert.sink cimport Sink
from mediaio_ext.cuda.driver cimport Context


cdef class CudaSink(Sink):
    cdef Context context
    cdef CUfunction kernel
    cdef CUevent event
    cdef object allocate
    cdef object allocate_pinned
    cdef object tables
    cdef uintptr_t tables_address
    cdef size_t tables_size
    cdef object staging
    cdef uintptr_t staging_address
    cdef object pinned
    cdef uintptr_t pinned_address
    cdef size_t staging_size
    cdef bint busy
    cdef bint copying

    cdef int drain(self) except -1 nogil
    cdef int reserve(self, size_t size) except -1 nogil
    cdef int upload(self, mio_picture *picture) except -1 nogil
    cdef int send(self, size_t size) except -1 nogil
    cdef int launch(self, mio_picture *picture, uintptr_t destination) except -1 nogil
