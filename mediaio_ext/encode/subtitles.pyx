"""Text subtitles, from one format to another."""

from libavcodec cimport (
    AV_PKT_FLAG_KEY,
    AVCodec,
    AVCodecContext,
    AVSubtitle,
    av_new_packet,
    av_shrink_packet,
    avcodec_alloc_context3,
    avcodec_decode_subtitle2,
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


cdef class SubtitleConverter:
    """A decoder and an encoder, between which the text and its styles pass as ASS."""

    cdef AVCodecContext *decoder
    cdef AVCodecContext *encoder

    def __cinit__(self, Codec source not None, time_base, str encoder not None):
        cdef const AVCodec *reading = avcodec_find_decoder(source.parameters.codec_id)
        cdef const AVCodec *writing = avcodec_find_encoder_by_name(encoder.encode())
        if reading == NULL or writing == NULL:
            raise ValueError(f"this FFmpeg can't convert {source.name} with {encoder}")
        self.decoder, self.encoder = avcodec_alloc_context3(reading), avcodec_alloc_context3(writing)
        if self.decoder == NULL or self.encoder == NULL:
            raise MemoryError
        take_last_error()
        check(avcodec_parameters_to_context(self.decoder, source.parameters))
        self.decoder.pkt_timebase = self.encoder.time_base = AVRational(time_base.numerator, time_base.denominator)
        check(avcodec_open2(self.decoder, NULL, NULL))
        cdef int size = self.decoder.subtitle_header_size
        self.encoder.subtitle_header = <uint8_t *>av_mallocz(size + 1)  # It is read as a string.
        if self.encoder.subtitle_header == NULL:
            raise MemoryError
        if size:
            memcpy(self.encoder.subtitle_header, self.decoder.subtitle_header, size)
        self.encoder.subtitle_header_size = size
        check(avcodec_open2(self.encoder, NULL, NULL))

    def __dealloc__(self):
        avcodec_free_context(&self.decoder)
        avcodec_free_context(&self.encoder)

    def codec(self):
        cdef Codec codec = Codec()
        check(avcodec_parameters_from_context(codec.parameters, self.encoder))
        return codec

    def convert(self, Packet packet not None):
        """A packet without times, or None for one that has no text."""
        cdef AVSubtitle subtitle
        cdef Packet made = Packet()
        cdef int found = 0, size = 0
        take_last_error()
        check(avcodec_decode_subtitle2(self.decoder, &subtitle, &found, packet.packet))
        try:
            if found and subtitle.num_rects:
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
