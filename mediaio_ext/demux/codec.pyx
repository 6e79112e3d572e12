"""A stream's codec parameters, copied so that they outlive the container, and the opening of a codec."""

from libavcodec cimport (
    AV_CODEC_CAP_HARDWARE,
    AV_CODEC_PROP_INTRA_ONLY,
    AV_INPUT_BUFFER_PADDING_SIZE,
    AVCodec,
    AVCodecContext,
    AVCodecDescriptor,
    AVCodecParameters,
    av_codec_is_decoder,
    av_codec_iterate,
    avcodec_descriptor_get,
    avcodec_get_name,
    avcodec_open2,
    avcodec_parameters_alloc,
    avcodec_parameters_copy,
    avcodec_parameters_free,
)
from libavutil cimport AVChannelLayout, AVDictionary, av_channel_layout_from_mask, av_dict_free, av_freep, av_mallocz
from libc.errno cimport ENOMEM
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from mediaio_ext.convert.frame cimport layout_name
from mediaio_ext.core.log cimport check, take_last_error, text
from mediaio_ext.demux.container cimport Container
from mediaio_ext.demux.stream_description cimport tag_name
from mediaio_ext.io.bytestream cimport fill_dictionary, read_dictionary

from mediaio_ext.core.descriptions import Colour

# Going through FFmpeg's several hundred codecs is a noticeable part of opening a file.
cdef dict known_decoders = {}


cdef class Codec:
    def __cinit__(self):
        self.parameters = avcodec_parameters_alloc()
        if self.parameters == NULL:
            raise MemoryError

    def __dealloc__(self):
        avcodec_parameters_free(&self.parameters)

    @staticmethod
    def of(Container container not None, unsigned stream):
        if container.context == NULL or stream >= container.context.nb_streams:
            raise IndexError(stream)
        cdef Codec codec = Codec()
        check(avcodec_parameters_copy(codec.parameters, container.context.streams[stream].codecpar))
        return codec

    def with_extradata(self, bytes extradata not None):
        cdef Codec codec = Codec()
        check(avcodec_parameters_copy(codec.parameters, self.parameters))
        codec.set_extradata(extradata, len(extradata))
        return codec

    cdef int set_extradata(self, const uint8_t *data, int size) except -1 nogil:
        av_freep(&self.parameters.extradata)
        self.parameters.extradata_size = 0
        if size:
            self.parameters.extradata = <uint8_t *>av_mallocz(size + AV_INPUT_BUFFER_PADDING_SIZE)
            check(-ENOMEM if self.parameters.extradata == NULL else 0)
            memcpy(self.parameters.extradata, data, size)
            self.parameters.extradata_size = size
        return 0

    @property
    def name(self):
        return text(avcodec_get_name(self.parameters.codec_id))

    @property
    def tag(self):
        """The container's code for it (its FourCC), as ffprobe prints it; empty without one."""
        return tag_name(self.parameters.codec_tag)

    @property
    def extradata(self):
        return self.parameters.extradata[:self.parameters.extradata_size] if self.parameters.extradata != NULL else b""

    @property
    def intra_only(self):
        cdef const AVCodecDescriptor *descriptor = avcodec_descriptor_get(self.parameters.codec_id)
        return descriptor != NULL and descriptor.props & AV_CODEC_PROP_INTRA_ONLY != 0

    @property
    def colour(self):
        cdef const AVCodecParameters *p = self.parameters
        return Colour(
            <int>p.color_space, <int>p.color_range, <int>p.color_primaries, <int>p.color_trc, <int>p.chroma_location
        )

    @property
    def layout(self):
        """The name of its channels' layout."""
        return layout_name(&self.parameters.ch_layout)

    def decoders(self):
        """The names of FFmpeg's software decoders for this codec, the preferred one first."""
        if self.parameters.codec_id in known_decoders:
            return list(known_decoders[self.parameters.codec_id])
        cdef void *state = NULL
        cdef const AVCodec *codec = av_codec_iterate(&state)
        names = []
        while codec != NULL:
            if codec.id == self.parameters.codec_id and av_codec_is_decoder(codec):
                name = text(codec.name)
                # FFmpeg's own "av1" only drives hardware, and Intel's wrappers don't say that they need any.
                if not (codec.capabilities & AV_CODEC_CAP_HARDWARE or name == "av1" or name.endswith("_qsv")):
                    names.append(name)
            codec = av_codec_iterate(&state)
        known_decoders[self.parameters.codec_id] = tuple(names)
        return names


cdef list open_codec(AVCodecContext *context, options):
    """Open the codec that a context was allocated for. Returns the names of the options that it does not have."""
    cdef AVDictionary *settings = NULL
    try:
        fill_dictionary(&settings, options or {})
        take_last_error()
        with nogil:
            check(avcodec_open2(context, NULL, &settings))
        return list(read_dictionary(settings))
    finally:
        av_dict_free(&settings)


def layout_of_mask(uint64_t mask):
    """FFmpeg's name for the channel layout that has these speakers; None for 0."""
    cdef AVChannelLayout layout
    return layout_name(&layout) if av_channel_layout_from_mask(&layout, mask) >= 0 else None
