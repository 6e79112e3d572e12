"""Alpha blending into a frame's own samples, in any pixel format that the Packer can write."""

cimport cython
from libavutil cimport (
    AV_PIX_FMT_FLAG_BE,
    AVComponentDescriptor,
    AVFrame,
    AVPixelFormat,
    AVPixFmtDescriptor,
    av_frame_make_writable,
    av_pix_fmt_desc_get,
)
from libc.stdint cimport uint8_t

from mediaio_ext.convert.frame cimport Frame
from mediaio_ext.core.log cimport check


@cython.boundscheck(False)
@cython.wraparound(False)
cdef void mix(
    uint8_t *corner, Py_ssize_t stride, const AVComponentDescriptor *component, bint big_endian,
    const float[:, ::1] keep, const float[:, ::1] add,
) noexcept nogil:
    cdef Py_ssize_t y, x
    cdef uint8_t *at
    cdef unsigned value
    cdef int high = not big_endian, shift = component.shift
    for y in range(keep.shape[0]):
        for x in range(keep.shape[1]):
            if keep[y, x] == 1:
                continue
            at = corner + y * stride + x * component.step
            if component.depth == 8:
                at[0] = <uint8_t>(at[0] * keep[y, x] + add[y, x] + 0.5)
            else:
                value = (at[high] << 8 | at[1 - high]) >> shift
                value = <unsigned>(value * keep[y, x] + add[y, x] + 0.5) << shift
                at[high], at[1 - high] = value >> 8, value & 255


def blended(Frame frame not None, patches):
    """A copy of the frame in which, for each (component, top, left, keep, add), samples become sample * keep + add.

    Places count that component's samples. The frame itself may be a decoder's reference picture.
    """
    cdef Frame result = frame.copy()
    cdef AVFrame *f = result.frame
    cdef const AVPixFmtDescriptor *pixels = av_pix_fmt_desc_get(<AVPixelFormat>frame.frame.format)
    cdef const AVComponentDescriptor *component
    cdef const float[:, ::1] keep, add
    cdef Py_ssize_t number, top, left, stride
    cdef uint8_t *corner
    with nogil:
        check(av_frame_make_writable(f))
    for number, top, left, keep, add in patches:
        if pixels == NULL or not 0 <= number < pixels.nb_components or pixels.comp[number].depth < 8:
            raise ValueError(f"{frame.format} has no component {number} to blend into")
        height, width = f.height, f.width
        if number in (1, 2):
            height, width = -(-height >> pixels.log2_chroma_h), -(-width >> pixels.log2_chroma_w)
        if (keep.shape[0], keep.shape[1]) != (add.shape[0], add.shape[1]) or not (
            0 <= top <= height - keep.shape[0] and 0 <= left <= width - keep.shape[1]
        ):
            raise ValueError("the patch does not lie within the frame")
        component = &pixels.comp[number]
        stride = f.linesize[component.plane]
        corner = f.data[component.plane] + top * stride + left * component.step + component.offset
        with nogil:
            mix(corner, stride, component, pixels.flags & AV_PIX_FMT_FLAG_BE != 0, keep, add)
    return result
