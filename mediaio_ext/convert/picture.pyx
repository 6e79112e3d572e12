"""Where a decoded frame's samples are, in the terms that the kernels read."""

import sys

from libc.errno cimport EINVAL
from libc.stdint cimport uint8_t, uintptr_t
from libc.string cimport memset, strncmp

from libavutil cimport (
    AV_PIX_FMT_FLAG_ALPHA,
    AV_PIX_FMT_FLAG_BAYER,
    AV_PIX_FMT_FLAG_BE,
    AV_PIX_FMT_FLAG_BITSTREAM,
    AV_PIX_FMT_FLAG_FLOAT,
    AV_PIX_FMT_FLAG_HWACCEL,
    AV_PIX_FMT_FLAG_PAL,
    AV_PIX_FMT_FLAG_RGB,
    AV_PIX_FMT_NONE,
    AVCOL_RANGE_JPEG,
    AVCOL_RANGE_MPEG,
    AVCOL_RANGE_UNSPECIFIED,
    AVColorPrimaries,
    AVColorSpace,
    AVColorTransferCharacteristic,
    AVComponentDescriptor,
    AVPixelFormat,
    AVPixFmtDescriptor,
    av_frame_alloc,
    av_frame_free,
    av_frame_get_buffer,
    av_frame_unref,
    av_get_pix_fmt,
    av_image_fill_arrays,
    av_pix_fmt_desc_get,
    av_pix_fmt_swap_endianness,
)
from libswscale cimport (
    SWS_ACCURATE_RND,
    SWS_CS_DEFAULT,
    SWS_FULL_CHR_H_INP,
    SWS_FULL_CHR_H_INT,
    SWS_POINT,
    sws_freeContext,
    sws_getCoefficients,
    sws_getContext,
    sws_scale,
    sws_setColorspaceDetails,
)

from mediaio_ext.core.log cimport check

from mediaio_ext.core.errors import FFmpegError

cdef bint BIG_ENDIAN_HOST = sys.byteorder == "big"


cdef bint named(const AVPixFmtDescriptor *format, const char *prefix, size_t length) noexcept nogil:
    return strncmp(format.name, prefix, length) == 0


cdef int family_of(const AVPixFmtDescriptor *format) noexcept nogil:
    if format.flags & (AV_PIX_FMT_FLAG_RGB | AV_PIX_FMT_FLAG_PAL) or named(format, "xyz", 3):
        return MIO_RGB
    return MIO_GRAY if format.nb_components < 3 else MIO_YUV


cdef int depth_of(const AVPixFmtDescriptor *format) noexcept nogil:
    # A Bayer format's descriptor divides the bits of one sample among the colours.
    if format.flags & AV_PIX_FMT_FLAG_BAYER:
        return 8 * format.comp[0].step
    return max(format.comp[0].depth, format.comp[1].depth)


cdef bint has_alpha(const AVPixFmtDescriptor *format) noexcept nogil:
    return format.flags & AV_PIX_FMT_FLAG_ALPHA != 0


cdef bint readable(const AVPixFmtDescriptor *format) noexcept nogil:
    """Whether every sample is a byte or a native word of its own, at a constant step."""
    cdef int depth = format.comp[0].depth, shift = format.comp[0].shift, i
    if format.flags & (
        AV_PIX_FMT_FLAG_PAL | AV_PIX_FMT_FLAG_BITSTREAM | AV_PIX_FMT_FLAG_HWACCEL | AV_PIX_FMT_FLAG_BAYER
        | AV_PIX_FMT_FLAG_FLOAT
    ):
        return False
    # The descriptors don't show that XYZ is not RGB, or that uyyvyy411's luma is unevenly spaced.
    if named(format, "xyz", 3) or named(format, "uyyvyy", 6):
        return False
    if depth < 8 or depth + shift > (8 if depth == 8 else 16):
        return False
    if depth > 8 and (format.flags & AV_PIX_FMT_FLAG_BE != 0) != BIG_ENDIAN_HOST:
        return False
    for i in range(1, format.nb_components):
        if format.comp[i].depth != depth or format.comp[i].shift != shift:
            return False
    return True


cdef AVPixelFormat readable_twin(AVPixelFormat source):
    """The readable format that loses least of `source`."""
    cdef const AVPixFmtDescriptor *format = av_pix_fmt_desc_get(source)
    cdef AVPixelFormat twin = av_pix_fmt_swap_endianness(source)
    if twin != AV_PIX_FMT_NONE and readable(av_pix_fmt_desc_get(twin)):
        return twin
    depth, alpha = depth_of(format), has_alpha(format)
    if family_of(format) == MIO_RGB:
        name = ("rgba64" if alpha else "rgb48") if depth > 8 else ("rgba" if alpha else "rgb24")
    elif family_of(format) == MIO_GRAY:
        name = "ya16" if alpha else "gray16" if depth > 8 else "gray"
    else:
        name = ("yuva444p" if alpha else "yuv444p") + ("" if depth <= 8 else "10" if depth == 10 else "16")
    return av_get_pix_fmt(name.encode())


cdef const AVPixFmtDescriptor *find_format(str name) except NULL:
    cdef const AVPixFmtDescriptor *format = av_pix_fmt_desc_get(av_get_pix_fmt(name.encode()))
    if format == NULL:
        raise ValueError(f"FFmpeg has no pixel format named {name!r}")
    return format


def layout(str pixel_format not None):
    """(family, depth, shift_x, shift_y, has_alpha) of one of FFmpeg's pixel formats."""
    cdef const AVPixFmtDescriptor *format = find_format(pixel_format)
    family = {MIO_YUV: "yuv", MIO_RGB: "rgb", MIO_GRAY: "gray"}[family_of(format)]
    return family, depth_of(format), format.log2_chroma_w, format.log2_chroma_h, has_alpha(format)


cdef void point_at(const AVFrame *frame, mio_picture *picture) noexcept nogil:
    cdef const AVPixFmtDescriptor *format = av_pix_fmt_desc_get(<AVPixelFormat>frame.format)
    cdef const AVComponentDescriptor *stored
    cdef mio_component *component
    cdef int colours, i
    memset(picture, 0, sizeof(mio_picture))
    picture.width = frame.width
    picture.height = frame.height
    picture.family = family_of(format)
    picture.depth = format.comp[0].depth
    picture.low_bits = format.comp[0].shift
    colours = 1 if picture.family == MIO_GRAY else 3
    for i in range(colours + has_alpha(format)):
        stored = &format.comp[i]
        component = &picture.components[i if i < colours else 3]
        component.data = frame.data[stored.plane] + stored.offset
        component.stride = frame.linesize[stored.plane]
        component.step = stored.step
        if 0 < i < colours:
            component.shift_x = format.log2_chroma_w
            component.shift_y = format.log2_chroma_h


cdef class FrameView:
    """Describes frames in place, or through a copy where the kernels can't read their pixel format."""

    def __dealloc__(self):
        sws_freeContext(self.scaler)
        av_frame_free(&self.copy)

    cdef int describe(self, const AVFrame *frame, mio_picture *picture) except -1 nogil:
        """Fill `picture`, which is valid while the frame is and until the next call."""
        cdef const AVPixFmtDescriptor *format = av_pix_fmt_desc_get(<AVPixelFormat>frame.format)
        if format == NULL:
            with gil:
                raise FFmpegError(-EINVAL, "the frame has no pixel format")
        if readable(format):
            point_at(frame, picture)
        else:
            if (
                self.scaler == NULL or self.scaler_format != frame.format
                or self.copy.width != frame.width or self.copy.height != frame.height
            ):
                with gil:
                    self.prepare(frame)
            check(sws_scale(
                self.scaler, <const uint8_t *const *>frame.data, frame.linesize, 0, frame.height,
                self.copy.data, self.copy.linesize,
            ))
            point_at(self.copy, picture)
        picture.matrix, picture.transfer, picture.primaries = frame.colorspace, frame.color_trc, frame.color_primaries
        # Grey is full range whatever its tag, as in FFmpeg: x265 tags it as limited by default.
        picture.full_range = (
            picture.family != MIO_YUV or frame.color_range == AVCOL_RANGE_JPEG or named(format, "yuvj", 4)
        )
        return 0

    cdef int prepare(self, const AVFrame *frame) except -1:
        cdef AVPixelFormat source = <AVPixelFormat>frame.format, target = readable_twin(source)
        cdef const AVPixFmtDescriptor *format = av_pix_fmt_desc_get(source)
        cdef const int *coefficients = sws_getCoefficients(SWS_CS_DEFAULT)
        sws_freeContext(self.scaler)
        self.scaler = NULL
        if self.copy == NULL:
            self.copy = av_frame_alloc()
            if self.copy == NULL:
                raise MemoryError
        av_frame_unref(self.copy)
        self.copy.format = target
        self.copy.width = frame.width
        self.copy.height = frame.height
        check(av_frame_get_buffer(self.copy, 0))
        self.scaler = sws_getContext(
            frame.width, frame.height, source, frame.width, frame.height, target,
            SWS_POINT | SWS_ACCURATE_RND | SWS_FULL_CHR_H_INT | SWS_FULL_CHR_H_INP, NULL, NULL, NULL,
        )
        if self.scaler == NULL:
            raise FFmpegError(-EINVAL, f"swscale can't read the pixel format {format.name.decode()}")
        if family_of(format) == MIO_GRAY:
            # swscale takes only some grey formats for full range, and would stretch the others.
            sws_setColorspaceDetails(self.scaler, coefficients, 1, coefficients, 1, 0, 1 << 16, 1 << 16)
        self.scaler_format = frame.format
        return 0


cdef class RawPicture:
    """A picture in the caller's memory, laid out as FFmpeg's rawvideo is. That memory must outlive it."""

    def __cinit__(
        self, str pixel_format not None, int height, int width, uintptr_t address, Py_ssize_t size, *,
        int matrix=2, full_range=None, int transfer=2, int primaries=2, bint bottom_up=False, bint on_device=False,
    ):
        cdef const AVPixFmtDescriptor *format = find_format(pixel_format)
        cdef AVFrame frame
        cdef int plane, rows, needed
        if on_device and not readable(format):
            raise ValueError(f"{pixel_format} can be read only from the host's memory")
        memset(&frame, 0, sizeof(frame))
        frame.format = av_get_pix_fmt(format.name)
        frame.height = height
        frame.width = width
        frame.colorspace, frame.color_primaries = <AVColorSpace>matrix, <AVColorPrimaries>primaries
        frame.color_trc = <AVColorTransferCharacteristic>transfer
        frame.color_range = (
            AVCOL_RANGE_UNSPECIFIED if full_range is None else AVCOL_RANGE_JPEG if full_range else AVCOL_RANGE_MPEG
        )
        needed = check(av_image_fill_arrays(
            frame.data, frame.linesize, <const uint8_t *>address, <AVPixelFormat>frame.format, width, height, 1
        ))
        if size < needed:
            raise ValueError(f"a {height}x{width} picture in {pixel_format} takes {needed} bytes, not {size}")
        for plane in range(4 if bottom_up else 0):
            rows = -(-height >> format.log2_chroma_h) if plane in (1, 2) else height
            frame.data[plane] += (rows - 1) * frame.linesize[plane]
            frame.linesize[plane] = -frame.linesize[plane]
        self.view = FrameView()
        self.view.describe(&frame, &self.picture)
        self.picture.on_device = on_device
