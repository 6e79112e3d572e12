from libavformat cimport AVFormatContext, AVStream


cdef class OutStream:
    cdef AVFormatContext *owner
    cdef AVStream *stream
