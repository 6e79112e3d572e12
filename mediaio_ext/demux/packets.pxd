from libavcodec cimport AVPacket


cdef class Packets:
    cdef AVPacket **items
    cdef int count
    cdef int capacity

    cdef AVPacket *append(self) except NULL nogil
    cdef AVPacket *at(self, int position) except NULL
