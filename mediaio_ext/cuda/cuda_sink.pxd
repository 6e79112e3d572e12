from libc.stdint cimport uintptr_t

from cuda cimport CUevent, CUfunction

from mediaio_ext.convert.picture cimport mio_picture
from mediaio_ext.convert.sink cimport Sink, mio_plan
from mediaio_ext.cuda.driver cimport Context


cdef extern from "convert/kernels/picture.h" nogil:
    enum:
        MIO_SERIES
    ctypedef struct mio_series:
        long long stride
        unsigned long long destinations[16]


cdef class CudaSink(Sink):
    cdef Context context
    cdef CUfunction kernel, adjusting_kernel
    cdef CUevent event
    cdef object allocate
    cdef object allocate_pinned
    cdef object tables
    cdef uintptr_t tables_address
    cdef size_t tables_size
    # The plan's meter, if it has one: its `meter` is 0 otherwise. Its tables and sums follow the plan's tables.
    cdef mio_plan meter
    cdef uintptr_t meter_address, sums_address
    cdef object staging
    cdef uintptr_t staging_address
    cdef object pinned
    cdef uintptr_t pinned_address
    cdef size_t staging_size
    cdef mio_picture first_staged
    cdef mio_series series
    cdef int staged
    cdef bint busy
    cdef bint copying

    cdef int drain(self) except -1 nogil
    cdef int upload(self, uintptr_t address, const void *data, size_t size) except -1 nogil
    cdef int reserve(self, size_t size) except -1 nogil
    cdef int stage(self, mio_picture *picture, uintptr_t destination) except -1 nogil
    cdef mio_picture on_device(self, const mio_picture *picture, const size_t *places) noexcept nogil
    cdef bint follows(self, const mio_picture *picture, const size_t *places) noexcept nogil
    cdef int send(self) except -1 nogil
    cdef int launch(self, const mio_picture *picture, int count) except -1 nogil
    cdef int run(self, mio_plan *plan, uintptr_t tables, const mio_picture *picture, int count) except -1 nogil
