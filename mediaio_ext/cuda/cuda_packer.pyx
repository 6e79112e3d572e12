"""From CUDA arrays to frames: FFmpeg's CUDA frames for NVENC, or frames on the host for any other encoder."""

from posix.unistd cimport getpid

from cuda cimport AVCUDADeviceContext, CUdeviceptr, CUfunction, CUstream
from libavutil cimport (
    AV_HWDEVICE_TYPE_CUDA,
    AV_PIX_FMT_CUDA,
    AVHWDeviceContext,
    AVHWFramesContext,
    av_hwdevice_ctx_alloc,
    av_hwdevice_ctx_init,
    av_hwframe_ctx_alloc,
    av_hwframe_ctx_init,
    av_hwframe_get_buffer,
    av_hwframe_transfer_data,
)
from libc.stdint cimport uintptr_t

from mediaio_ext.convert.frame cimport Frame
from mediaio_ext.convert.packer cimport Packer, mio_pack_job
from mediaio_ext.core.log cimport check, take_last_error
from mediaio_ext.cuda.driver cimport Context
from mediaio_ext.encode.encoder cimport Hardware

from mediaio_ext.core.errors import DriverError


cdef enum:
    ACROSS = 32
    DOWN = 8


def share(Context context not None):
    """The device's primary context as FFmpeg takes it. Left alone, NVENC's wrapper would create another context."""
    cdef Hardware hardware = Hardware()
    hardware.device = av_hwdevice_ctx_alloc(AV_HWDEVICE_TYPE_CUDA)
    if hardware.device == NULL:
        raise DriverError("this FFmpeg was built without CUDA")
    (<AVCUDADeviceContext *>(<AVHWDeviceContext *>hardware.device.data).hwctx).cuda_ctx = context.handle
    take_last_error()
    check(av_hwdevice_ctx_init(hardware.device))
    return hardware


def download(Frame frame not None):
    """A copy of a CUDA frame on the host."""
    cdef Frame copy = Frame()
    with nogil:
        check(av_hwframe_transfer_data(copy.frame, frame.frame, 0))
    return copy


cdef class CudaPacker:
    """Does a Packer's work with `kernel`, the CUfunction of kernels/pack.cu.

    With `scratch`, which is `packer.size` bytes of device memory at `.ptr`, the frames are downloaded. Without, they
    stay in the pool of `hardware`.
    """

    cdef Packer packer
    cdef Context context
    cdef CUfunction kernel
    cdef object scratch
    cdef readonly Hardware hardware

    def __cinit__(self, Packer packer not None, Context context not None, uintptr_t kernel, scratch):
        cdef AVHWFramesContext *pool
        self.packer, self.context, self.kernel, self.scratch = packer, context, <CUfunction>kernel, scratch
        if scratch is not None:
            return
        self.hardware = share(context)
        self.hardware.frames = av_hwframe_ctx_alloc(self.hardware.device)
        if self.hardware.frames == NULL:
            raise MemoryError
        pool = <AVHWFramesContext *>self.hardware.frames.data
        pool.format, pool.sw_format = AV_PIX_FMT_CUDA, packer.format
        pool.height, pool.width = packer.job.height, packer.job.width
        check(av_hwframe_ctx_init(self.hardware.frames))

    def pack(self, source, uintptr_t stream):
        """A new frame, which is complete on return. `stream` is the one on which the array is being made."""
        cdef Frame frame = Frame() if self.scratch is None else self.packer.blank()
        cdef CUdeviceptr scratch = 0 if self.scratch is None else self.scratch.ptr
        cdef mio_pack_job job
        cdef int i
        if self.context.pid != getpid():
            raise DriverError("CUDA does not survive a fork")
        if not scratch:
            with nogil:
                check(av_hwframe_get_buffer(self.hardware.frames, frame.frame, 0))
        self.packer.prepare(&job, source, frame.frame)
        for i in range(4):
            if scratch and job.targets[i].data != NULL:
                job.targets[i].data = <unsigned char *>(scratch + (job.targets[i].data - frame.frame.data[0]))
        with nogil:
            self.run(&job, <CUstream>stream, scratch, frame.frame.data[0])
        return frame

    cdef int run(self, mio_pack_job *job, CUstream stream, CUdeviceptr scratch, void *host) except -1 nogil:
        cdef void *argument = job
        cdef unsigned columns = (job.width + job.shift_x) >> job.shift_x
        cdef unsigned rows = (job.height + job.shift_y) >> job.shift_y
        self.context.push()
        try:
            self.context.check(self.context.cu.cuLaunchKernel(
                self.kernel, (columns + ACROSS - 1) // ACROSS, (rows + DOWN - 1) // DOWN, 1, ACROSS, DOWN, 1, 0,
                stream, &argument, NULL,
            ), "cuLaunchKernel")
            if scratch:
                self.context.check(
                    self.context.cu.cuMemcpyDtoHAsync(host, scratch, self.packer.size, stream), "cuMemcpyDtoHAsync"
                )
            # NVENC reads on another stream, and the caller may reuse the array.
            self.context.check(self.context.cu.cuStreamSynchronize(stream), "cuStreamSynchronize")
        finally:
            self.context.pop()
        return 0
