cdef extern from "ffnvcodec/dynlink_loader.h" nogil:
    ctypedef enum CUresult:
        CUDA_SUCCESS
        CUDA_ERROR_NOT_READY
    enum:
        CU_STREAM_NON_BLOCKING
        CU_EVENT_BLOCKING_SYNC
        CU_EVENT_DISABLE_TIMING
    ctypedef int CUdevice
    ctypedef unsigned long long CUdeviceptr
    ctypedef void *CUcontext
    ctypedef void *CUstream
    ctypedef void *CUevent
    ctypedef void *CUfunction

    ctypedef struct CudaFunctions:
        CUresult (*cuInit)(unsigned) noexcept nogil
        CUresult (*cuDeviceGet)(CUdevice *, int) noexcept nogil
        CUresult (*cuDevicePrimaryCtxRetain)(CUcontext *, CUdevice) noexcept nogil
        CUresult (*cuCtxPushCurrent)(CUcontext) noexcept nogil
        CUresult (*cuCtxPopCurrent)(CUcontext *) noexcept nogil
        CUresult (*cuGetErrorName)(CUresult, const char **) noexcept nogil
        CUresult (*cuStreamCreate)(CUstream *, unsigned) noexcept nogil
        CUresult (*cuStreamSynchronize)(CUstream) noexcept nogil
        CUresult (*cuStreamDestroy)(CUstream) noexcept nogil
        CUresult (*cuStreamQuery)(CUstream) noexcept nogil
        CUresult (*cuEventCreate)(CUevent *, unsigned) noexcept nogil
        CUresult (*cuEventRecord)(CUevent, CUstream) noexcept nogil
        CUresult (*cuEventSynchronize)(CUevent) noexcept nogil
        CUresult (*cuEventDestroy)(CUevent) noexcept nogil
        CUresult (*cuMemcpyHtoDAsync)(CUdeviceptr, const void *, size_t, CUstream) noexcept nogil
        CUresult (*cuMemcpyDtoHAsync)(void *, CUdeviceptr, size_t, CUstream) noexcept nogil
        CUresult (*cuLaunchKernel)(
            CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream, void **, void **
        ) noexcept nogil

    int cuda_load_functions(CudaFunctions **, void *)


cdef extern from "include/cuda_hwcontext.h" nogil:
    ctypedef struct AVCUDADeviceContext:
        CUcontext cuda_ctx
