from libavcodec cimport AVPacket
from libavformat cimport AVFormatContext
from libc.stdint cimport int64_t, uint8_t

from mediaio_ext.io.bytestream cimport ByteStream, CallbackGuard


cdef class Container:
    cdef AVFormatContext *context
    cdef CallbackGuard guard
    cdef ByteStream stream
    cdef object nested
    cdef int process
    cdef bint lost
    cdef AVPacket **unread_packets
    cdef int unread_count, unread_at
    cdef int64_t *frame_lengths
    cdef int frame_length_count
    cdef public int undecrypted
    cdef readonly list unused_options

    cdef int read(self, AVPacket *packet) except -1 nogil
    cdef int demux(self, AVPacket *packet) except -1 nogil
    cdef int unread(self, AVPacket **packets, int count) except -1
    cdef void drop_unread(self) noexcept
    cdef int require_open(self) except -1 nogil
    cdef int finish(self, int code) except -1 nogil
    cdef bint seek(self, int stream, int64_t target, int flags) except -1
    cdef void free(self) noexcept
