from libavcodec cimport AVCodecContext, AVCodecParameters
from libc.stdint cimport uint8_t


cdef class Codec:
    cdef AVCodecParameters *parameters

    cdef int set_extradata(self, const uint8_t *data, int size) except -1 nogil


cdef list open_codec(AVCodecContext *context, options)
