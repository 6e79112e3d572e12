from libavcodec cimport AVPacket


cdef class Packet:
    cdef AVPacket *packet
