from libavcodec cimport AVCodecParameters


cdef class Codec:
    cdef AVCodecParameters *parameters
