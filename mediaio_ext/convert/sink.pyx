"""Sinks, which convert pictures into frames of an array, and the plan that they follow."""

from concurrency cimport next_serial
from cpython.bytes cimport PyBytes_AsString, PyBytes_FromStringAndSize
from libc.string cimport memset

from mediaio_ext.convert.picture cimport RawPicture


cdef extern from "convert/kernels/axis.h" nogil:
    enum:
        MIO_NEAREST, MIO_NEAREST_EXACT, MIO_BILINEAR, MIO_BICUBIC
    ctypedef struct mio_axis_map:
        int count, first, flipped, taps, layers
        int *starts
        double *weights
        double *covers
    long long mio_axis_crop(mio_axis_map *, int, int)
    long long mio_axis_resize(mio_axis_map *, int, int, int)
    long long mio_axis_pad(mio_axis_map *, int, int)
    void mio_axis_free(mio_axis_map *)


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
        MIO_BRIGHTNESS, MIO_CONTRAST, MIO_SATURATION, MIO_HUE
        MIO_METER, MIO_METER_SHARED
    ctypedef struct mio_adjustment:
        int kind
        float factor


cdef extern from "convert/kernels/convert.h" nogil:
    mio_converter *mio_converter_new(const mio_plan *, const void *, int)
    void mio_converter_free(mio_converter *)
    void mio_convert(mio_converter *, mio_converter *, const mio_picture *, void *)


cdef dict FORMATS = {
    "rgb": MIO_FORMAT_RGB, "bgr": MIO_FORMAT_BGR, "rgba": MIO_FORMAT_RGBA, "gray": MIO_FORMAT_GRAY,
    "yuv": MIO_FORMAT_YUV,
}
cdef dict DTYPES = {
    "uint8": MIO_UINT8, "uint16": MIO_UINT16, "float16": MIO_FLOAT16, "bfloat16": MIO_BFLOAT16,
    "float32": MIO_FLOAT32,
}


cdef dict INTERPOLATIONS = {
    "nearest": MIO_NEAREST, "nearest-exact": MIO_NEAREST_EXACT, "bilinear": MIO_BILINEAR, "bicubic": MIO_BICUBIC,
}
cdef dict ADJUSTMENTS = {
    "brightness": MIO_BRIGHTNESS, "contrast": MIO_CONTRAST, "saturation": MIO_SATURATION, "hue": MIO_HUE,
}
cdef int64_t plans_made = 0


cdef int fold(mio_axis_map *axis, steps) except -1:
    cdef long long failure = 0
    for step in steps:
        if step[0] == "flip":
            axis.flipped = not axis.flipped
        elif step[0] == "crop":
            failure = mio_axis_crop(axis, step[1], step[2])
        elif step[0] == "pad":
            failure = mio_axis_pad(axis, step[1], step[2])
        else:
            failure = mio_axis_resize(axis, step[1], INTERPOLATIONS[step[2]], step[3])
        if failure:
            raise MemoryError if failure < 0 else OverflowError(failure)
    return 0


cdef class Plan:
    """The immutable description that both kernels carry out. kernels/plan.h gives the meaning of its parts.

    The steps along `rows` and `columns` are ("flip",), ("crop", start, count), ("pad", before, count) and ("resize",
    count, interpolation, antialias). If they make too large a filter, OverflowError has its number of weights.

    In a planar layout, each channel holds the planes of so many `frames` before the next channel begins.
    Contrast needs a `meter`: a plan that makes the frame whose mean it takes, and becomes this one's.
    """

    def __cinit__(
        self, int height, int width, rows, columns, bint transposed, output, recipe, int64_t frames=1, Plan meter=None
    ):
        cdef mio_axis_map down, across
        memset(&down, 0, sizeof(down))
        memset(&across, 0, sizeof(across))
        down.count, across.count = self.plan.height, self.plan.width = height, width
        self.plan.transposed = transposed
        self.serial = next_serial(&plans_made)
        try:
            fold(&down, rows)
            fold(&across, columns)
            self.describe(output, recipe)
            self.tabulate(&down, &across, recipe)
            self.plan.channel_step = frames * down.count * across.count if self.plan.planar else 1
            # Bicubic overshoots, and torchvision clamps after its horizontal pass. Otherwise the order is free, and
            # the pass along rows, which is the slower one, is done where there are fewer of them.
            self.plan.columns_first = not transposed if recipe.bicubic else (
                down.taps > 0 and down.starts[down.count - 1] - down.starts[0] + down.taps < down.count
            )
        finally:
            mio_axis_free(&down)
            mio_axis_free(&across)
        if (meter is None) == ("contrast" in dict(recipe.adjustments)):
            raise ValueError("contrast and a meter go together")
        if meter is not None:
            self.meter, meter.plan.meter = meter, MIO_METER_SHARED if self.begins_as(meter) else MIO_METER

    cdef bint begins_as(self, Plan other):
        """Whether it resamples the same pixels, and then makes the other's adjustments first."""
        cdef const mio_plan *plan = &self.plan
        return (
            same_samples(&plan.rows, &other.plan.rows) and same_samples(&plan.columns, &other.plan.columns)
            and plan.columns_first == other.plan.columns_first and self.tables.startswith(other.tables)
        )

    cdef int describe(self, output, recipe) except -1:
        cdef mio_plan *plan = &self.plan
        plan.format, plan.dtype, plan.planar = FORMATS[output.format], DTYPES[output.dtype], output.layout != "NHWC"
        plan.channels, plan.luma = recipe.channels, recipe.luma
        if plan.channels not in (1, 3, 4):
            raise ValueError("a frame has 1, 3 or 4 channels")
        plan.peak = 255 if plan.dtype == MIO_UINT8 else 65535 if plan.dtype == MIO_UINT16 else 1
        plan.matrix, plan.full_range, plan.tone_map = output.matrix, output.full_range, output.tone_map
        for c in range(plan.channels):
            plan.scale[c], plan.bias[c] = recipe.scale[c], recipe.bias[c]
        return 0

    cdef int tabulate(self, const void *rows, const void *columns, recipe) except -1:
        tints, adjustments = recipe.tints, recipe.adjustments
        cdef mio_plan *plan = &self.plan
        cdef const mio_axis_map *down = <const mio_axis_map *>rows
        cdef const mio_axis_map *across = <const mio_axis_map *>columns
        cdef long long pixel = 1 if plan.planar else plan.channels
        cdef long long line = pixel * (down.count if plan.transposed else across.count)
        cdef int i, words = 4 * down.layers
        if not len(tints) == down.layers == across.layers:
            raise ValueError("each padding needs a step along both axes, and a tint")
        self.size = 4 * (words + table_words(down) + table_words(across)) + len(adjustments) * sizeof(mio_adjustment)
        self.tables = PyBytes_FromStringAndSize(NULL, self.size)
        cdef float *values = <float *>PyBytes_AsString(self.tables)
        self.data, plan.layers = values, down.layers
        for i in range(words):
            values[i] = tints[i // 4][i % 4] if i % 4 < plan.channels else 0
        words = put_axis(plan, &plan.rows, down, pixel if plan.transposed else line, values, words)
        plan.steps = put_axis(plan, &plan.columns, across, line if plan.transposed else pixel, values, words)
        plan.adjustments = len(adjustments)
        # Pixels that are only moved may as well be adjusted afterwards, where there are usually fewer.
        plan.early = min(recipe.early or 0, plan.adjustments) if max(down.taps, across.taps) > 1 else 0
        for i, (kind, factor) in enumerate(adjustments):
            (<mio_adjustment *>(values + plan.steps))[i] = mio_adjustment(ADJUSTMENTS[kind], factor)
        return 0


cdef bint same_samples(const mio_axis *one, const mio_axis *other) noexcept:
    return one.count == other.count and one.first == other.first and one.taps == other.taps


cdef size_t table_words(const mio_axis_map *axis) noexcept:
    return <size_t>axis.count * (axis.taps + (axis.taps > 0) + axis.layers)


cdef int put_axis(mio_plan *plan, mio_axis *axis, const mio_axis_map *source, long long step, float *values, int at):
    """Write its tables from word `at` on, and return where they end."""
    cdef int i, lowest = source.starts[0] if source.taps else 0, highest = lowest
    axis.count, axis.span, axis.taps = source.count, source.count, source.taps
    if source.taps:
        for i in range(source.count):
            lowest, highest = min(lowest, source.starts[i]), max(highest, source.starts[i])
        axis.span, axis.starts, axis.weights = highest - lowest + source.taps, at, at + source.count
        for i in range(source.count):
            (<int *>values)[at + i] = source.starts[i] - lowest
        for i in range(source.count * source.taps):
            values[axis.weights + i] = <float>source.weights[i]
        at = axis.weights + source.count * source.taps
    axis.first, axis.covers, axis.step = source.first + lowest, at, -step if source.flipped else step
    for i in range(source.count * source.layers):
        values[at + i] = <float>source.covers[i]
    if source.flipped:
        plan.origin += (axis.count - 1) * step
    return at + source.count * source.layers


cdef class Sink:
    """Converts pictures of one size at a time. A sink belongs to one thread at a time."""

    def follow(self, Plan plan not None):
        """Go by this plan from now on. Returns the sink."""
        self.followed = plan
        self.use(plan)
        return self

    cdef int use(self, Plan plan) except -1 nogil:
        """The same, if the caller keeps the plan alive for as long as it writes."""
        if self.serial != plan.serial:
            self.serial, self.plan.width = 0, 0
            self.prepare(plan)
            self.serial, self.plan = plan.serial, plan.plan
        return 0

    cdef int prepare(self, Plan plan) except -1 nogil:
        return 0

    cdef bint accepts(self, const mio_picture *picture) noexcept nogil:
        return picture.width == self.plan.width > 0 and picture.height == self.plan.height

    cdef int write(self, const mio_picture *picture, uintptr_t destination) except -1 nogil:
        """Convert a picture that the sink accepts into the frame at `destination`."""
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
    """Uses its code for AVX2 or NEON where the processor has that, unless `portable` is set."""

    def __cinit__(self, *, bint portable=False):
        self.portable = portable

    cdef int prepare(self, Plan plan) except -1 nogil:
        mio_converter_free(self.converter)
        mio_converter_free(self.meter)
        self.converter, self.meter = mio_converter_new(&plan.plan, plan.data, self.portable), NULL
        if plan.meter is not None:
            self.meter = mio_converter_new(&plan.meter.plan, plan.meter.data, self.portable)
        if self.converter == NULL or (plan.meter is not None and self.meter == NULL):
            with gil:
                raise MemoryError
        return 0

    def __dealloc__(self):
        mio_converter_free(self.converter)
        mio_converter_free(self.meter)

    cdef int write(self, const mio_picture *picture, uintptr_t destination) except -1 nogil:
        if picture.on_device or not self.accepts(picture):
            with gil:
                raise ValueError("the picture is on a GPU, or not of the size that the sink was made for")
        mio_convert(self.converter, self.meter, picture, <void *>destination)
        return 0
