from cuvid cimport CuvidFunctions, CUVIDEOFORMAT, CUvideodecoder, cudaVideoChromaFormat, cudaVideoCodec

from mediaio_ext.convert.picture cimport mio_picture
from mediaio_ext.cuda.driver cimport Context


cdef class NvdecSession:
    cdef Context context
    cdef CuvidFunctions *api
    cdef CUvideodecoder handle
    cdef cudaVideoCodec codec
    cdef cudaVideoChromaFormat chroma
    cdef unsigned long long mapped
    cdef int depth, coded_height, coded_width, target_height
    cdef int least_height, least_width
    cdef readonly int max_height, max_width, max_surfaces
    cdef int created, reconfigured

    cdef int configure(self, const CUVIDEOFORMAT *format) except -1 nogil
    cdef int create(self, int height, int width, int surfaces) except -1 nogil
    cdef int map(self, int surface, void *stream, int top, int left, mio_picture *picture) except -1 nogil
    cdef int unmap(self) except -1 nogil
    cdef void destroy(self) noexcept nogil
