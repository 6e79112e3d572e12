from libavcodec cimport AVCodecContext, AVCodecParameters


cdef class Codec:
    cdef AVCodecParameters *parameters


cdef list open_codec(AVCodecContext *context, options)
