"""A picture's samples as they are stored: a compact plane for each component, with the values in the low bits."""

import sys

from libavutil cimport (
    AV_PIX_FMT_FLAG_BAYER,
    AV_PIX_FMT_FLAG_BE,
    AV_PIX_FMT_FLAG_FLOAT,
    AV_PIX_FMT_FLAG_PAL,
    AV_PIX_FMT_FLAG_RGB,
    AVComponentDescriptor,
    AVPixelFormat,
    av_get_pix_fmt,
    av_image_copy_plane,
    av_pix_fmt_desc_get,
    av_read_image_line2,
)
from libc.stdint cimport uint16_t, uintptr_t

from mediaio_ext.convert.picture cimport mio_picture
from mediaio_ext.convert.sink cimport Sink
from mediaio_ext.core.log cimport text

cdef enum:
    PIECE = 512  # samples

cdef bint BIG_ENDIAN_HOST = sys.byteorder == "big"


class OtherLayout(Exception):
    """A picture's planes are not those that there is room for. The arguments are its format, height and width."""


cdef AVPixFmtDescriptor described(int pixel_format) noexcept nogil:
    cdef AVPixFmtDescriptor format = av_pix_fmt_desc_get(<AVPixelFormat>pixel_format)[0]
    # A Bayer format's descriptor divides the bits of one sample among the colours.
    if format.flags & AV_PIX_FMT_FLAG_BAYER:
        format.nb_components, format.comp[0].depth = 1, 8 * format.comp[0].step
    return format


cdef bint alike(const AVPixFmtDescriptor *a, const AVPixFmtDescriptor *b) noexcept nogil:
    return (
        a.nb_components == b.nb_components and a.comp[0].depth == b.comp[0].depth
        and a.log2_chroma_w == b.log2_chroma_w and a.log2_chroma_h == b.log2_chroma_h
        and not (a.flags ^ b.flags) & (AV_PIX_FMT_FLAG_RGB | AV_PIX_FMT_FLAG_PAL | AV_PIX_FMT_FLAG_FLOAT)
    )


cdef class PlaneLayout:
    """Planes that follow each other without gaps, `size` bytes in all.

    They are Y, U, V and alpha; or for RGB, in the order of the letters in the pixel format's name.
    """

    def __cinit__(self, str pixel_format not None, int height, int width):
        cdef int code = av_get_pix_fmt(pixel_format.encode())
        cdef Plane *plane
        # The descriptor does not show that this one's luma is unevenly spaced.
        if code < 0 or pixel_format == "uyyvyy411":
            raise ValueError(f"the samples of {pixel_format} can't be taken apart")
        self.format = described(code)
        self.count = self.format.nb_components
        depth = max([self.format.comp[i].depth for i in range(self.count)])
        self.sample_bytes = 1 if depth <= 8 else 2 if depth <= 16 else 4
        order = range(self.count)
        if self.count > 1 and self.format.flags & AV_PIX_FMT_FLAG_RGB:
            order = ["rgba".index(letter) for letter in pixel_format.removesuffix("_byte") if letter in "rgba"]
        for i, component in enumerate(order[:self.count]):
            plane = &self.planes[i]
            plane[0] = Plane(component, height, width, self.size)
            if component in (1, 2):
                plane.height = -(-height >> self.format.log2_chroma_h)
                plane.width = -(-width >> self.format.log2_chroma_w)
            self.size += <size_t>plane.height * plane.width * self.sample_bytes

    @property
    def shapes(self):
        return [(self.planes[i].height, self.planes[i].width) for i in range(self.count)]

    @property
    def dtype(self):
        return f"{'f' if self.format.flags & AV_PIX_FMT_FLAG_FLOAT else 'u'}{self.sample_bytes}"

    cdef int unpack(self, const AVFrame *frame, uint8_t *out) except -1 nogil:
        cdef AVPixFmtDescriptor format = described(frame.format)
        cdef int i
        if not alike(&format, &self.format) or frame.height != self.planes[0].height or (
            frame.width != self.planes[0].width
        ):
            with gil:
                raise OtherLayout(text(format.name), frame.height, frame.width)
        for i in range(self.count):
            copy_plane(frame, &format, &self.planes[i], self.sample_bytes, out + self.planes[i].start)
        return 0


cdef void copy_plane(
    const AVFrame *frame, const AVPixFmtDescriptor *format, const Plane *plane, int size, uint8_t *out
) noexcept nogil:
    cdef const AVComponentDescriptor *stored = &format.comp[plane.component]
    cdef const uint8_t **data = <const uint8_t **>frame.data
    cdef bint swapped = size > 1 and (format.flags & AV_PIX_FMT_FLAG_BE != 0) != BIG_ENDIAN_HOST
    cdef int row = plane.width * size, y, x, count
    cdef uint16_t words[PIECE]
    if stored.step == size and stored.depth >= 8 and not stored.shift and not swapped:
        av_image_copy_plane(out, row, data[stored.plane], frame.linesize[stored.plane], row, plane.height)
        return
    for y in range(plane.height):
        if size > 1:
            av_read_image_line2(out, data, frame.linesize, format, 0, y, plane.component, plane.width, 0, size)
        # FFmpeg reads into nothing narrower than words.
        for x in range(plane.width if size == 1 else 0):
            if not x % PIECE:
                count = min(plane.width - x, <int>PIECE)
                av_read_image_line2(words, data, frame.linesize, format, x, y, plane.component, count, 0, 2)
            out[x] = <uint8_t>words[x % PIECE]
        out += row


cdef class PlaneSink(Sink):
    """Writes libavcodec's pictures to the host's memory."""

    cdef PlaneLayout layout

    def __cinit__(self, PlaneLayout layout not None):
        self.layout = layout

    cdef bint accepts(self, const mio_picture *picture) noexcept nogil:
        return True

    cdef int write(self, const mio_picture *picture, uintptr_t destination) except -1 nogil:
        if self.frame == NULL:
            with gil:
                raise ValueError("the picture was not decoded by libavcodec")
        return self.layout.unpack(self.frame, <uint8_t *>destination)
