"""What a muxer is to say about one stream."""

from libavcodec cimport (
    AV_PKT_DATA_CONTENT_LIGHT_LEVEL,
    AV_PKT_DATA_MASTERING_DISPLAY_METADATA,
    AVPacketSideDataType,
    avcodec_get_name,
    avcodec_parameters_copy,
)
from libavformat cimport (
    avformat_alloc_context,
    avformat_free_context,
    avformat_new_stream,
    mio_stream_copy_picture_side_data,
    mio_stream_copy_side_data,
)
from libavutil cimport AVRational, av_dict_free
from libc.string cimport memset

from mediaio_ext.core.log cimport check, text
from mediaio_ext.demux.codec cimport Codec
from mediaio_ext.demux.container cimport Container
from mediaio_ext.demux.stream_description cimport AVContentLightMetadata, AVMasteringDisplayMetadata
from mediaio_ext.io.bytestream cimport fill_dictionary

from fractions import Fraction


cdef extern from "include/compat.h" nogil:
    int mio_stream_set_side_data(AVStream *, AVPacketSideDataType, const void *, size_t)


cdef AVRational ratio(double value, int parts) noexcept:
    return AVRational(<int>min(max(value * parts + 0.5, 0), 2e9), parts)


cdef class OutStream:
    """An AVStream outside any file, so that it can be filled in before the muxer has all of its streams."""

    def __cinit__(self):
        self.owner = avformat_alloc_context()
        if self.owner != NULL:
            self.stream = avformat_new_stream(self.owner, NULL)
        if self.stream == NULL:
            raise MemoryError

    def __dealloc__(self):
        avformat_free_context(self.owner)

    def set_codec(self, Codec codec not None, time_base, frame_rate=None):
        """Say what the packets hold. Side data that the stream has already stays, unless the codec has its own."""
        cdef OutStream before = OutStream()
        check(mio_stream_copy_side_data(before.stream, self.stream))
        check(avcodec_parameters_copy(self.stream.codecpar, codec.parameters))
        check(mio_stream_copy_side_data(self.stream, before.stream))
        self.stream.time_base = AVRational(time_base.numerator, time_base.denominator)
        if frame_rate:
            self.stream.avg_frame_rate = AVRational(frame_rate.numerator, frame_rate.denominator)
        if self.stream.sample_aspect_ratio.num == 0:
            self.stream.sample_aspect_ratio = codec.parameters.sample_aspect_ratio

    def inherit(self, Container container not None, unsigned index, *, bint side_data):
        """Take a demuxed stream's disposition, and its side data or only what survives encoding."""
        if container.context == NULL or index >= container.context.nb_streams:
            raise IndexError(index)
        cdef const AVStream *source = container.context.streams[index]
        self.stream.disposition = source.disposition
        if side_data:
            check(mio_stream_copy_side_data(self.stream, source))
        else:
            check(mio_stream_copy_picture_side_data(self.stream, source))

    def set_light(self, display, level):
        """HDR10's mastering display and content light level, for the container. Either may be None."""
        cdef AVMasteringDisplayMetadata m
        cdef AVContentLightMetadata light
        if display is not None:
            memset(&m, 0, sizeof(m))
            for i, axis in enumerate("xy"):
                for k, colour in enumerate(("red", "green", "blue")):
                    m.display_primaries[k][i] = ratio(getattr(display, f"{colour}_{axis}"), 50000)
                m.white_point[i] = ratio(getattr(display, f"white_point_{axis}"), 50000)
            m.min_luminance, m.max_luminance = ratio(display.min_luminance, 10000), ratio(display.max_luminance, 10000)
            m.has_primaries, m.has_luminance = display.red_x > 0, display.max_luminance > 0
            check(mio_stream_set_side_data(self.stream, AV_PKT_DATA_MASTERING_DISPLAY_METADATA, &m, sizeof(m)))
        if level is not None:
            light.MaxCLL, light.MaxFALL = level.max_content, level.max_average
            check(mio_stream_set_side_data(self.stream, AV_PKT_DATA_CONTENT_LIGHT_LEVEL, &light, sizeof(light)))

    def set_aspect_ratio(self, ratio):
        """The shape of a pixel, where the container is to overrule the codec."""
        self.stream.sample_aspect_ratio = AVRational(ratio.numerator, ratio.denominator)

    def set_size(self, int height, int width):
        self.stream.codecpar.height, self.stream.codecpar.width = height, width

    def set_metadata(self, entries):
        av_dict_free(&self.stream.metadata)
        fill_dictionary(&self.stream.metadata, entries)

    def set_codec_tag(self, bytes tag not None):
        self.stream.codecpar.codec_tag = int.from_bytes(tag, "little")

    @property
    def codec_name(self):
        return text(avcodec_get_name(self.stream.codecpar.codec_id))

    @property
    def time_base(self):
        return Fraction(self.stream.time_base.num, self.stream.time_base.den or 1)
