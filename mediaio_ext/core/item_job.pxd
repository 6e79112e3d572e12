from libc.stdint cimport int64_t

from mediaio_ext.core.scheduler cimport Job


cdef class ItemJob(Job):
    cdef tuple owned
    cdef void **items
    cdef int count, begun, ended
