"""The sink that writes a picture's stored samples to a GPU's memory."""

cimport cython
from libc.stdint cimport uint8_t, uintptr_t

from cuda cimport CUstream

from mediaio_ext.convert.picture cimport mio_picture
from mediaio_ext.convert.planes cimport Plane, PlaneLayout
from mediaio_ext.cuda.cuda_sink cimport CudaSink

from mediaio_ext.core.errors import DriverError

cdef enum:
    ACROSS = 32
    DOWN = 8


@cython.no_gc_clear
cdef class CudaPlaneSink(CudaSink):
    """Its `kernel` is that of kernels/planes.cu. Set `layout` before it writes."""

    cdef public PlaneLayout layout

    cdef bint accepts(self, const mio_picture *picture) noexcept nogil:
        return self.layout is not None

    cdef int write(self, const mio_picture *picture, uintptr_t destination) except -1 nogil:
        if not picture.on_device:
            # The staging buffer may still be on its way with the picture before.
            self.finish()
            self.reserve(self.layout.size)
            self.layout.unpack(self.frame, <uint8_t *>self.pinned_address)
        elif not self.fits(picture):
            with gil:  # Software takes over, and can say what the picture is.
                raise DriverError("its picture does not have the planes that the stream's headers announce")
        self.context.push()
        self.busy = True
        try:
            if picture.on_device:
                return self.copy_planes(picture, destination)
            return self.context.check(self.context.cu.cuMemcpyHtoDAsync(
                destination, <const void *>self.pinned_address, self.layout.size, <CUstream>self.stream
            ), "cuMemcpyHtoDAsync")
        finally:
            self.context.pop()

    cdef bint fits(self, const mio_picture *picture) noexcept nogil:
        cdef bint coloured = picture.components[1].data != NULL
        return (
            picture.height == self.layout.planes[0].height and picture.width == self.layout.planes[0].width
            and picture.depth == self.layout.format.comp[0].depth and self.layout.count == (3 if coloured else 1)
            and picture.components[1].shift_x == self.layout.format.log2_chroma_w
            and picture.components[1].shift_y == self.layout.format.log2_chroma_h
        )

    cdef int copy_planes(self, const mio_picture *picture, uintptr_t destination) except -1 nogil:
        """A surface has its planes in the order in which the stream stores them, as the layout has."""
        cdef int i, sample_bytes = self.layout.sample_bytes
        cdef Plane plane
        cdef uintptr_t address
        cdef void *arguments[6]
        for i in range(self.layout.count):
            plane = self.layout.planes[i]
            address = destination + plane.start
            arguments[0] = <void *>&picture.components[i]
            arguments[1] = &plane.height
            arguments[2] = &plane.width
            arguments[3] = &sample_bytes
            arguments[4] = <void *>&picture.low_bits
            arguments[5] = &address
            self.context.check(self.context.cu.cuLaunchKernel(
                self.kernel, (plane.width + ACROSS - 1) // ACROSS, (plane.height + DOWN - 1) // DOWN, 1,
                ACROSS, DOWN, 1, 0, <CUstream>self.stream, arguments, NULL,
            ), "cuLaunchKernel")
        return 0
