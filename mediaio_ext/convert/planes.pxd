from libavutil cimport AVFrame, AVPixFmtDescriptor
from libc.stdint cimport uint8_t


cdef struct Plane:
    int component, height, width
    size_t start


cdef class PlaneLayout:
    cdef AVPixFmtDescriptor format
    cdef Plane planes[4]
    cdef int count, sample_bytes
    cdef readonly size_t size

    cdef int unpack(self, const AVFrame *frame, uint8_t *out) except -1 nogil
