"""A picture or a stretch of audio in FFmpeg's memory, as filter graphs take and give them."""

cimport cython
from libavutil cimport (
    AV_FRAME_DATA_MOTION_VECTORS,
    AV_NOPTS_VALUE,
    AVCOL_RANGE_JPEG,
    AVCOL_RANGE_MPEG,
    AVColorRange,
    AVColorSpace,
    AVFrameSideData,
    AVPixelFormat,
    AVPixFmtDescriptor,
    AVRational,
    AVSampleFormat,
    av_channel_layout_default,
    av_channel_layout_describe,
    av_channel_layout_from_string,
    av_channel_layout_uninit,
    av_frame_alloc,
    av_frame_free,
    av_frame_get_buffer,
    av_frame_get_side_data,
    av_frame_ref,
    av_frame_unref,
    av_get_bytes_per_sample,
    av_get_picture_type_char,
    av_get_pix_fmt,
    av_get_sample_fmt,
    av_get_sample_fmt_name,
    av_image_copy,
    av_image_copy_to_buffer,
    av_image_fill_arrays,
    av_pix_fmt_desc_get,
    av_sample_fmt_is_planar,
)
from libc.limits cimport INT_MAX
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from mediaio_ext.convert.picture cimport MIO_RGB, MIO_YUV, mio_picture
from mediaio_ext.convert.sink cimport Sink
from mediaio_ext.core.log cimport check, text


cdef extern from "<libavutil/channel_layout.h>" nogil:
    int av_channel_layout_channel_from_index(const AVChannelLayout *, unsigned int)
    int av_channel_name(char *, size_t, int)

ctypedef fused sample:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef void weave(sample *packed, AVFrame *frame, bint outward) noexcept nogil:
    cdef Py_ssize_t channels = frame.ch_layout.nb_channels, channel, i
    cdef sample *plane
    for channel in range(channels):
        plane = <sample *>frame.extended_data[channel]
        if outward:
            for i in range(frame.nb_samples):
                packed[i * channels + channel] = plane[i]
        else:
            for i in range(frame.nb_samples):
                plane[i] = packed[i * channels + channel]


cdef str layout_name(const AVChannelLayout *layout):
    cdef char name[1024]
    check(av_channel_layout_describe(layout, name, sizeof(name)))
    # Every release reads this spelling of channels in no known order.
    return f"{layout.nb_channels}C" if text(name) == f"{layout.nb_channels} channels" else text(name)


def default_layout(int channels):
    """The name of the usual layout of so many channels."""
    cdef AVChannelLayout layout
    av_channel_layout_default(&layout, channels)
    return layout_name(&layout)


def speakers_of(str name):
    """The speaker of each channel of a layout, such as "FL". Empty if the channels are in no known order."""
    cdef AVChannelLayout layout
    cdef char speaker[32]
    memset(&layout, 0, sizeof(layout))
    speakers = []
    if av_channel_layout_from_string(&layout, name.encode()) >= 0:
        for index in range(layout.nb_channels):
            if (channel := av_channel_layout_channel_from_index(&layout, index)) >= 0:
                av_channel_name(speaker, sizeof(speaker), channel)
                speakers.append(text(speaker))
    av_channel_layout_uninit(&layout)
    return speakers


cdef class Frame:
    """It starts empty, and may be filled again and again. Arrays are compact, and audio in them is interleaved."""

    def __cinit__(self):
        self.frame = av_frame_alloc()
        if self.frame == NULL:
            raise MemoryError
        self.view = FrameView()

    def __dealloc__(self):
        av_frame_free(&self.frame)

    def copy(self):
        """One that shares its samples, and has a time of its own."""
        cdef Frame other = Frame()
        check(av_frame_ref(other.frame, self.frame))
        return other

    def set_picture(self, const uint8_t[::1] data, str pixel_format not None, int height, int width):
        """Copy a picture that is laid out as FFmpeg's rawvideo is."""
        cdef AVPixelFormat format = av_get_pix_fmt(pixel_format.encode())
        cdef uint8_t *planes[4]
        cdef int strides[4]
        if not data.shape[0] or data.shape[0] != check(
            av_image_fill_arrays(planes, strides, &data[0], format, width, height, 1)
        ):
            raise ValueError(f"{data.shape[0]} bytes are not a {height}x{width} picture in {pixel_format}")
        with nogil:
            av_frame_unref(self.frame)
            self.frame.format, self.frame.height, self.frame.width = format, height, width
            check(av_frame_get_buffer(self.frame, 0))
            av_image_copy(
                self.frame.data, self.frame.linesize, <const uint8_t **>planes, strides, format, width, height
            )

    @cython.boundscheck(False)
    def set_samples(self, const uint8_t[::1] data, str sample_format not None, str layout not None, int sample_rate):
        """Copy interleaved samples, whether or not the format is planar."""
        cdef AVSampleFormat format = av_get_sample_fmt(sample_format.encode())
        av_frame_unref(self.frame)
        check(av_channel_layout_from_string(&self.frame.ch_layout, layout.encode()))
        step = av_get_bytes_per_sample(format) * self.frame.ch_layout.nb_channels
        if not step or not data.shape[0] or data.shape[0] % step:
            raise ValueError(f"{data.shape[0]} bytes are not {layout} audio in {sample_format}")
        self.frame.format, self.frame.sample_rate, self.frame.nb_samples = format, sample_rate, data.shape[0] // step
        with nogil:
            check(av_frame_get_buffer(self.frame, 0))
            self.interleave(<uint8_t *>&data[0], False)

    @cython.boundscheck(False)
    def copy_to(self, uint8_t[::1] data):
        """The reverse of `set_picture` and `set_samples`."""
        cdef AVFrame *frame = self.frame
        cdef Py_ssize_t size = data.shape[0]
        if frame.width:
            with nogil:
                check(av_image_copy_to_buffer(
                    &data[0], min(size, INT_MAX), <const uint8_t *const *>frame.data, frame.linesize,
                    <AVPixelFormat>frame.format, frame.width, frame.height, 1,
                ))
        elif size != self.samples * self.channels * av_get_bytes_per_sample(<AVSampleFormat>frame.format):
            raise ValueError(f"{size} bytes are not the size of the frame's samples")
        elif size:
            with nogil:
                self.interleave(&data[0], True)

    cdef int interleave(self, unsigned char *samples, bint outward) except -1 nogil:
        cdef AVFrame *frame = self.frame
        cdef size_t width = av_get_bytes_per_sample(<AVSampleFormat>frame.format)
        cdef size_t size = width * frame.nb_samples * frame.ch_layout.nb_channels
        if not av_sample_fmt_is_planar(<AVSampleFormat>frame.format):
            memcpy(samples if outward else frame.data[0], frame.data[0] if outward else samples, size)
        elif width == 1:
            weave(<uint8_t *>samples, frame, outward)
        elif width == 2:
            weave(<uint16_t *>samples, frame, outward)
        elif width == 4:
            weave(<uint32_t *>samples, frame, outward)
        else:
            weave(<uint64_t *>samples, frame, outward)
        return 0

    def convert(self, Sink sink not None, uintptr_t destination):
        """Write the picture through a sink, and wait for it."""
        cdef mio_picture picture
        if not self.frame.width:
            raise ValueError("the frame holds no picture")
        with nogil:
            self.view.describe(self.frame, &picture)
            sink.write(&picture, destination)
            sink.finish()

    @property
    def address(self):
        return <uintptr_t>self.frame

    @property
    def pts(self):
        return None if self.frame.pts == AV_NOPTS_VALUE else self.frame.pts

    @pts.setter
    def pts(self, value):
        self.frame.pts = AV_NOPTS_VALUE if value is None else value

    @property
    def format(self):
        """The name of its pixel or sample format."""
        cdef const AVPixFmtDescriptor *pixels = av_pix_fmt_desc_get(<AVPixelFormat>self.frame.format)
        if self.frame.width and pixels != NULL:
            return text(pixels.name)
        return text(av_get_sample_fmt_name(<AVSampleFormat>self.frame.format)) or ""

    @property
    def height(self):
        return self.frame.height

    @property
    def width(self):
        return self.frame.width

    @property
    def aspect(self):
        return self.frame.sample_aspect_ratio.num, self.frame.sample_aspect_ratio.den

    @aspect.setter
    def aspect(self, value):
        self.frame.sample_aspect_ratio = AVRational(value[0], value[1])

    @property
    def colour(self):
        """FFmpeg's codes for the matrix and the range."""
        return <int>self.frame.colorspace, <int>self.frame.color_range

    @colour.setter
    def colour(self, value):
        self.frame.colorspace, self.frame.color_range = <AVColorSpace><int>value[0], <AVColorRange><int>value[1]

    @property
    def picture_type(self):
        """FFmpeg's letter, such as "I", "P" or "B"."""
        return chr(av_get_picture_type_char(self.frame.pict_type))

    @property
    def motion_vectors(self):
        """The bytes of the AVMotionVectors that its decoder has exported."""
        cdef AVFrameSideData *side = av_frame_get_side_data(self.frame, AV_FRAME_DATA_MOTION_VECTORS)
        return b"" if side == NULL else side.data[:side.size]

    @property
    def samples(self):
        return self.frame.nb_samples

    @property
    def channels(self):
        return self.frame.ch_layout.nb_channels

    @property
    def sample_rate(self):
        return self.frame.sample_rate

    @property
    def layout(self):
        return layout_name(&self.frame.ch_layout)


cdef class FrameKeeper(Sink):
    """Converts nothing: each destination is a Frame's `address`, and that Frame comes to share the picture.

    Only libavcodec's pictures have frames to give.
    """

    cdef bint accepts(self, const mio_picture *picture) noexcept nogil:
        return True

    cdef int write(self, const mio_picture *picture, uintptr_t destination) except -1 nogil:
        cdef AVFrame *kept = <AVFrame *>destination
        if self.frame == NULL:
            with gil:
                raise ValueError("the picture was not decoded by libavcodec")
        av_frame_unref(kept)
        check(av_frame_ref(kept, self.frame))
        if picture.family == MIO_YUV:
            kept.colorspace = <AVColorSpace>picture.matrix
        if picture.family != MIO_RGB:
            kept.color_range = AVCOL_RANGE_JPEG if picture.full_range else AVCOL_RANGE_MPEG
        return 0


cdef class FrameSink(FrameKeeper):
    """Calls `take(frame, tag, destination)` with each picture."""

    cdef object take

    def __init__(self, *, take):
        self.take = take

    cdef int write(self, const mio_picture *picture, uintptr_t destination) except -1 nogil:
        with gil:
            made = Frame()
            FrameKeeper.write(self, picture, <uintptr_t>made.frame)
            self.take(made, self.tag, destination)
        return 0
