"""Describes packets from their headers, without decoding them."""

import numpy as np

from libavcodec cimport (
    AV_PICTURE_STRUCTURE_BOTTOM_FIELD,
    AV_PICTURE_STRUCTURE_TOP_FIELD,
    AV_PKT_DATA_MATROSKA_BLOCKADDITIONAL,
    AV_PKT_DATA_NEW_EXTRADATA,
    AV_PKT_DATA_PALETTE,
    AV_PKT_FLAG_CORRUPT,
    AV_PKT_FLAG_DISCARD,
    AV_PKT_FLAG_KEY,
    PARSER_FLAG_COMPLETE_FRAMES,
    av_packet_get_side_data,
    av_parser_close,
    av_parser_init,
    av_parser_parse2,
    avcodec_alloc_context3,
    avcodec_free_context,
    avcodec_parameters_to_context,
)
from libavutil cimport AV_NOPTS_VALUE
from libc.errno cimport ENOMEM
from libc.stdint cimport INT32_MIN, int64_t, uint64_t
from libc.string cimport memcpy, memset

from mediaio_ext.core.log cimport check
from mediaio_ext.demux.packets cimport Packets, put_before
from mediaio_ext.demux.stream_description cimport field_order_name


cdef extern from "demux/headers/headers.h" nogil:
    ctypedef struct mio_light:
        bint has_display, has_level
        uint8_t display[24]
        uint8_t level[4]
    mio_headers mio_read_headers(int, int, const uint8_t *, size_t)
    void mio_read_light(int, int, const uint8_t *, size_t, mio_light *)
    void mio_read_sequence(int, int, const uint8_t *, size_t, mio_sequence *)
    int mio_read_order(int, int, const uint8_t *, size_t, const mio_sequence *)
    bint mio_hevc_hides(int, const uint8_t *, size_t, uint8_t *)
    size_t mio_copy_preamble(int, int, const uint8_t *, size_t, uint8_t *)
    size_t mio_to_start_codes(int, int, const uint8_t *, size_t, uint8_t *)
    size_t mio_h264_second_picture(const uint8_t *, size_t)
    size_t mio_read_record(int, const uint8_t *, size_t, int *, uint8_t *)
    uint32_t mio_hash(uint32_t, const uint8_t *, size_t)

# What the container says, beside what the headers say (see headers.h).
cdef enum:
    FLAGGED_KEY = 1 << 16
    FLAGGED_CORRUPT = 1 << 17
    FLAGGED_DISCARD = 1 << 18
    HAS_PALETTE = 1 << 19
    HAS_EXTRADATA = 1 << 20
    LACKS_A_REFERENCE = 1 << 21
    CHECKED_BYTES = 96

ENTRY, RESTART, DISPOSABLE, BIDIRECTIONAL = MIO_ENTRY, MIO_RESTART, MIO_DISPOSABLE, MIO_BIDIRECTIONAL
HIDDEN, BROKEN, IRREGULAR, TWO_PICTURES = MIO_HIDDEN, MIO_BROKEN, MIO_IRREGULAR, MIO_TWO_PICTURES
TOP_FIELD, BOTTOM_FIELD, INTERLACED = MIO_TOP_FIELD, MIO_BOTTOM_FIELD, MIO_INTERLACED
SEQUENCE_END, ORIENTED = MIO_SEQUENCE_END, MIO_ORIENTED
KEY, CORRUPT, DISCARD, PALETTE, EXTRADATA = FLAGGED_KEY, FLAGGED_CORRUPT, FLAGGED_DISCARD, HAS_PALETTE, HAS_EXTRADATA
LACKS_REFERENCE = LACKS_A_REFERENCE
NO_TIME, NO_ORDER = AV_NOPTS_VALUE, INT32_MIN

SYNTAXES = {
    "h264": MIO_H264, "hevc": MIO_HEVC, "mpeg1video": MIO_MPEG2, "mpeg2video": MIO_MPEG2, "mpeg4": MIO_MPEG4,
    "vp8": MIO_VP8, "vp9": MIO_VP9, "av1": MIO_AV1,
}

ctypedef struct Row:
    int64_t pts
    int64_t dts
    int64_t duration
    int64_t position
    int64_t size
    uint32_t checksum
    int32_t order
    mio_headers headers

ROW = np.dtype([
    ("pts", "i8"), ("dts", "i8"), ("duration", "i8"), ("position", "i8"), ("size", "i8"), ("checksum", "u4"),
    ("order", "i4"), ("traits", "u4"), ("signature", "u4"), ("parameters", "u4"), ("layer", "u2"), ("top_layer", "u2"),
    ("number", "u4"), ("number_bits", "u4"),
])


cdef size_t to_start_codes(bint hevc, int length_size, const uint8_t *data, size_t size, uint8_t *out) noexcept nogil:
    return mio_to_start_codes(MIO_HEVC if hevc else MIO_H264, length_size, data, size, out)


cdef size_t second_field(const uint8_t *data, size_t size) noexcept nogil:
    return mio_h264_second_picture(data, size)


cdef uint32_t container_traits(const AVPacket *packet) noexcept nogil:
    return (
        (FLAGGED_KEY if packet.flags & AV_PKT_FLAG_KEY else 0)
        | (FLAGGED_CORRUPT if packet.flags & AV_PKT_FLAG_CORRUPT else 0)
        | (FLAGGED_DISCARD if packet.flags & AV_PKT_FLAG_DISCARD else 0)
        | (HAS_PALETTE if av_packet_get_side_data(packet, AV_PKT_DATA_PALETTE, NULL) != NULL else 0)
        | (HAS_EXTRADATA if av_packet_get_side_data(packet, AV_PKT_DATA_NEW_EXTRADATA, NULL) != NULL else 0)
    )


cdef bint alpha_is_predicted(const AVPacket *packet, int syntax) noexcept nogil:
    """WebM keeps VP8's and VP9's alpha as a second stream beside the packets, whose keyframes need not coincide."""
    cdef size_t size = 0
    cdef const uint8_t *data = av_packet_get_side_data(packet, AV_PKT_DATA_MATROSKA_BLOCKADDITIONAL, &size)
    if data == NULL or size <= 8 or data[7] != 1 or (syntax != MIO_VP8 and syntax != MIO_VP9):
        return False
    return not mio_read_headers(syntax, 0, data + 8, size - 8).traits & MIO_ENTRY


cdef uint32_t checksum(const uint8_t *data, int size) noexcept nogil:
    """Enough to tell a packet from its neighbours: its size and its two ends."""
    if size < CHECKED_BYTES:
        return mio_hash(size, data, size)
    # A word at a time, because an hour of audio has some 150,000 packets.
    cdef uint64_t first, last, value = size
    cdef int at
    for at in range(0, CHECKED_BYTES, 8):
        memcpy(&first, data + at, 8)
        memcpy(&last, data + size - at - 8, 8)
        value = (value ^ value >> 29 ^ first) * 0x9E3779B97F4A7C15ULL + last * 0xC2B2AE3D27D4EB4FULL
    return (value ^ value >> 29) * 0x9E3779B97F4A7C15ULL >> 32


def checksums(bytes data not None, const int64_t[:] sizes):
    """Those that `describe` would give packets of these sizes, which lie end to end."""
    result = np.empty(len(sizes), np.uint32)
    cdef uint32_t[::1] values = result
    cdef Py_ssize_t i, at = 0
    for i in range(len(sizes)):
        if not 0 <= sizes[i] <= len(data) - at:
            raise IndexError(i)
        values[i] = checksum(<const uint8_t *>data + at, sizes[i])
        at += sizes[i]
    return result


cdef class OrderParser:
    """FFmpeg's H.264 or HEVC parser, for picture order counts and field parity. It must see every packet in turn."""

    def __cinit__(self, Codec codec=None):
        if codec is not None:
            self.open(codec)
            if codec.name == "hevc":
                header = <bytes>read_framing("hevc", codec.extradata)[1]
                self.hides(mio_read_headers(MIO_HEVC, 0, header, len(header)).traits, 0, header, len(header))

    def __dealloc__(self):
        av_parser_close(self.parser)
        avcodec_free_context(&self.context)

    cdef int open(self, Codec codec) except -1 nogil:
        if self.context != NULL:
            return 0
        self.context = avcodec_alloc_context3(NULL)
        check(-ENOMEM if self.context == NULL else avcodec_parameters_to_context(self.context, codec.parameters))
        self.parser = av_parser_init(codec.parameters.codec_id)
        if self.parser != NULL:
            self.parser.flags |= PARSER_FLAG_COMPLETE_FRAMES
        return 0

    cdef bint hides(self, uint32_t traits, int length_size, const uint8_t *data, size_t size) noexcept nogil:
        """Whether a packet with these traits holds an HEVC picture that is decoded but never shown."""
        self.may_hide |= traits & MIO_MAY_HIDE != 0
        return self.may_hide and mio_hevc_hides(length_size, data, size, self.picture_sets)

    cdef int32_t order_of(self, const AVPacket *packet) noexcept nogil:
        cdef uint8_t *data = NULL
        cdef int size = 0
        if self.parser == NULL or packet.size == 0:
            return INT32_MIN
        self.parser.output_picture_number = INT32_MIN
        av_parser_parse2(self.parser, self.context, &data, &size, packet.data, packet.size, 0, 0, -1)
        return self.parser.output_picture_number


cdef class FrameNumbers:
    """Follows H.264's frame_num; see NumberState."""

    cdef NumberState state

    def __cinit__(self, uint32_t bits, uint32_t signature):
        self.state.bits, self.state.signature = bits, signature

    def mark(self, rows):
        """Set LACKS_REFERENCE on the next packets from a gap to the reference picture that passes the damage on."""
        cdef unsigned char[::1] memory = rows.view(np.uint8)
        cdef size_t at
        for at in range(0, memory.shape[0], sizeof(Row)):
            follow_number(&self.state, &(<Row *>&memory[at]).headers)


cdef bint follow_number(NumberState *state, mio_headers *packet) noexcept nogil:
    if packet.signature and packet.signature != state.signature:
        state.bits, state.signature, state.begun = packet.number_bits, packet.signature, False
    if not 0 < state.bits <= 16 or packet.traits & MIO_HIDDEN:
        return False
    cdef uint32_t number = (packet.number & 0xFFFF) >> 16 - state.bits
    cdef bint after_reference = not state.traits & MIO_DISPOSABLE
    # The count rises after each reference picture, and any picture may start it again. Some encoders let it rise
    # only with the next reference picture, so the pictures between are not gone by.
    cdef bint jumps = number - state.number & (1u << state.bits) - 1 > 1 and number > 1
    jumps = jumps and not (state.traits | packet.traits) & MIO_BROKEN
    cdef bint lacks = state.begun and (jumps or (not after_reference and state.traits & LACKS_A_REFERENCE != 0))
    lacks = lacks and not packet.traits & MIO_ENTRY
    packet.traits |= LACKS_A_REFERENCE if lacks else 0
    if not (state.begun and packet.traits & MIO_DISPOSABLE) or state.traits & MIO_BROKEN:
        state.number = packet.number >> 32 - state.bits
    state.traits, state.begun = packet.traits, True
    return lacks


cdef mio_headers headers_of(int syntax, int length_size, const uint8_t *data, size_t size) noexcept nogil:
    return mio_read_headers(syntax, length_size, data, size)


cdef size_t read_record(int syntax, const uint8_t *data, size_t size, int *length_size, uint8_t *out) noexcept nogil:
    return mio_read_record(syntax, data, size, length_size, out)


cdef void read_sequence(
    int syntax, int length_size, const uint8_t *data, size_t size, mio_sequence *out
) noexcept nogil:
    mio_read_sequence(syntax, length_size, data, size, out)


cdef int order_bits_of(
    int syntax, int length_size, const uint8_t *data, size_t size, const mio_sequence *sequence
) noexcept nogil:
    return mio_read_order(syntax, length_size, data, size, sequence)


cdef size_t copy_preamble(int syntax, int length_size, const uint8_t *data, size_t size, uint8_t *out) noexcept nogil:
    return mio_copy_preamble(syntax, length_size, data, size, out)


cdef SectionRules rules_of(str codec, section) except *:
    cdef bytes preamble = section.preamble
    return SectionRules(
        SYNTAXES.get(codec, MIO_OTHER), read_framing(codec, section.extradata)[0], section.signature,
        section.number_bits, section.top_layer, section.enterable and not section.interlaced, preamble, len(preamble),
    )


cdef bint is_disposable(const SectionRules *rules, const mio_headers *packet) noexcept nogil:
    """Whether no other packet depends on it. Half of a field pair must never go alone."""
    return rules.skips and packet.traits & MIO_DISPOSABLE and packet.layer == rules.top_layer


cdef bint contradicts(uint32_t signature, int reorder, const mio_headers *packet) noexcept nogil:
    """Whether a packet shows what an MP4's tables can't: another format, no picture, a lost one, or another order."""
    cdef uint32_t unlisted = MIO_HIDDEN | MIO_IRREGULAR | MIO_TWO_PICTURES | MIO_MAY_HIDE | LACKS_A_REFERENCE
    return packet.signature not in (0, signature) or packet.traits & (unlisted | (0 if reorder else MIO_BIDIRECTIONAL))


cdef int prime_packet(const SectionRules *rules, AVPacket *packet) except -1 nogil:
    if not rules.preamble_size:
        return 0
    cdef mio_headers own = mio_read_headers(rules.syntax, rules.length_size, packet.data, packet.size)
    if rules.syntax == MIO_H264 or not (own.signature and own.parameters):
        put_before(packet, rules.preamble, rules.preamble_size)
    return 0


def prime(str codec, section, Packets batch not None):
    """Make the batch's first packet, an entry point of a section, decodable by a decoder that has seen nothing."""
    cdef SectionRules rules = rules_of(codec, section)
    prime_packet(&rules, batch.at(0))


def disposable(str codec, section, Packets batch not None):
    """Whether no other packet depends on the batch's first."""
    cdef SectionRules rules = rules_of(codec, section)
    cdef AVPacket *packet = batch.at(0)
    cdef mio_headers headers = mio_read_headers(rules.syntax, rules.length_size, packet.data, packet.size)
    return is_disposable(&rules, &headers)


def read_framing(str codec, bytes extradata not None):
    """How a stream's packets are divided into units, which its container's configuration record says.

    Returns the size of the length before each unit, which is 0 for start codes and for other codecs than H.264 and
    HEVC; and the record's parameter sets as they would stand in a bare stream.
    """
    cdef bytearray header = bytearray(2 * len(extradata))
    cdef int length_size = 0
    cdef size_t size = mio_read_record(
        SYNTAXES.get(codec, MIO_OTHER), extradata, len(extradata), &length_size, <uint8_t *><char *>header
    )
    return length_size, bytes(header[:size])


cdef void fill_rows(Packets packets, int syntax, int length_size, OrderParser parser, Row *row) noexcept nogil:
    cdef const AVPacket *packet
    cdef int i
    for i in range(packets.count):
        packet = packets.items[i]
        row[i].pts, row[i].dts, row[i].duration = packet.pts, packet.dts, packet.duration
        row[i].position, row[i].size, row[i].checksum = packet.pos, packet.size, checksum(packet.data, packet.size)
        row[i].order = INT32_MIN
        row[i].headers = mio_read_headers(syntax, length_size, packet.data, packet.size)
        row[i].headers.traits |= container_traits(packet)
        if row[i].headers.traits & MIO_ENTRY and alpha_is_predicted(packet, syntax):
            row[i].headers.traits &= ~(MIO_ENTRY | MIO_RESTART)
        # Demuxers hand out a palette only once, and a packet that comes again without it is not the same.
        row[i].checksum += row[i].headers.traits & HAS_PALETTE
        if parser is not None:
            row[i].order = parser.order_of(packet)
            # Such a picture is like one that an edit list hides.
            if parser.hides(row[i].headers.traits, length_size, packet.data, packet.size):
                row[i].headers.traits |= FLAGGED_DISCARD
        if syntax == MIO_H264 and row[i].order != INT32_MIN:
            if parser.parser.picture_structure == AV_PICTURE_STRUCTURE_TOP_FIELD:
                row[i].headers.traits |= MIO_TOP_FIELD
            elif parser.parser.picture_structure == AV_PICTURE_STRUCTURE_BOTTOM_FIELD:
                row[i].headers.traits |= MIO_BOTTOM_FIELD


def describe(Packets packets not None, str codec, int length_size, OrderParser parser=None):
    """One ROW for each packet."""
    cdef int syntax = SYNTAXES.get(codec, MIO_OTHER)
    cdef bytearray memory = bytearray(packets.count * sizeof(Row))
    cdef Row *rows = <Row *><char *>memory
    # Stepping over units of known length takes microseconds. Getting the GIL back can take milliseconds.
    if length_size and parser is None:
        fill_rows(packets, syntax, length_size, parser, rows)
    else:
        with nogil:
            fill_rows(packets, syntax, length_size, parser, rows)
    return np.frombuffer(memory, ROW)


def describe_bytes(bytes data not None, str codec, int length_size):
    """(traits, signature, parameters, top_layer, number_bits) of loose headers."""
    cdef mio_headers h = mio_read_headers(SYNTAXES.get(codec, MIO_OTHER), length_size, data, len(data))
    return h.traits, h.signature, h.parameters, h.top_layer, h.number_bits


def light_messages(Codec codec not None, Packets batch not None):
    """The payloads that hold HDR10's mastering display and content light level, each None if there is none.

    They are looked for in the configuration record and in the packets.
    """
    cdef int i, syntax = SYNTAXES.get(codec.name, MIO_OTHER)
    cdef mio_light light
    memset(&light, 0, sizeof(light))
    length_size, header = read_framing(codec.name, codec.extradata)
    mio_read_light(syntax, 0, <bytes>header, len(header), &light)
    for i in range(batch.count):
        mio_read_light(syntax, length_size, batch.items[i].data, batch.items[i].size, &light)
    return light.display[:24] if light.has_display else None, light.level[:4] if light.has_level else None


def field_order(Codec codec not None, Packets batch not None):
    """That of the batch's first picture, if FFmpeg's parser for the codec tells it."""
    cdef OrderParser parser = OrderParser(codec)
    if parser.parser == NULL:
        return None
    parser.order_of(batch.at(0))
    return field_order_name(parser.parser.field_order)


def preamble(bytes data not None, str codec, int length_size):
    """The headers in a packet that a decoder must have seen, even if it starts at a later one."""
    cdef bytearray out = bytearray(2 * len(data))
    cdef int syntax = SYNTAXES.get(codec, MIO_OTHER)
    return bytes(out[:mio_copy_preamble(syntax, length_size, data, len(data), <uint8_t *><char *>out)])


def is_monochrome_h264(section):
    """FFmpeg calls such pictures 4:2:0, and its software decoder makes up their chroma."""
    cdef bytes header, preamble = section.preamble
    cdef mio_sequence s
    length_size, header = read_framing("h264", section.extradata)
    memset(&s, 0, sizeof(s))
    mio_read_sequence(SYNTAXES["h264"], 0, header, len(header), &s)
    mio_read_sequence(SYNTAXES["h264"], length_size, preamble, len(preamble), &s)
    return s.signature != 0 and s.chroma == 0


def h264_sequence(bytes unit not None):
    """What a sequence parameter set says of its slices' headers, by the names of `mio_sequence`."""
    cdef bytes data = b"\0\0\1" + unit
    cdef mio_sequence s
    memset(&s, 0, sizeof(s))
    mio_read_sequence(SYNTAXES["h264"], 0, data, len(data), &s)
    return s.number_bits, s.order_bits, s.order_type, s.references, s.chroma, s.interlaced
