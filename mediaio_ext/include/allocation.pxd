# FFmpeg says ENOMEM also when it refuses an absurd size in a damaged file. Trying tells that from a real shortage.

from libavutil cimport av_freep, av_malloc


cdef inline bint can_allocate(size_t size) noexcept nogil:
    cdef void *memory = av_malloc(size)
    cdef bint found = memory != NULL
    av_freep(&memory)
    return found
