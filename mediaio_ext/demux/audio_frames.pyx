"""Where the whole frames lie in an audio packet.

FFmpeg's parsers lose no byte: they hand out tags and junk joined to a frame, and a last frame however short it is.
"""

import numpy as np

cimport cython
from libavcodec cimport AV_PKT_FLAG_CORRUPT, AVPacket, av_packet_make_writable, av_shrink_packet
from libavutil cimport AV_NOPTS_VALUE
from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memcmp, memmove

from mediaio_ext.core.log cimport check
from mediaio_ext.demux.packets cimport Packets


cdef extern from "<libavcodec/avcodec.h>" nogil:
    ctypedef struct BlockParameters "AVCodecParameters":
        int block_align

    int av_get_exact_bits_per_sample(int)

cdef extern from "<libavutil/crc.h>" nogil:
    enum:
        AV_CRC_16_ANSI
    const uint32_t *av_crc_get_table(int)
    uint32_t av_crc(const uint32_t *, uint32_t, const uint8_t *, size_t)

cdef enum:
    NO_FRAME = 0
    UNSTATED = -1  # a frame that does not say how long it is
    LONGEST_MPEG_FRAME = 2881
    LONGEST_SIDE_INFORMATION = 32

SYNTAXES = {
    "mp1": MPEG_FRAMES, "mp2": MPEG_FRAMES, "mp3": MPEG_FRAMES, "aac": ADTS_FRAMES, "aac_latm": LOAS_FRAMES,
    "ac3": AC3_FRAMES, "eac3": AC3_FRAMES, "dts": DTS_FRAMES, "amr_nb": AMR_NB_FRAMES, "amr_wb": AMR_WB_FRAMES,
}

# By whether it is MPEG-1, and by layer.
cdef int[2][3][15] MPEG_KILOBITS = [
    [
        [0, 32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256],
        [0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160],
        [0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160],
    ],
    [
        [0, 32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448],
        [0, 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384],
        [0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320],
    ],
]
cdef int[3] MPEG_RATES = [44100, 48000, 32000]
cdef int[19] AC3_KILOBITS = [32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 448, 512, 576, 640]
cdef int[3] AC3_RATES = [48000, 44100, 32000]
cdef int[2][16] AMR_SIZES = [
    [13, 14, 16, 18, 20, 21, 27, 32, 6, 1, 1, 1, 1, 1, 1, 1],
    [18, 24, 33, 37, 41, 47, 51, 59, 61, 6, 1, 1, 1, 1, 1, 1],
]


cdef Framing framing_of(Codec codec) except *:
    name = codec.name
    cdef Framing framing = Framing(SYNTAXES.get(name, OPAQUE), 0, codec.parameters.sample_rate)
    if framing.syntax == MPEG_FRAMES:
        framing.layer = int(name[2])
    return framing


cdef int amr_frame_size(FrameSyntax syntax, uint8_t header) noexcept nogil:
    return AMR_SIZES[syntax == AMR_WB_FRAMES][header >> 3 & 15]


cdef bint is_amr_silence(FrameSyntax syntax, uint8_t header) noexcept nogil:
    """Whether a frame is SID, NO_DATA or SPEECH_LOST, which stand for a pause (RFC 4867, section 4.3.2)."""
    cdef int kind = header >> 3 & 15
    return kind == 15 or (kind == 9 or kind == 14 if syntax == AMR_WB_FRAMES else kind == 8)


cdef int mpeg_layer(const uint8_t *frame) noexcept nogil:
    return 4 - (frame[1] >> 1 & 3)


cdef int mpeg_rate(const uint8_t *frame) noexcept nogil:
    cdef int version = frame[1] >> 3 & 3
    return MPEG_RATES[frame[2] >> 2 & 3] >> (0 if version == 3 else 1 if version == 2 else 2)


cdef int mpeg_frame_size(const uint8_t *frame) noexcept nogil:
    cdef int version = frame[1] >> 3 & 3, layer = mpeg_layer(frame), code = frame[2] >> 4, padding = frame[2] >> 1 & 1
    if frame[0] != 0xFF or frame[1] < 0xE0 or version == 1 or layer == 4 or code == 15 or frame[2] >> 2 & 3 == 3:
        return NO_FRAME
    if version == 0 and layer != 3:  # MPEG 2.5 has only that layer
        return NO_FRAME
    if code == 0:
        return UNSTATED
    cdef int kilobits = MPEG_KILOBITS[version == 3][layer - 1][code]
    if layer == 1:
        return (12000 * kilobits // mpeg_rate(frame) + padding) * 4
    return (72000 if layer == 3 and version != 3 else 144000) * kilobits // mpeg_rate(frame) + padding


cdef int ac3_frame_size(const uint8_t *frame) noexcept nogil:
    cdef int rate = frame[4] >> 6, code = frame[4] & 63, version = frame[5] >> 3
    if frame[0] != 0x0B or frame[1] != 0x77 or version > 16:
        return NO_FRAME
    if version > 10:
        return 2 * (((frame[2] & 7) << 8 | frame[3]) + 1)
    if rate == 3 or code > 37:
        return NO_FRAME
    return 2 * (96000 * AC3_KILOBITS[code >> 1] // AC3_RATES[rate] + (code & 1 if rate == 1 else 0))


cdef int frame_size(FrameSyntax syntax, const uint8_t *frame, int size) noexcept nogil:
    """What the header at `frame` states. One that is itself cut off gives more than `size`."""
    cdef const char *sync = b"\xff"
    cdef int header = 4, stated
    if syntax == AMR_NB_FRAMES or syntax == AMR_WB_FRAMES:
        return amr_frame_size(syntax, frame[0])
    if syntax == ADTS_FRAMES:
        header = 7
    elif syntax == LOAS_FRAMES:
        sync, header = b"\x56", 3
    elif syntax == AC3_FRAMES:
        sync, header = b"\x0b", 6
    elif syntax == DTS_FRAMES:
        sync, header = b"\x7f", 8
    if frame[0] != <uint8_t>sync[0]:
        return NO_FRAME
    if size < header:
        return header
    if syntax == MPEG_FRAMES:
        return mpeg_frame_size(frame)
    if syntax == AC3_FRAMES:
        stated = ac3_frame_size(frame)
    elif syntax == ADTS_FRAMES:
        stated = (frame[3] & 3) << 11 | frame[4] << 3 | frame[5] >> 5 if frame[1] & 0xF6 == 0xF0 else NO_FRAME
    elif syntax == LOAS_FRAMES:
        stated = 3 + ((frame[1] & 31) << 8 | frame[2]) if frame[1] >= 0xE0 else NO_FRAME
    elif memcmp(frame, b"\x7f\xfe\x80\x01", 4) == 0:
        stated = 1 + ((frame[5] & 3) << 12 | frame[6] << 4 | frame[7] >> 4)
    else:
        stated = NO_FRAME
    return stated if stated >= header else NO_FRAME


cdef int signature(FrameSyntax syntax, const uint8_t *frame) noexcept nogil:
    if syntax == MPEG_FRAMES:
        return (frame[1] & 0x1E) << 8 | frame[2] & 0x0C
    if syntax == ADTS_FRAMES:
        return (frame[2] & 0xFD) << 8 | frame[3] & 0xC0
    return frame[4] & 0xC0 | frame[5] >> 3 if syntax == AC3_FRAMES else 0


cdef bint holds(const uint8_t *data, int size, const char *word) noexcept nogil:
    """Whether four bytes lie anywhere in the data."""
    cdef int at
    for at in range(size - 3):
        if data[at] == <uint8_t>word[0] and memcmp(data + at, word, 4) == 0:
            return True
    return False


cdef int leading_zeros(const uint8_t *data, int size) noexcept nogil:
    cdef int count = 0
    while count < size and not data[count]:
        count += 1
    return count


cdef bint is_mpeg_junk(Framing framing, const uint8_t *data, int size) noexcept nogil:
    """Containers mistake the layer, and joined files change the rate, but a header with both wrong is an accident."""
    if frame_size(MPEG_FRAMES, data, size) == NO_FRAME:
        return True
    return size >= 4 and mpeg_layer(data) != framing.layer and 0 != framing.sample_rate != mpeg_rate(data)


cdef int mpeg_frame_after_junk(Framing framing, const uint8_t *data, int size) noexcept nogil:
    """The start of the frame that ends the packet, or else its size. Junk is full of headers of other formats."""
    cdef int at, head
    for at in range(max(size - LONGEST_MPEG_FRAME, 0), size - 4):
        if (
            mpeg_frame_size(data + at) == size - at
            and mpeg_layer(data + at) == framing.layer
            and mpeg_rate(data + at) == framing.sample_rate
        ):
            # The first frame of a joined file may only describe that file.
            head = min(size - at, 6 + LONGEST_SIDE_INFORMATION + 4)
            return size if holds(data + at, head, b"Xing") or holds(data + at, head, b"Info") else at
    return size


cdef bint is_ac3_junk(Framing framing, const uint8_t *data, int size) noexcept nogil:
    """Whether the parser has begun a packet at a sync word, of either byte order, that junk has happened to hold."""
    cdef uint8_t[6] header
    cdef int at, length, version, rate
    if size < 6:
        return False
    cdef bint swapped = data[0] == 0x77
    for at in range(6):
        header[at] = data[at ^ swapped]
    length, version, rate = ac3_frame_size(header), header[5] >> 3, header[4] >> 6
    if length < 6 or length == size:
        return False
    if swapped or length > size:
        return swapped and (length > size or data[length] != 0x77)
    # A damaged frame's checksum is wrong too, but its header is as encoders write them.
    if version in (4, 6, 8, 16) and rate < 3 and AC3_RATES[rate] == framing.sample_rate:
        return False
    return data[length] != 0x0B and av_crc(av_crc_get_table(AV_CRC_16_ANSI), 0, data + 2, length - 2) != 0


cdef Span find_frames(Framing framing, const uint8_t *data, int size) noexcept nogil:
    """A packet that is not known to hold frames is left whole."""
    cdef FrameSyntax syntax = framing.syntax
    cdef int start = 0, stop, length
    if syntax == OPAQUE or size == 0:
        return Span(0, size, False, -1)
    if syntax == MPEG_FRAMES:
        start = leading_zeros(data, size)
        if start < size and is_mpeg_junk(framing, data + start, size - start):
            start = mpeg_frame_after_junk(framing, data, size)
        if start == size:
            return Span(0, 0, False, -1)
    if syntax == AC3_FRAMES and is_ac3_junk(framing, data, size):
        return Span(0, 0, False, -1)
    length = frame_size(syntax, data + start, size - start)
    if length <= 0:
        return Span(0, size, False, -1)
    stop = start
    while 0 < length <= size - stop:
        stop += length
        length = frame_size(syntax, data + stop, size - stop) if stop < size else NO_FRAME
    # DTS-HD's extensions follow the core, and a constant rate is kept up with zeros.
    if syntax == DTS_FRAMES and start < stop < size and length <= 0:
        if holds(data + stop - 4, size - stop + 4, b"dX %") or leading_zeros(data + stop, size - stop) == size - stop:
            stop = size
    # A byte or two of stuffing after an MPEG frame is not the start of another.
    cdef bint cut = length > 0 and (stop == start or size - stop > 2 or data[stop] != 0xFF)
    return Span(start, stop, cut, signature(syntax, data + start) if stop > start else -1)


@cython.boundscheck(False)
def frame_spans(Codec codec not None, Packets packets not None, const int64_t[:] positions):
    """Rows, for some of a batch's packets, of their sizes and of the fields of their `Span`."""
    cdef Framing framing = framing_of(codec)
    cdef bint is_flac = codec.name == "flac"
    table = np.empty((5, positions.shape[0]), np.int64)
    cdef int64_t[:, ::1] rows = table
    cdef const AVPacket *packet
    cdef Span span
    cdef Py_ssize_t i
    for i in range(positions.shape[0]):
        packet = packets.at(positions[i])
        span = find_frames(framing, packet.data, packet.size)
        if is_flac and is_flac_frame(packet.data, packet.size):
            span.signature = 0
        rows[0, i], rows[1, i], rows[2, i] = packet.size, span.start, span.stop
        rows[3, i], rows[4, i] = span.cut, span.signature
    return table


cdef bint is_flac_frame(const uint8_t *data, int size) noexcept nogil:
    """Its checksum says so. Zeros after a frame would leave that right, but it may itself be two."""
    if size < 8 or data[0] != 0xFF or leading_zeros(data + size - 3, 3) == 3:
        return False
    return av_crc(av_crc_get_table(AV_CRC_16_ANSI), 0, data, size) == 0


def flac_frame_ends(Packets packets not None, int position):
    """The lengths at which a packet's checksum is right. A FLAC frame does not state its own."""
    cdef const AVPacket *packet = packets.at(position)
    cdef const uint32_t *table = av_crc_get_table(AV_CRC_16_ANSI)
    cdef uint32_t checksum = 0
    cdef int at, run = 0
    ends = []
    for at in range(packet.size):
        checksum = av_crc(table, checksum, packet.data + at, 1)
        run = 0 if checksum else run + 1
        if 0 < run <= 3:  # the checksum itself may be two zeros
            ends.append(at + 1)
    return ends


def block_size(Codec codec not None):
    """The bytes of one sample of every channel, or of one block of a codec such as ADPCM; 0 if that is not fixed."""
    cdef int bits = av_get_exact_bits_per_sample(codec.parameters.codec_id) * codec.parameters.ch_layout.nb_channels
    return bits // 8 if codec.name.startswith("pcm_") else (<BlockParameters *>codec.parameters).block_align


def reframed(Packets packets not None, int position, int start, int stop, int64_t shift, int64_t duration=0):
    """A batch of some of one packet's bytes, which are known to be sound.

    Its times are moved by `shift` ticks, and a `duration` replaces its own.
    """
    cdef Packets batch = packets.slice(position, position + 1)
    cdef AVPacket *packet = batch.at(0)
    if not 0 <= start <= stop <= packet.size:
        raise IndexError(stop)
    if stop - start < packet.size:
        check(av_packet_make_writable(packet))
        memmove(packet.data, packet.data + start, stop - start)
        av_shrink_packet(packet, stop - start)
    packet.flags &= ~AV_PKT_FLAG_CORRUPT
    packet.duration = duration or packet.duration
    if packet.pts != AV_NOPTS_VALUE:
        packet.pts += shift
    if packet.dts != AV_NOPTS_VALUE:
        packet.dts += shift
    return batch
