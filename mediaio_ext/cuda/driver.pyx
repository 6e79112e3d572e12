"""NVIDIA's driver, loaded on first use, and a device's primary context."""

from posix.unistd cimport getpid

from concurrency cimport pthread_mutex_init, pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock
from cuda cimport CUDA_SUCCESS, CUdevice, cuda_load_functions

from mediaio_ext.core.errors import DriverError

cdef CudaFunctions *functions = NULL
# NVIDIA's loader sets the pointer before it fills the table.
cdef pthread_mutex_t loading
pthread_mutex_init(&loading, NULL)


cdef class Context:
    """The primary context, which CuPy, torch and JAX share. It is never released: CUDA may be gone at exit."""

    def __cinit__(self, int device):
        cdef CUdevice ordinal = 0
        pthread_mutex_lock(&loading)
        cdef bint missing = functions == NULL and cuda_load_functions(&functions, NULL) < 0
        pthread_mutex_unlock(&loading)
        if missing:
            raise DriverError("NVIDIA's driver (libcuda.so.1) could not be loaded")
        self.cu = functions
        self.device = device
        self.pid = getpid()
        with nogil:
            self.check(self.cu.cuInit(0), "cuInit")
            self.check(self.cu.cuDeviceGet(&ordinal, device), "cuDeviceGet")
            self.check(self.cu.cuDevicePrimaryCtxRetain(&self.handle, ordinal), "cuDevicePrimaryCtxRetain")

    def __enter__(self):
        """Make it this thread's current context, and so its device the current one for CUDA's runtime."""
        self.push()

    def __exit__(self, *exception):
        self.pop()

    cdef int check(self, CUresult result, const char *call) except -1 nogil:
        cdef const char *name = NULL
        if result == CUDA_SUCCESS:
            return 0
        self.cu.cuGetErrorName(result, &name)
        with gil:
            raise DriverError(f"{call.decode()} failed with {name.decode() if name != NULL else <int>result}")

    cdef int push(self) except -1 nogil:
        return self.check(self.cu.cuCtxPushCurrent(self.handle), "cuCtxPushCurrent")

    cdef void pop(self) noexcept nogil:
        cdef CUcontext previous = NULL
        self.cu.cuCtxPopCurrent(&previous)

    cdef bint push_for_cleanup(self) noexcept nogil:
        """False where a resource must be leaked instead: in a forked child, or once CUDA has shut down."""
        return self.pid == getpid() and self.cu.cuCtxPushCurrent(self.handle) == CUDA_SUCCESS
