"""How many samples a packet holds, from its first few bytes, and where a batch's packets lie."""

import numpy as np

cimport cython
from byte_order cimport big_endian, little_endian
from libavcodec cimport (
    AV_PKT_DATA_NEW_EXTRADATA,
    AV_PKT_DATA_SKIP_SAMPLES,
    AV_PKT_FLAG_CORRUPT,
    AV_PKT_FLAG_DISCARD,
    AVPacket,
    AVVorbisParseContext,
    av_get_audio_frame_duration2,
    av_packet_get_side_data,
    av_packet_new_side_data,
    av_vorbis_parse_frame_flags,
    av_vorbis_parse_free,
    av_vorbis_parse_init,
)
from libavutil cimport AV_NOPTS_VALUE
from libc.math cimport NAN, fabs
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memcmp

from mediaio_ext.demux.audio_frames cimport Framing, Span, find_frames, framing_of
from mediaio_ext.demux.codec cimport Codec
from mediaio_ext.demux.packets cimport Packets

cdef enum Syntax:
    OTHER, PCM, MPEG, AAC, AC3, OPUS, VORBIS, FLAC, ALAC

cdef enum:
    UNKNOWN = -1

cdef struct Row:
    int64_t samples  # 0 if it is no frame at all; -1 if only decoding would tell
    int64_t signature  # changes when the sample rate does
    int64_t priming
    int64_t padding
    int64_t discarded
    int64_t corrupt  # the demuxer says that it lacks bytes
    int64_t junk  # the bytes that belong to no whole frame

FIELDS = ("samples", "signature", "priming", "padding", "discarded", "corrupt", "junk")
ROW = np.dtype([(name, np.int64) for name in FIELDS])
SYNTAXES = {
    "mp1": MPEG, "mp2": MPEG, "mp3": MPEG, "aac": AAC, "ac3": AC3, "eac3": AC3,
    "opus": OPUS, "vorbis": VORBIS, "flac": FLAC, "alac": ALAC,
}
# The object types LC, HE and HE version 2. The others predict from the past, or have other frame lengths.
PLAIN_AAC = (2, 5, 29)
# These have headers inside their packets.
FRAMED_PCM = ("pcm_bluray", "pcm_dvd")


cdef void read_mpeg(const uint8_t *data, int size, Row *row) noexcept nogil:
    cdef int version = data[1] >> 3 & 3, layer = 4 - (data[1] >> 1 & 3), rate = data[2] >> 2 & 3
    if size < 4 or big_endian(data, 2) < 0xFFE0 or version == 1 or layer == 4 or rate == 3 or data[2] >> 4 == 15:
        row.samples = 0
    elif data[2] >> 4:  # otherwise it is of free format
        row.samples = 384 if layer == 1 else 576 if layer == 3 and version != 3 else 1152
        row.signature = version << 2 | rate


cdef int[2][16] MP3_KILOBITS = [
    [0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0],
    [0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0],
]
cdef int[4] MP3_RATES = [44100, 48000, 32000, 0]


@cython.boundscheck(False)
def mp3_frame_sizes(bytes data not None):
    """Of the layer III frames at the start, as far as each is followed by another of the same version and rate."""
    cdef const uint8_t *first = data
    cdef const uint8_t *frame
    cdef Py_ssize_t at = 0, count = 0, size = len(data)
    sizes = np.empty(size // 24 + 1, np.int64)  # no frame is smaller
    cdef int64_t[::1] found = sizes
    if size < 4 or big_endian(first, 2) & 0xFFE6 != 0xFFE2 or first[1] >> 3 & 3 == 1 or first[2] >> 2 & 3 == 3:
        return sizes[:0]
    cdef int version = first[1] >> 3 & 3, kilobits
    cdef int rate = MP3_RATES[first[2] >> 2 & 3] >> (0 if version == 3 else 1 if version == 2 else 2)
    with nogil:
        while at + 4 <= size:
            frame = first + at
            kilobits = MP3_KILOBITS[version == 3][frame[2] >> 4]
            if not kilobits or (big_endian(frame, 3) ^ big_endian(first, 3)) & 0xFFFE0C:
                break
            found[count] = (144000 if version == 3 else 72000) * kilobits // rate + (frame[2] >> 1 & 1)
            at += found[count]
            count += 1
    return sizes[:max(count - 1, 0)]


cdef void read_aac(const uint8_t *data, int size, Row *row) noexcept nogil:
    """The core's samples; with spectral band replication the decoder gives twice as many."""
    row.samples = 1024
    if size >= 7 and big_endian(data, 2) & 0xFFF6 == 0xFFF0:
        row.signature = data[2] >> 2
        # Several frames in one; a profile that predicts from the past; or channels that only the first frame lists.
        if data[6] & 3 or data[2] >> 6 != 1 or not big_endian(data + 2, 2) >> 6 & 7:
            row.samples = UNKNOWN


cdef void read_ac3(const uint8_t *data, int size, Row *row) noexcept nogil:
    if size < 6 or big_endian(data, 2) != 0x0B77:
        return
    cdef int rate = data[4] >> 6, blocks = data[4] >> 4 & 3
    row.signature = rate
    if data[5] >> 3 <= 10:
        row.samples = 1536
    elif rate != 3:
        row.samples = 1536 if blocks == 3 else 256 * (blocks + 1)


cdef void read_opus(const uint8_t *data, int size, Row *row) noexcept nogil:
    """RFC 6716, section 3.1. In MPEG-TS the parser has taken the control header off."""
    cdef int config = data[0] >> 3, code = data[0] & 3
    cdef int frames = 1 if code == 0 else 2 if code < 3 else data[1] & 63
    if config < 12:
        row.samples = frames * (2880 if config & 3 == 3 else 480 << (config & 3))
    else:
        row.samples = frames * (480 << (config & 1) if config < 16 else 120 << (config & 3))
    if not 0 < row.samples <= 5760:
        row.samples = 0 if big_endian(data, 4) == 0x4F707573 else UNKNOWN  # "Opus" begins a joined file's headers


cdef void read_flac(const uint8_t *data, int size, Row *row) noexcept nogil:
    if size < 8 or big_endian(data, 2) & 0xFFFE != 0xFFF8:
        return
    cdef int code = data[2] >> 4, at = 5
    row.signature = data[2] & 15
    if code == 6 or code == 7:
        # The length follows the frame's number, which is coded as UTF-8 is.
        while data[4] & 0x80 and at < 11 and data[4] & 0x80 >> (at - 4):
            at += 1
        row.samples = big_endian(data + at, code - 5) + 1
    elif code:
        row.samples = 192 if code == 1 else 144 << code if code < 6 else 1 << code


cdef class SampleCounter:
    """Give it a stream's packets in order: the length of a Vorbis packet depends on the one before."""

    cdef Codec codec
    cdef Syntax syntax
    cdef Framing framing
    cdef AVVorbisParseContext *vorbis

    def __cinit__(self, Codec codec not None):
        self.codec, self.framing = codec, framing_of(codec)
        is_pcm = codec.name.startswith("pcm_") and codec.name not in FRAMED_PCM
        self.syntax = PCM if is_pcm else SYNTAXES.get(codec.name, OTHER)
        if self.syntax == VORBIS:
            self.vorbis = av_vorbis_parse_init(codec.parameters.extradata, codec.parameters.extradata_size)
        if (
            (self.syntax == VORBIS and self.vorbis == NULL)
            or (self.syntax == ALAC and len(codec.extradata) < 16)
            or (self.syntax == AAC and codec.extradata and codec.extradata[0] >> 3 not in PLAIN_AAC)
        ):
            self.syntax = OTHER

    def __dealloc__(self):
        av_vorbis_parse_free(&self.vorbis)

    @cython.boundscheck(False)
    def count(self, Packets packets not None):
        """One ROW for each packet."""
        cdef bytearray memory = bytearray(packets.count * sizeof(Row))
        cdef Row *rows = <Row *><char *>memory
        cdef int i
        with nogil:
            for i in range(packets.count):
                self.read(packets.items[i], &rows[i])
        return np.frombuffer(memory, ROW)

    cdef void read(self, const AVPacket *packet, Row *row) noexcept nogil:
        # Every packet is followed by padding, so the readers may look a few bytes past a short one.
        cdef const uint8_t *data = packet.data
        cdef int flags = 0, size = packet.size
        cdef size_t length = 0
        cdef const uint8_t *side = av_packet_get_side_data(packet, AV_PKT_DATA_SKIP_SAMPLES, &length)
        if length >= 10:
            row.priming, row.padding = little_endian(side, 4), little_endian(side + 4, 4)
        row.discarded = packet.flags & AV_PKT_FLAG_DISCARD != 0
        row.corrupt = packet.flags & AV_PKT_FLAG_CORRUPT != 0
        cdef Span span = find_frames(self.framing, data, size)
        row.junk = size - (span.stop - span.start)
        if span.stop == span.start and not span.cut:
            return
        data, size = data + span.start, size - span.start
        row.samples = UNKNOWN
        if av_packet_get_side_data(packet, AV_PKT_DATA_NEW_EXTRADATA, &length) != NULL:
            return
        if self.syntax == PCM:
            row.samples = av_get_audio_frame_duration2(self.codec.parameters, size) or UNKNOWN
        elif self.syntax == MPEG and size >= 4:
            read_mpeg(data, size, row)
        elif self.syntax == AAC:
            read_aac(data, size, row)
        elif self.syntax == AC3:
            read_ac3(data, size, row)
        elif self.syntax == OPUS:
            read_opus(data, size, row)
        elif self.syntax == FLAC:
            read_flac(data, size, row)
        elif self.syntax == VORBIS:
            row.samples = av_vorbis_parse_frame_flags(self.vorbis, data, size, &flags)
            if flags or row.samples < 0:
                row.samples = UNKNOWN
        elif self.syntax == ALAC:
            # A bit says whether a length is stated. Only damage makes that more than the usual one.
            row.samples = big_endian(self.codec.parameters.extradata + 12, 4)
            if data[2] & 0x10:
                row.samples = min(row.samples, <int64_t>(big_endian(data + 2, 5) >> 1 & 0xFFFFFFFFU))


cdef bytes rows_of(Packets packets, counted):
    if counted.dtype is not ROW or len(counted) != packets.count:
        raise ValueError("these are not the packets' rows")
    return counted.tobytes()


def unbroken(Packets packets not None, counted, int64_t untimed):
    """The first packets, as far as each is a frame that starts where the last one ends. Ticks must be samples.

    Returns how many they are, the first one's time, their samples, and the offset of the byte after them. A packet
    without a time is taken to have the time `untimed`.
    """
    cdef bytes memory = rows_of(packets, counted)
    cdef const Row *rows = <const Row *><const char *>memory
    cdef const AVPacket *packet = packets.at(0)
    cdef int64_t time, start = untimed if packet.pts == AV_NOPTS_VALUE else packet.pts, samples = rows[0].samples
    cdef int count = 1
    while count < packets.count:
        time = untimed if packets.items[count].pts == AV_NOPTS_VALUE else packets.items[count].pts
        if rows[count].samples <= 0 or <uint64_t>time - <uint64_t>start != <uint64_t>samples:
            break
        packet, samples, count = packets.items[count], samples + rows[count].samples, count + 1
    return count, start, samples, packet.pos + packet.size


def tabulate(Packets packets not None, counted, int64_t[:, :] table, scale, int64_t signature):
    """Fill a column for each packet with its position, size, time, samples, priming and padding.

    Its samples are those that it states times the fraction `scale`, or unknown if that is 0. Returns how many packets
    at the start are of a known length, have nothing to trim and have the signature.
    """
    cdef bytes memory = rows_of(packets, counted)
    cdef const Row *row = <const Row *><const char *>memory
    cdef const AVPacket *packet
    cdef int64_t samples, numerator = scale.numerator, denominator = scale.denominator
    cdef int i, plain = 0
    for i in range(packets.count):
        packet, samples = packets.items[i], row.samples
        if samples > 0:
            samples = samples * numerator // denominator if numerator else UNKNOWN
        table[0, i], table[1, i] = packet.pos, packet.size
        table[2, i] = packet.dts if packet.pts == AV_NOPTS_VALUE else packet.pts
        table[3, i], table[4, i], table[5, i] = samples, row.priming, row.padding
        if plain == i and not (row.priming or row.padding or row.discarded or samples < 0):
            plain += samples == 0 or row.signature == signature
        row += 1
    return plain


def packet_times(const int64_t[:] ticks, const int64_t[:] samples, double tick):
    """The times of packets in seconds: NaN for one that has no time, or no samples."""
    result = np.empty(ticks.shape[0])
    cdef double[::1] times = result
    cdef Py_ssize_t i
    for i in range(ticks.shape[0]):
        times[i] = ticks[i] * tick if samples[i] and ticks[i] != AV_NOPTS_VALUE else NAN
    return result


def first_shifted(const double[:] stamps, const double[:] elapsed, Py_ssize_t at, double offset, double tolerance):
    """The first packet from `at` on whose time is not `offset` after the sound before it, or else their number."""
    while at < stamps.shape[0] and not fabs(stamps[at] - elapsed[at] - offset) > tolerance:
        at += 1
    return at


def holds_sync(bytes data not None, tuple words):
    """Whether any of some sync words lies anywhere in PCM. It is several times as fast as `in`."""
    cdef const char *first = data
    cdef const char *found
    cdef const char *sought
    cdef Py_ssize_t i, key, size, at, length = len(data)
    cdef bytes word
    for word in words:
        sought, size, key, at = word, len(word), 0, 0
        # Quiet sound is full of bytes near 0 and -1, so look for the one that is furthest from those.
        for i in range(size):
            if abs(<int><signed char>sought[i]) > abs(<int><signed char>sought[key]):
                key = i
        while at + size <= length:
            found = <const char *>memchr(first + at + key, sought[key], length - size - at + 1)
            if found == NULL:
                break
            if memcmp(found - key, sought, size) == 0:
                return True
            at = found - key - first + 1
    return False


def declare_trims(Packets packets not None, const int64_t[:] priming, const int64_t[:] padding):
    """Set what the decoder is to trim. After a seek, demuxers don't always say what they said the first time."""
    cdef AVPacket *packet
    cdef uint8_t *side
    cdef size_t length
    cdef int i, byte
    for i in range(packets.count):
        packet, length = packets.items[i], 0
        side = av_packet_get_side_data(packet, AV_PKT_DATA_SKIP_SAMPLES, &length)
        if length < 10 and (priming[i] or padding[i]):
            side, length = av_packet_new_side_data(packet, AV_PKT_DATA_SKIP_SAMPLES, 10), 10
            if side == NULL:
                raise MemoryError
        for byte in range(4 if length >= 10 else 0):
            side[byte], side[4 + byte] = priming[i] >> 8 * byte & 255, padding[i] >> 8 * byte & 255
