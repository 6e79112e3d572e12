"""From arrays to frames in an encoder's pixel format."""

from libavutil cimport (
    AV_PIX_FMT_FLAG_ALPHA,
    AV_PIX_FMT_FLAG_BAYER,
    AV_PIX_FMT_FLAG_BE,
    AV_PIX_FMT_FLAG_BITSTREAM,
    AV_PIX_FMT_FLAG_FLOAT,
    AV_PIX_FMT_FLAG_HWACCEL,
    AV_PIX_FMT_FLAG_PAL,
    AV_PIX_FMT_FLAG_RGB,
    AVColorRange,
    AVColorSpace,
    AVComponentDescriptor,
    AVPixFmtDescriptor,
    av_buffer_allocz,
    av_buffer_pool_get,
    av_buffer_pool_init,
    av_buffer_pool_uninit,
    av_get_pix_fmt,
    av_image_fill_arrays,
    av_image_get_buffer_size,
    av_pix_fmt_desc_get,
)
from libc.stdint cimport uint8_t, uintptr_t

from mediaio_ext.core.log cimport check, text

from mediaio_ext.core.descriptions import PixelLayout


cdef enum:
    # Encoders read whole blocks and whole vectors.
    ALIGNMENT = 64
    ROWS = 32

DTYPES = ("uint8", "uint16", "float32")


cdef bint is_direct(const AVPixFmtDescriptor *pixels) noexcept:
    cdef int depth = pixels.comp[0].depth, size = 1 if depth == 8 else 2, i
    cdef const AVComponentDescriptor *component
    if pixels.flags & (
        AV_PIX_FMT_FLAG_PAL | AV_PIX_FMT_FLAG_BITSTREAM | AV_PIX_FMT_FLAG_BAYER | AV_PIX_FMT_FLAG_FLOAT
    ) or not 8 <= depth <= 16 or max(pixels.log2_chroma_w, pixels.log2_chroma_h) > 1:
        return False
    for i in range(pixels.nb_components):
        component = &pixels.comp[i]
        if component.depth != depth or depth + component.shift > 8 * size or (component.step | component.offset) % size:
            return False
        # Components that share a word, as in x2rgb10, or whose place depends on the pixel, as in uyvy422.
        if i and component.plane == pixels.comp[0].plane and (depth < 8 * size or pixels.log2_chroma_w):
            return False
    return not text(pixels.name).startswith("xyz")


def pixel_layout(str name not None):
    """What a pixel format holds, or None if there is none of this name in memory."""
    cdef const AVPixFmtDescriptor *pixels = av_pix_fmt_desc_get(av_get_pix_fmt(name.encode(errors="replace")))
    if pixels == NULL or pixels.flags & AV_PIX_FMT_FLAG_HWACCEL:
        return None
    rgb = pixels.flags & (AV_PIX_FMT_FLAG_RGB | AV_PIX_FMT_FLAG_PAL)
    return PixelLayout(
        name=text(pixels.name),
        family="rgb" if rgb else "gray" if pixels.nb_components < 3 else "yuv",
        depth=pixels.comp[0].depth,
        alpha=pixels.flags & AV_PIX_FMT_FLAG_ALPHA != 0,
        chroma_shift=(pixels.log2_chroma_h, pixels.log2_chroma_w),
        direct=is_direct(pixels),
    )


cdef class Packer:
    """`matrix` has a row for each colour component and one for alpha, and acts on an array's values and 1.

    Samples have `depth` bits. If the format has more, they go in the high ones. Chroma is the mean of the pixels
    that share it, unless it is `left_sited`.
    A source is (address, strides in bytes, dtype's name, channels) of an array of (height, width, channels).
    """

    def __cinit__(
        self, str pixel_format not None, int depth, int height, int width, matrix, colour, bint left_sited=False
    ):
        self.format = av_get_pix_fmt(pixel_format.encode())
        cdef const AVPixFmtDescriptor *pixels = av_pix_fmt_desc_get(self.format)
        if pixels == NULL or not is_direct(pixels) or height <= 0:
            raise ValueError(f"can't pack {height} rows of {pixel_format}")
        self.unused_bits = pixels.comp[0].depth - depth
        if self.unused_bits < 0 or (self.unused_bits and depth <= 8):
            raise ValueError(f"can't pack {depth} bits into {pixel_format}")
        self.size = check(av_image_get_buffer_size(self.format, width, (height + ROWS - 1) & -ROWS, ALIGNMENT))
        self.pool = av_buffer_pool_init(<size_t>self.size + 2 * ALIGNMENT, av_buffer_allocz)
        if self.pool == NULL:
            raise MemoryError
        self.matrix, self.range = colour.matrix, colour.range
        self.job.height, self.job.width = height, width
        self.job.shift_y, self.job.shift_x = pixels.log2_chroma_h, pixels.log2_chroma_w
        self.job.left_sited = left_sited and pixels.log2_chroma_w
        self.job.peak = (1 << depth) - 1
        self.job.big_endian = pixels.flags & AV_PIX_FMT_FLAG_BE != 0
        for row in range(3):
            for column in range(4):
                self.job.matrix[row][column] = matrix[row][column]
        self.job.alpha_gain, self.job.alpha_offset = matrix[3][0], matrix[3][3]

    def __dealloc__(self):
        av_buffer_pool_uninit(&self.pool)

    cdef Frame blank(self):
        """A frame whose planes lie in the `size` bytes from its first."""
        cdef Frame frame = Frame()
        cdef AVFrame *f = frame.frame
        f.buf[0] = av_buffer_pool_get(self.pool)
        if f.buf[0] == NULL:
            raise MemoryError
        f.format, f.height, f.width = self.format, self.job.height, self.job.width
        cdef uint8_t *start = <uint8_t *>((<uintptr_t>f.buf[0].data + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT)
        cdef int rows = (f.height + ROWS - 1) & -ROWS
        check(av_image_fill_arrays(f.data, f.linesize, start, self.format, f.width, rows, ALIGNMENT))
        return frame

    cdef int prepare(self, mio_pack_job *job, source, AVFrame *target) except -1:
        """Fill in the job that writes `source` to `target`, and tag that."""
        cdef const AVPixFmtDescriptor *pixels = av_pix_fmt_desc_get(self.format)
        cdef const AVComponentDescriptor *component
        cdef uintptr_t address
        cdef int i
        job[0] = self.job
        address, (job.row_stride, job.pixel_stride, job.channel_stride), dtype, job.channels = source
        job.source, job.dtype = <const unsigned char *>address, DTYPES.index(dtype)
        for i in range(pixels.nb_components):
            component = &pixels.comp[i]
            # Grey with alpha has two components.
            job.targets[3 if i == 1 and pixels.nb_components == 2 else i] = mio_pack_target(
                target.data[component.plane] + component.offset, target.linesize[component.plane], component.step,
                component.shift + self.unused_bits,
            )
        target.colorspace, target.color_range = <AVColorSpace>self.matrix, <AVColorRange>self.range
        return 0

    def pack(self, source):
        """A new frame from an array in the host's memory."""
        cdef Frame frame = self.blank()
        cdef mio_pack_job job
        cdef int code
        self.prepare(&job, source, frame.frame)
        with nogil:
            code = mio_pack(&job)
        if code < 0:
            raise MemoryError
        return frame
