"""Sinks, which convert pictures into frames of an array, and the plan that they follow."""

from mediaio_ext.convert.picture cimport RawPicture


cdef extern from "convert/kernels/plan.h":
    enum:
        MIO_FORMAT_RGB
        MIO_FORMAT_BGR
        MIO_FORMAT_RGBA
        MIO_FORMAT_GRAY
        MIO_FORMAT_YUV
        MIO_UINT8
        MIO_UINT16
        MIO_FLOAT16
        MIO_BFLOAT16
        MIO_FLOAT32


cdef extern from "convert/kernels/convert.h" nogil:
    mio_converter *mio_converter_new(const mio_plan *, const void *, int)
    void mio_converter_free(mio_converter *)
    void mio_convert(mio_converter *, const mio_picture *, void *)


cdef dict FORMATS = {
    "rgb": MIO_FORMAT_RGB, "bgr": MIO_FORMAT_BGR, "rgba": MIO_FORMAT_RGBA, "gray": MIO_FORMAT_GRAY,
    "yuv": MIO_FORMAT_YUV,
}
cdef dict DTYPES = {
    "uint8": MIO_UINT8, "uint16": MIO_UINT16, "float16": MIO_FLOAT16, "bfloat16": MIO_BFLOAT16,
    "float32": MIO_FLOAT32,
}


cdef class Plan:
    """The immutable description that both kernels carry out. kernels/plan.h gives the meaning of its parts."""

    def __cinit__(
        self, *, int height, int width, rows, columns, bint transposed, bint columns_first, str format, str dtype,
        bint planar, float peak, scale, bias, tints, int matrix, bint full_range,
    ):
        cdef mio_plan *plan = &self.plan
        cdef long long pixel, line
        cdef int c
        plan.height = height
        plan.width = width
        plan.transposed = transposed
        plan.columns_first = columns_first
        plan.format = FORMATS[format]
        plan.channels = 1 if format == "gray" else 4 if format == "rgba" else 3
        plan.dtype = DTYPES[dtype]
        plan.matrix, plan.full_range = matrix, full_range
        plan.planar = planar
        plan.peak = peak
        for c in range(plan.channels):
            plan.scale[c] = scale[c]
            plan.bias[c] = bias[c]
        self.tables = b""
        plan.layers = len(tints)
        plan.tints = self.append(tints)

        pixel = 1 if planar else plan.channels
        line = pixel * (rows.count if transposed else columns.count)
        plan.channel_step = rows.count * columns.count if planar else 1
        self.set_axis(&plan.rows, rows, height, pixel if transposed else line)
        self.set_axis(&plan.columns, columns, width, line if transposed else pixel)

    cdef int append(self, table) except -1:
        """Add an array of 4-byte values to the tables, and return its offset in words."""
        if table.itemsize != 4:
            raise TypeError(f"a table holds int32 or float32, not {table.dtype}")
        offset = len(self.tables) // 4
        self.tables += table.tobytes()
        return offset

    cdef int set_axis(self, mio_axis *axis, source, int length, long long step) except -1:
        axis.count = axis.span = source.count
        axis.first = source.first
        if source.weights is not None:
            axis.taps = source.weights.shape[1]
            lowest = source.starts.min()
            axis.first += lowest
            axis.span = source.starts.max() - lowest + axis.taps
            axis.starts = self.append((source.starts - lowest).astype("int32"))
            axis.weights = self.append(source.weights.astype("float32"))
        if axis.count < 1 or axis.first < 0 or axis.first + axis.span > length:
            raise ValueError(f"samples {axis.first} to {axis.first + axis.span} lie outside a side of {length}")
        axis.covers = len(self.tables) // 4
        for cover in source.covers:
            self.append(cover.astype("float32"))
        axis.step = -step if source.flipped else step
        if source.flipped:
            self.plan.origin += (axis.count - 1) * step
        return 0


cdef class Sink:
    """Converts pictures of one size. A sink belongs to one thread at a time."""

    def __cinit__(self, Plan plan=None, *arguments, **options):
        self.plan = plan

    cdef bint accepts(self, const mio_picture *picture) noexcept nogil:
        return picture.width == self.plan.plan.width and picture.height == self.plan.plan.height

    cdef int write(self, const mio_picture *picture, uintptr_t destination) except -1 nogil:
        """Convert a picture that the sink accepts into the compact frame at `destination`."""
        with gil:
            raise NotImplementedError

    cdef int finish(self) except -1 nogil:
        """Wait until everything written is in place."""
        return 0

    def convert(self, RawPicture source not None, uintptr_t destination):
        """Write one picture and wait for it."""
        if not self.accepts(&source.picture):
            raise ValueError("the sink was made for pictures of another size")
        with nogil:
            self.write(&source.picture, destination)
            self.finish()


cdef class CpuSink(Sink):
    """Uses AVX2 where the processor has it, unless `portable` is set."""

    def __cinit__(self, Plan plan not None, *, bint portable=False):
        self.converter = mio_converter_new(&plan.plan, <const char *>plan.tables, portable)
        if self.converter == NULL:
            raise MemoryError

    def __dealloc__(self):
        mio_converter_free(self.converter)

    cdef int write(self, const mio_picture *picture, uintptr_t destination) except -1 nogil:
        if picture.on_device or not self.accepts(picture):
            with gil:
                raise ValueError("the picture is on a GPU, or not of the size that the sink was made for")
        mio_convert(self.converter, picture, <void *>destination)
        return 0
