from cuvid cimport CuvidFunctions, CUVIDEOFORMAT, CUvideodecoder, cudaVideoChromaFormat, cudaVideoCodec
from libc.stdint cimport int64_t

from mediaio_ext.convert.picture cimport mio_picture
from mediaio_ext.cuda.driver cimport Context


cdef struct SessionKind:
    cudaVideoCodec codec
    cudaVideoChromaFormat chroma
    int depth, least_height, least_width


cdef class NvdecSession:
    cdef Context context
    cdef CuvidFunctions *api
    cdef CUvideodecoder handle
    cdef SessionKind kind
    cdef unsigned long long mapped
    cdef int coded_height, coded_width, target_height
    cdef int max_height, max_width, max_surfaces
    cdef int created, reconfigured

    cdef bint takes(self, const SessionKind *kind, int height, int width) noexcept nogil
    cdef int64_t surface_bytes(self) noexcept nogil
    cdef int configure(self, const CUVIDEOFORMAT *format) except -1 nogil
    cdef int create(self, int height, int width, int surfaces) except -1 nogil
    cdef int map(self, int surface, void *stream, int top, int left, mio_picture *picture) except -1 nogil
    cdef int unmap(self) except -1 nogil
    cdef void destroy(self) noexcept nogil
