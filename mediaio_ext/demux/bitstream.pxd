from libavcodec cimport AVCodecContext, AVCodecParserContext, AVPacket
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t

from mediaio_ext.demux.codec cimport Codec


cdef extern from "demux/headers/headers.h" nogil:
    enum:
        MIO_OTHER, MIO_H264, MIO_HEVC, MIO_MPEG2, MIO_MPEG4, MIO_VP8, MIO_VP9, MIO_AV1
    enum:
        MIO_ENTRY, MIO_RESTART, MIO_DISPOSABLE, MIO_BIDIRECTIONAL, MIO_HIDDEN, MIO_BROKEN, MIO_IRREGULAR
        MIO_TWO_PICTURES, MIO_TOP_FIELD, MIO_BOTTOM_FIELD, MIO_INTERLACED, MIO_SEQUENCE_END, MIO_ORIENTED
        MIO_MAY_HIDE
    ctypedef struct mio_headers:
        uint32_t traits
        uint32_t signature
        uint32_t parameters
        uint16_t layer
        uint16_t top_layer
        uint32_t number
        uint32_t number_bits
    ctypedef struct mio_sequence:
        uint32_t signature, chroma, reorder, number_bits, order_type, references
        int order_bits, width, height, depth, range, primaries, transfer, matrix
        int aspect[2]
        bint has_colour, interlaced, unusual


# What reading a section's packets goes by. `preamble` points into the Section.
cdef struct SectionRules:
    int syntax, length_size
    uint32_t signature, number_bits
    int top_layer
    bint skips
    const uint8_t *preamble
    int preamble_size

# Follows H.264's frame_num, which shows where a reference picture was lost. No decoder reports that. `bits` is the
# field's width, or 0 where it need not be unbroken. Later sequence headers replace it. `number` is that of the latest
# reference picture.
cdef struct NumberState:
    uint32_t bits, signature, traits, number
    bint begun


cdef class OrderParser:
    cdef AVCodecParserContext *parser
    cdef AVCodecContext *context
    cdef bint may_hide
    cdef uint8_t picture_sets[64]

    cdef int open(self, Codec codec) except -1 nogil
    cdef bint hides(self, uint32_t traits, int length_size, const uint8_t *data, size_t size) noexcept nogil
    cdef int32_t order_of(self, const AVPacket *packet) noexcept nogil


cdef size_t read_record(int syntax, const uint8_t *data, size_t size, int *length_size, uint8_t *out) noexcept nogil
cdef void read_sequence(int syntax, int length_size, const uint8_t *data, size_t size, mio_sequence *out) noexcept nogil
cdef int order_bits_of(
    int syntax, int length_size, const uint8_t *data, size_t size, const mio_sequence *sequence
) noexcept nogil
cdef size_t copy_preamble(int syntax, int length_size, const uint8_t *data, size_t size, uint8_t *out) noexcept nogil
cdef mio_headers headers_of(int syntax, int length_size, const uint8_t *data, size_t size) noexcept nogil
cdef SectionRules rules_of(str codec, section) except *
cdef bint is_disposable(const SectionRules *rules, const mio_headers *packet) noexcept nogil
cdef bint contradicts(uint32_t signature, int reorder, const mio_headers *packet) noexcept nogil
cdef int prime_packet(const SectionRules *rules, AVPacket *packet) except -1 nogil
cdef bint follow_number(NumberState *state, mio_headers *packet) noexcept nogil
cdef size_t to_start_codes(bint hevc, int length_size, const uint8_t *data, size_t size, uint8_t *out) noexcept nogil
cdef size_t second_field(const uint8_t *data, size_t size) noexcept nogil
