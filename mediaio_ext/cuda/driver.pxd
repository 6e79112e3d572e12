from cuda cimport CUcontext, CudaFunctions, CUresult


cdef class Context:
    cdef CudaFunctions *cu
    cdef CUcontext handle
    cdef int pid
    cdef readonly int device

    cdef int check(self, CUresult result, const char *call) except -1 nogil
    cdef int push(self) except -1 nogil
    cdef void pop(self) noexcept nogil
    cdef bint push_for_cleanup(self) noexcept nogil
