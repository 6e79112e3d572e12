"""Text subtitles: decoded, or brought from one format to another."""

from libavcodec cimport (
    AV_CODEC_PROP_TEXT_SUB,
    AV_PKT_FLAG_KEY,
    AVCodec,
    AVCodecContext,
    AVCodecDescriptor,
    AVSubtitle,
    av_new_packet,
    av_shrink_packet,
    avcodec_alloc_context3,
    avcodec_decode_subtitle2,
    avcodec_descriptor_get,
    avcodec_encode_subtitle,
    avcodec_find_decoder,
    avcodec_find_encoder_by_name,
    avcodec_free_context,
    avcodec_open2,
    avcodec_parameters_from_context,
    avcodec_parameters_to_context,
    avsubtitle_free,
)
from libavutil cimport AVRational, av_mallocz
from libc.stdint cimport uint8_t
from libc.string cimport memcpy

from mediaio_ext.core.log cimport check, take_last_error
from mediaio_ext.demux.codec cimport Codec
from mediaio_ext.encode.packet cimport Packet


def is_text(Codec codec not None):
    """Whether these subtitles are text, and not pictures."""
    cdef const AVCodecDescriptor *descriptor = avcodec_descriptor_get(codec.parameters.codec_id)
    return descriptor != NULL and descriptor.props & AV_CODEC_PROP_TEXT_SUB != 0


cdef class SubtitleDecoder:
    """FFmpeg decodes every text format to ASS."""

    cdef AVCodecContext *decoder

    def __cinit__(self, Codec source not None, time_base, *others):
        cdef const AVCodec *reading = avcodec_find_decoder(source.parameters.codec_id)
        if reading == NULL:
            raise ValueError(f"this FFmpeg can't decode {source.name}")
        self.decoder = avcodec_alloc_context3(reading)
        if self.decoder == NULL:
            raise MemoryError
        take_last_error()
        check(avcodec_parameters_to_context(self.decoder, source.parameters))
        self.decoder.pkt_timebase = AVRational(time_base.numerator, time_base.denominator)
        check(avcodec_open2(self.decoder, NULL, NULL))

    def __dealloc__(self):
        avcodec_free_context(&self.decoder)

    cdef int decode(self, Packet packet, AVSubtitle *subtitle) except -1:
        """Returns how many events it has. The subtitle is the caller's to free."""
        cdef int found = 0
        take_last_error()
        check(avcodec_decode_subtitle2(self.decoder, subtitle, &found, packet.packet))
        return subtitle.num_rects if found else 0

    def events(self, Packet packet not None):
        """The packet's ASS events in UTF-8, as Matroska stores them: eight fields, and then the text."""
        cdef AVSubtitle subtitle
        cdef int count = self.decode(packet, &subtitle)
        try:
            return [<bytes>subtitle.rects[i].ass for i in range(count) if subtitle.rects[i].ass != NULL]
        finally:
            avsubtitle_free(&subtitle)


cdef class SubtitleConverter(SubtitleDecoder):
    """A decoder and an encoder, between which the text and its styles pass as ASS."""

    cdef AVCodecContext *encoder

    def __cinit__(self, Codec source not None, time_base, str encoder not None):
        cdef const AVCodec *writing = avcodec_find_encoder_by_name(encoder.encode())
        if writing == NULL:
            raise ValueError(f"this FFmpeg can't convert {source.name} with {encoder}")
        self.encoder = avcodec_alloc_context3(writing)
        if self.encoder == NULL:
            raise MemoryError
        self.encoder.time_base = self.decoder.pkt_timebase
        cdef int size = self.decoder.subtitle_header_size
        self.encoder.subtitle_header = <uint8_t *>av_mallocz(size + 1)  # It is read as a string.
        if self.encoder.subtitle_header == NULL:
            raise MemoryError
        if size:
            memcpy(self.encoder.subtitle_header, self.decoder.subtitle_header, size)
        self.encoder.subtitle_header_size = size
        check(avcodec_open2(self.encoder, NULL, NULL))

    def __dealloc__(self):
        avcodec_free_context(&self.encoder)

    def codec(self):
        cdef Codec codec = Codec()
        check(avcodec_parameters_from_context(codec.parameters, self.encoder))
        return codec

    def convert(self, Packet packet not None):
        """A packet without times, or None for one that has no text."""
        cdef AVSubtitle subtitle
        cdef Packet made = Packet()
        cdef int events = self.decode(packet, &subtitle), size = 0
        try:
            if events:
                subtitle.start_display_time = 0
                # Styles that take a few bytes in one format take a long tag in another.
                check(av_new_packet(made.packet, 4096 + 16 * min(packet.packet.size, 1 << 20)))
                size = check(avcodec_encode_subtitle(self.encoder, made.packet.data, made.packet.size, &subtitle))
        finally:
            avsubtitle_free(&subtitle)
        if not size:
            return None
        av_shrink_packet(made.packet, size)
        made.packet.flags |= AV_PKT_FLAG_KEY
        return made
