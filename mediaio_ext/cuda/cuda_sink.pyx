"""The sink that converts on a GPU.

Each call into the driver holds up the threads that launch a model's kernels, so it makes as few as it can.
"""

cimport cython
from libc.stddef cimport ptrdiff_t
from libc.string cimport memcmp, memcpy

from concurrency cimport now
from cuda cimport (
    CU_EVENT_BLOCKING_SYNC,
    CU_EVENT_DISABLE_TIMING,
    CU_STREAM_NON_BLOCKING,
    CUDA_ERROR_NOT_READY,
    CUresult,
    CUstream,
)

from mediaio_ext.convert.picture cimport mio_component
from mediaio_ext.convert.sink cimport Plan, mio_axis, mio_plan


cdef extern from "convert/kernels/colour.h" nogil:
    ctypedef struct mio_colour:
        pass
    enum:
        MIO_SUMS
    void mio_colour_matrix(const mio_picture *, const mio_plan *, mio_colour *)


cdef enum:
    ALIGNMENT = 256
    BLOCK_THREADS = 256
    LEAST_TABLES = 64 << 10
    # Small pictures from the host are sent and converted together, up to so many bytes.
    LEAST_STAGING = 2 << 20

# cuStreamSynchronize spins, on a core that could be decoding. So a wait that lasts longer than this sleeps instead.
cdef double LONGEST_SPIN = 200e-6, BETWEEN_QUERIES = 25e-6
cdef unsigned long long ZEROS[MIO_SERIES * MIO_SUMS]


cdef struct Extent:
    uintptr_t start
    uintptr_t end


cdef Extent extent_of(const mio_picture *picture, int index, const mio_plan *plan) noexcept nogil:
    """The bytes from the first to the last sample of a component that the plan reads."""
    cdef const mio_component *component = &picture.components[index]
    cdef const mio_axis *rows = &plan.rows
    cdef const mio_axis *columns = &plan.columns
    cdef ptrdiff_t top = <ptrdiff_t>(rows.first >> component.shift_y) * component.stride
    cdef ptrdiff_t bottom = <ptrdiff_t>((rows.first + rows.span - 1) >> component.shift_y) * component.stride
    cdef ptrdiff_t left = (columns.first >> component.shift_x) * component.step
    cdef ptrdiff_t right = ((columns.first + columns.span - 1) >> component.shift_x) * component.step
    return Extent(
        <uintptr_t>(component.data + min(top, bottom) + left),
        <uintptr_t>(component.data + max(top, bottom) + right + (2 if picture.depth > 8 else 1)),
    )


cdef Extent joined(Extent one, Extent other) noexcept nogil:
    return Extent(min(one.start, other.start), max(one.end, other.end))


cdef size_t aligned(size_t size) noexcept nogil:
    return (size + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT


# __dealloc__ needs the context, and must let go of device memory only after the stream is done with it.
@cython.no_gc_clear
cdef class CudaSink(Sink):
    """Queues conversions on a stream of its own.

    The kernels are the CUfunctions of kernels/convert.cu. `allocate(size)` returns device memory that no other stream
    is using, and `allocate_pinned(size)` page-locked host memory. Both have an address in `.ptr`.
    """

    def __cinit__(
        self, Context context not None, uintptr_t kernel, uintptr_t adjusting_kernel, allocate, allocate_pinned
    ):
        cdef CUstream stream = NULL
        self.context = context
        self.kernel, self.adjusting_kernel = <CUfunction>kernel, <CUfunction>adjusting_kernel
        self.allocate, self.allocate_pinned = allocate, allocate_pinned
        with nogil:
            context.push()
            try:
                context.check(context.cu.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "cuStreamCreate")
                self.stream = stream
                context.check(
                    context.cu.cuEventCreate(&self.event, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING),
                    "cuEventCreate",
                )
            finally:
                context.pop()

    def __dealloc__(self):
        if self.stream == NULL:
            return
        with nogil:
            if self.context.push_for_cleanup():
                if self.busy:
                    self.context.cu.cuStreamSynchronize(<CUstream>self.stream)
                if self.event != NULL:
                    self.context.cu.cuEventDestroy(self.event)
                self.context.cu.cuStreamDestroy(<CUstream>self.stream)
                self.context.pop()

    cdef int prepare(self, Plan plan) except -1 nogil:
        cdef size_t size = plan.size
        self.meter.meter = 0
        if plan.meter is not None:
            size = aligned(plan.size) + aligned(plan.meter.size) + sizeof(ZEROS)
        if size > self.tables_size:
            self.finish()
            with gil:
                self.tables = self.allocate(max(2 * size, <size_t>LEAST_TABLES))
                self.tables_address = self.tables.ptr
            self.tables_size = max(2 * size, <size_t>LEAST_TABLES)
        if plan.meter is not None:
            self.meter, self.meter_address = plan.meter.plan, self.tables_address + aligned(plan.size)
            self.sums_address = self.meter_address + aligned(plan.meter.size)
            self.upload(self.meter_address, plan.meter.data, plan.meter.size)
        return self.upload(self.tables_address, plan.data, plan.size)

    cdef int upload(self, uintptr_t address, const void *data, size_t size) except -1 nogil:
        """The driver takes its own copy at once, and the stream sends that after the queued kernels."""
        if not size:
            return 0
        self.context.push()
        self.busy = True
        cdef CUresult result = self.context.cu.cuMemcpyHtoDAsync(address, data, size, <CUstream>self.stream)
        self.context.pop()
        return self.context.check(result, "cuMemcpyHtoDAsync")

    cdef int write(self, const mio_picture *picture, uintptr_t destination) except -1 nogil:
        cdef mio_picture resident = picture[0]
        if not self.accepts(picture):
            with gil:
                raise ValueError("the picture is not of the size that the sink was made for")
        if not picture.on_device:
            return self.stage(&resident, destination)
        self.send()
        self.series.destinations[0] = destination
        return self.launch(&resident, 1)

    cdef int finish(self) except -1 nogil:
        self.send()
        if not self.busy:
            return 0
        self.context.push()
        try:
            self.drain()
        finally:
            self.context.pop()
        self.busy = self.copying = False
        return 0

    cdef int drain(self) except -1 nogil:
        cdef CUstream stream = <CUstream>self.stream
        cdef double asked = now(), deadline = asked + LONGEST_SPIN
        cdef CUresult state = self.context.cu.cuStreamQuery(stream)
        while state == CUDA_ERROR_NOT_READY and now() < deadline:
            if now() > asked + BETWEEN_QUERIES:
                asked, state = now(), self.context.cu.cuStreamQuery(stream)
        if state != CUDA_ERROR_NOT_READY:
            return self.context.check(state, "cuStreamQuery")
        self.context.check(self.context.cu.cuEventRecord(self.event, stream), "cuEventRecord")
        return self.context.check(self.context.cu.cuEventSynchronize(self.event), "cuEventSynchronize")

    cdef int reserve(self, size_t size) except -1 nogil:
        """Make both staging buffers large enough, and the host's free to be written."""
        if self.copying:
            self.context.push()
            try:
                self.context.check(self.context.cu.cuEventSynchronize(self.event), "cuEventSynchronize")
            finally:
                self.context.pop()
            self.copying = False
        if size > self.staging_size:
            if self.busy:
                self.finish()
            with gil:
                self.staging, self.pinned = self.allocate(size), self.allocate_pinned(size)
                self.staging_address, self.pinned_address = self.staging.ptr, self.pinned.ptr
            self.staging_size = size
        return 0

    cdef int stage(self, mio_picture *picture, uintptr_t destination) except -1 nogil:
        """Copy what the plan reads to the host's staging buffer. It is sent with the next few, or on `finish`."""
        cdef Extent copies[4]
        cdef size_t offsets[4]
        cdef int copy_of[4]
        cdef size_t places[4]
        cdef Extent extent
        cdef size_t size = 0
        cdef int count = 0, i, j
        if self.plan.channels < 4:
            picture.components[3].data = NULL
        for i in range(4):
            if picture.components[i].data == NULL:
                continue
            # Components that are interleaved in one plane share a copy.
            extent = extent_of(picture, i, &self.plan)
            if self.meter.meter:
                extent = joined(extent, extent_of(picture, i, &self.meter))
            j = 0
            while j < count and (extent.end <= copies[j].start or copies[j].end <= extent.start):
                j += 1
            if j == count:
                copies[j] = extent
                count += 1
            copies[j] = joined(copies[j], extent)
            copy_of[i] = j
        for j in range(count):
            offsets[j] = size
            size += aligned(copies[j].end - copies[j].start)
        for i in range(4):
            if picture.components[i].data != NULL:
                places[i] = offsets[copy_of[i]] + <uintptr_t>picture.components[i].data - copies[copy_of[i]].start
        if self.staged and (size != <size_t>self.series.stride or not self.follows(picture, places)):
            self.send()
        if not self.staged:
            self.reserve(max(size, <size_t>LEAST_STAGING))
            self.first_staged, self.series.stride = self.on_device(picture, places), size
        for j in range(count):
            memcpy(
                <void *>(self.pinned_address + self.staged * size + offsets[j]), <const void *>copies[j].start,
                copies[j].end - copies[j].start,
            )
        self.series.destinations[self.staged], self.staged = destination, self.staged + 1
        return self.send() if self.staged == MIO_SERIES or (self.staged + 1) * size > LEAST_STAGING else 0

    cdef mio_picture on_device(self, const mio_picture *picture, const size_t *places) noexcept nogil:
        """The picture as it would be at the start of the device's staging buffer."""
        cdef mio_picture moved = picture[0]
        cdef int i
        for i in range(4):
            if moved.components[i].data == NULL:
                moved.components[i] = mio_component(NULL, 0, 0, 0, 0)
            else:
                moved.components[i].data = <const unsigned char *>(self.staging_address + places[i])
        return moved

    cdef bint follows(self, const mio_picture *picture, const size_t *places) noexcept nogil:
        cdef mio_picture moved = self.on_device(picture, places)
        return memcmp(&moved, &self.first_staged, sizeof(moved)) == 0

    cdef int send(self) except -1 nogil:
        """Queue the copy and the conversion. The stream's order keeps the one from overwriting what a kernel reads."""
        cdef CUstream stream = <CUstream>self.stream
        cdef int count = self.staged
        if not count:
            return 0
        self.staged = 0
        self.context.push()
        self.busy = True
        try:
            self.context.check(self.context.cu.cuMemcpyHtoDAsync(
                self.staging_address, <const void *>self.pinned_address, count * self.series.stride, stream
            ), "cuMemcpyHtoDAsync")
            self.context.check(self.context.cu.cuEventRecord(self.event, stream), "cuEventRecord")
            self.copying = True
        finally:
            self.context.pop()
        return self.launch(&self.first_staged, count)

    cdef int launch(self, const mio_picture *picture, int count) except -1 nogil:
        if self.meter.meter:
            self.upload(self.sums_address, ZEROS, count * MIO_SUMS * sizeof(ZEROS[0]))
            self.run(&self.meter, self.meter_address, picture, count)
        return self.run(&self.plan, self.tables_address, picture, count)

    cdef int run(self, mio_plan *plan, uintptr_t tables, const mio_picture *picture, int count) except -1 nogil:
        cdef mio_colour colour
        cdef long long metered = <long long>self.meter.rows.count * self.meter.columns.count if self.meter.meter else 0
        cdef CUfunction kernel = self.adjusting_kernel if plan.adjustments or plan.meter else self.kernel
        cdef void *arguments[7]  # The plain kernel takes the first five.
        # A warp's writes should be neighbours, and in a transposed frame those come from different stored rows.
        cdef unsigned across = 8 if plan.transposed else 32, down = BLOCK_THREADS // across
        mio_colour_matrix(picture, plan, &colour)
        arguments[0] = <void *>picture
        arguments[1] = plan
        arguments[2] = &colour
        arguments[3] = &tables
        arguments[4] = &self.series
        arguments[5] = &self.sums_address
        arguments[6] = &metered
        self.context.push()
        self.busy = True
        try:
            self.context.check(self.context.cu.cuLaunchKernel(
                kernel, (plan.columns.count + across - 1) // across, (plan.rows.count + down - 1) // down, count,
                across, down, 1, 0, <CUstream>self.stream, arguments, NULL,
            ), "cuLaunchKernel")
        finally:
            self.context.pop()
        return 0
