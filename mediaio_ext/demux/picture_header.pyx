"""Reads a picture file's format, size, orientation and length from its own headers, without a decoder or the GIL."""

cimport cython
from byte_order cimport big_endian, little_endian, number
from libavcodec cimport AVCodecDescriptor, avcodec_descriptor_get_by_name
from libavutil cimport AVMEDIA_TYPE_VIDEO, AVColorPrimaries, AVColorTransferCharacteristic, av_get_pix_fmt
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memchr, memcmp, memset

from mediaio_ext.core.allocation cimport Allocation
from mediaio_ext.core.item_job cimport ItemJob
from mediaio_ext.demux.codec cimport Codec
from mediaio_ext.io.bytestream cimport ByteSource, CallbackGuard

cdef enum:
    UNKNOWN, JPEG, PNG, WEBP, GIF, TIFF, BMP, HEIF

cdef enum:
    SIGNATURE = 32
    WINDOW = 1 << 16
    # A picture is one packet, whose size is an int.
    LONGEST = 2047 << 20
    # Between the pictures of a raw MJPEG stream there may be padding, and then a multipart header.
    LONGEST_BOUNDARY = 256
    TAG_WIDTH = 256
    TAG_HEIGHT = 257
    TAG_BITS = 258
    TAG_COMPRESSION = 259
    TAG_PHOTOMETRIC = 262
    TAG_STRIP_OFFSETS = 273
    TAG_ORIENTATION = 274
    TAG_STRIP_SIZES = 279
    TAG_PALETTE = 320
    TAG_TILE_WIDTH = 322
    TAG_EXTRA_SAMPLES = 338
    TAG_SAMPLE_FORMAT = 339
    TAG_DNG_VERSION = 50706

cdef tuple KINDS = (None, "mjpeg", "png", "webp", "gif", "tiff", "bmp", "heif")
cdef dict SAMPLINGS = {0x11: "gray", 0x221111: "yuvj420p", 0x211111: "yuvj422p", 0x111111: "yuvj444p"}


cdef inline bint has(const uint8_t *data, const char *text, size_t size) noexcept nogil:
    return data != NULL and not memcmp(data, text, size)


@cython.final
cdef class PictureHeader:
    """What `examine` has found. `kind` is the codec's name, "heif" (which is only recognised), or None.

    A `trusted` file is one picture whose packet is its first `length` bytes. One that is `cut` lacks some of them.
    `animated` ones, and streams of pictures, need a demuxer. `orientation` is EXIF's, from 1 to 8.
    """

    cdef ByteSource source
    cdef CallbackGuard guard
    cdef Allocation memory
    cdef uint8_t *window
    cdef int64_t start, filled, room
    cdef int format, sampling
    cdef bint has_exif
    cdef readonly int64_t height, width, length
    cdef readonly int64_t first_frame
    """Where an animated WebP's first ANMF chunk is, or 0."""
    cdef readonly int orientation
    cdef readonly int transparent
    """The RGB of the transparent pixels of a GIF or of a PNG that is `in_parts`, or 0."""
    cdef readonly bint examined, trusted, cut, animated, has_transfer
    cdef readonly bint in_parts
    """Whether FFmpeg would refuse or misread it as a whole: some TIFFs, and grey PNGs whose transparency it ignores."""
    cdef readonly bint stateless
    """Whether it is a JPEG that needs nothing of a new decoder, and leaves nothing behind in a used one."""

    def __cinit__(self, ByteSource source not None):
        self.source, self.guard, self.memory = source, CallbackGuard(source), Allocation()

    @property
    def kind(self):
        return KINDS[self.format]

    @property
    def baseline_format(self):
        """FFmpeg's pixel format, if it is a stateless baseline JPEG in grey or a usual kind of YCbCr."""
        return SAMPLINGS.get(self.sampling) if self.stateless else None

    def examine(self):
        """Returns the header."""
        if not self.examined:
            with nogil:
                self.read()
        self.memory = None
        return self

    cdef const uint8_t *at(self, int64_t offset, int64_t size) except? NULL nogil:
        """So many bytes, which are valid until the next call; NULL if the file lacks them."""
        if offset < 0 or offset + size > self.source.size:
            return NULL
        if not self.start <= offset <= self.start + self.filled - size:
            self.start, self.filled = offset, 0
            self.filled = self.source.fill(offset, self.window, min(self.room, self.source.size - offset), self.guard)
        return self.window + (offset - self.start) if offset + size <= self.start + self.filled else NULL

    cdef int read(self) except -1 nogil:
        cdef uint8_t head[SIGNATURE]
        self.orientation, self.length = 1, self.source.size
        memset(head, 0, SIGNATURE)
        if self.length > 0:
            self.source.fill(0, head, min(<int64_t>SIGNATURE, self.length), self.guard)
        self.format = format_of(head)
        if self.format != UNKNOWN and self.format != HEIF:
            self.room = min(<int64_t>WINDOW, self.length)
            self.window = self.memory.take(self.room)
        if self.format == JPEG:
            self.read_jpeg()
        elif self.format == PNG:
            self.read_png()
        elif self.format == WEBP:
            self.read_webp()
        elif self.format == BMP:
            self.read_bmp(head)
        elif self.format == TIFF and head[2] + head[3] == 43:
            self.in_parts = True  # BigTIFF
        elif self.format == TIFF:
            self.read_tiff(0, self.length, True)
        elif self.format == GIF:
            self.read_gif(head)
        self.trusted = (
            min(self.height, self.width) > 0 and self.length <= LONGEST and not (self.animated or self.in_parts)
        )
        self.examined = True
        return 0

    cdef int64_t next_marker(self, int64_t at) except -1 nogil:
        """Where the next JPEG marker is, past stuffed bytes, fill bytes and restart markers; or the file's size."""
        cdef const uint8_t *data
        cdef const uint8_t *found
        cdef int64_t left
        while (data := self.at(at, 2)) != NULL:
            left = self.start + self.filled - at - 1
            if (found := <const uint8_t *>memchr(data, 0xFF, left)) == NULL:
                at += left
            elif found[1] >= 0xC0 and found[1] != 0xFF and found[1] & 0xF8 != 0xD0:
                return at + (found - data)
            else:
                at += found - data + 1
        return self.source.size

    cdef int read_jpeg(self) except -1 nogil:
        cdef const uint8_t *data
        cdef int64_t at = 2, size
        cdef int marker
        cdef bint has_tables = False, usual = True, has_extras = False, is_adobes = False
        self.cut = True
        while (data := self.at(at := self.next_marker(at), 2)) != NULL:
            if (marker := data[1]) == 0xD9:
                self.cut, self.length = False, at + 2
                break
            if marker == 0xD8:  # The next picture of a stream, after one that has lost its end.
                self.animated = True
                break
            if (data := self.at(at, 4)) == NULL:
                break
            size = big_endian(data + 2, 2)
            if (data := self.at(at + 4, max(min(size - 2, <int64_t>SIGNATURE), 0))) == NULL:
                break
            has_tables |= marker == 0xC4
            if marker & 0xF0 == 0xC0 and marker != 0xC4 and marker != 0xC8 and marker != 0xCC and size >= 8:
                self.height, self.width = big_endian(data + 1, 2), big_endian(data + 3, 2)
                usual &= marker <= 0xC2 and data[0] == 8
                self.sampling = sampling_of(data, size) if marker == 0xC0 else 0
            elif marker == 0xEE:
                is_adobes = True  # Its components may be RGB.
            elif marker == 0xE0 and size >= 7 and has(data, "AVI1", 4):
                self.animated |= data[4] != 0  # one field of a video's frame
                usual = False
            elif marker == 0xE1 and size >= 16 and has(data, "Exif\0", 5):
                self.read_tiff(at + 10, at + 2 + size, False)
            elif marker == 0xE2 and size >= 6 and has(data, "MPF\0", 4):
                has_extras = True  # A gain map or a preview follows the photograph.
            elif marker == 0xFE and size >= 6:
                # FFmpeg's decoder remembers these comments: AVID, CS=ITU601, Metasoft and MULTISCOPE.
                usual &= not (
                    has(data, "AVID", 4) or has(data, "CS=I", 4) or has(data, "Meta", 4) or has(data, "MULT", 4)
                )
            at += 2 + size
        self.stateless, self.sampling = usual and has_tables and not self.cut, 0 if is_adobes else self.sampling
        if not (self.cut or has_extras):
            self.animated |= self.jpeg_follows(self.length)
        return 0

    cdef bint jpeg_follows(self, int64_t at) except -1 nogil:
        cdef const uint8_t *data
        while (data := self.at(at, 2)) != NULL and (data[0] == 0 or data[0] == data[1] == 0xFF):
            at += 1
        cdef int64_t place
        for place in range(at, at + LONGEST_BOUNDARY if data != NULL else at):
            if has(self.at(place, 3), "\xff\xd8\xff", 3):
                return True
        return False

    cdef int read_png(self) except -1 nogil:
        cdef const uint8_t *data
        cdef int64_t at = 8, size
        cdef int lightest = 0
        self.cut = True
        while (data := self.at(at, 12)) != NULL:
            size = big_endian(data, 4)
            if has(data + 4, "IEND", 4):
                self.cut, self.length = False, at + 12
                self.animated |= has(self.at(self.length, 4), "\x89PNG", 4)
                break
            self.animated |= has(data + 4, "acTL", 4)
            self.has_transfer |= has(data + 4, "cICP", 4)
            if has(data + 4, "eXIf", 4):
                self.read_tiff(at + 8, at + 8 + size, False)
            elif has(data + 4, "IHDR", 4) and (data := self.at(at + 8, 10)) != NULL:
                self.width, self.height = big_endian(data, 4), big_endian(data + 4, 4)
                lightest = (1 << data[8]) - 1 if data[9] == 0 and data[8] < 8 else 0
            elif lightest and size == 2 and data != NULL and has(data + 4, "tRNS", 4):
                self.in_parts, self.transparent = True, (data[9] & lightest) * (255 // lightest) * 0x010101
            if self.animated:
                break
            at += 12 + size
        self.in_parts &= not self.animated and min(self.height, self.width) > 0
        return 0

    cdef int read_webp(self) except -1 nogil:
        cdef const uint8_t *data
        cdef int64_t at = 12, size, end = 8 + little_endian(self.at(4, 4), 4)
        self.cut, self.length = end > self.length, min(end, self.length)
        self.animated = has(self.at(end, 4), "RIFF", 4)
        while at < end and (data := self.at(at, 8)) != NULL:
            size = little_endian(data + 4, 4)
            if has(data, "ANMF", 4) and not self.first_frame:
                self.first_frame = at
            elif has(data, "EXIF", 4):
                self.read_tiff(at + 8, at + 8 + size, False)
            elif self.width or (data := self.at(at, 13)) == NULL:
                pass
            elif has(data, "VP8L", 4):
                self.width = (little_endian(data + 9, 4) & 0x3FFF) + 1
                self.height = (little_endian(data + 9, 4) >> 14 & 0x3FFF) + 1
            elif has(data := self.at(at, 18), "VP8X", 4):
                self.width, self.height = little_endian(data + 12, 3) + 1, little_endian(data + 15, 3) + 1
                self.animated |= data[8] & 2 != 0
            elif has(data, "VP8 ", 4):
                self.width, self.height = little_endian(data + 14, 2) & 0x3FFF, little_endian(data + 16, 2) & 0x3FFF
            at += 8 + size + (size & 1)
        return 0

    cdef int read_gif(self, const uint8_t *head) except -1 nogil:
        """As far as the end of its first picture. One with a delay counts as animated, as it has its own timing."""
        cdef const uint8_t *data
        cdef int64_t palette = 13, at = 13 + palette_size(head[10]), index = -1
        cdef bint is_picture = False, has_delay = False
        self.width, self.height = little_endian(head + 6, 2), little_endian(head + 8, 2)
        self.cut = self.animated = True
        while not is_picture and (data := self.at(at, 10)) != NULL:
            if data[0] == 0x2C:
                palette = at + 10 if palette_size(data[9]) else palette
                is_picture, at = True, at + 11 + palette_size(data[9])
            else:
                index = data[6] if data[1] == 0xF9 and data[3] & 1 else index
                has_delay |= data[1] == 0xF9 and little_endian(data + 4, 2) > 0
                at += 2
            while (data := self.at(at, 1)) != NULL and data[0]:
                at += 1 + data[0]
            at += 1
        if is_picture and at <= self.length:
            self.cut, self.length, self.animated = False, at, has_delay or not has(self.at(at, 1), ";", 1)
        if index >= 0 and (data := self.at(palette + 3 * index, 3)) != NULL:
            self.transparent = big_endian(data, 3)
        return 0

    cdef int read_bmp(self, const uint8_t *head) except -1 nogil:
        cdef int64_t end = little_endian(head + 2, 4)
        if head[14] == 12:
            self.width, self.height = little_endian(head + 18, 2), little_endian(head + 20, 2)
        else:
            self.width, self.height = little_endian(head + 18, 4), <int32_t>little_endian(head + 22, 4)
            self.height = max(self.height, -self.height)
        # Some writers get the stated size wrong. And the decoder would take a short file's rows to be unpadded.
        cdef int64_t row = (self.width * little_endian(head + (24 if head[14] == 12 else 28), 2) + 31) // 32 * 4
        cdef bint run_lengths = head[14] > 12 and 1 <= head[30] <= 2
        self.cut = end > self.length and (
            run_lengths or little_endian(head + 10, 4) + <double>row * self.height > self.length
        )
        self.animated = end > SIGNATURE and has(self.at(end, 2), "BM", 2)
        return 0

    cdef int read_tiff(self, int64_t start, int64_t end, bint is_picture) except -1 nogil:
        """The first directory of a TIFF file, or of the first EXIF block, which has the same form."""
        cdef int64_t at, value, tag, size
        cdef bint has_palette = False
        if self.has_exif:
            return 0
        start += 6 * has(self.at(start, 4), "Exif", 4)
        cdef const uint8_t *data = self.at(start, 8)
        cdef bint big = has(data, "MM", 2)
        if not (big or has(data, "II", 2)):
            return 0
        self.has_exif, at = True, start + number(data + 4, 4, big) + 2
        if (data := self.at(at - 2, 2)) == NULL:
            self.cut |= is_picture
            return 0
        self.cut |= is_picture and at + 12 * number(data, 2, big) > end
        end = min(end, at + 12 * number(data, 2, big))
        while at + 12 <= end and (data := self.at(at, 12)) != NULL:
            tag, value = number(data, 2, big), number(data + 8, 2 if number(data + 2, 2, big) == 3 else 4, big)
            if tag == TAG_ORIENTATION and 1 <= value <= 8:
                self.orientation = value
            elif tag == TAG_WIDTH and is_picture:
                self.width = value
            elif tag == TAG_HEIGHT and is_picture:
                self.height = value
            elif is_picture and tag in (TAG_BITS, TAG_STRIP_OFFSETS, TAG_STRIP_SIZES, TAG_PALETTE):
                # These lists often end the file, and FFmpeg reads zeros for what is missing of them.
                size = number(data + 4, 4, big) * (2 if number(data + 2, 2, big) == 3 else 4)
                self.cut |= size > 4 and number(data + 8, 4, big) + size > self.length
                has_palette |= tag == TAG_PALETTE
            elif is_picture:
                self.in_parts |= has_palette and tag == TAG_EXTRA_SAMPLES
                # A DNG file's first directory is only a preview, which FFmpeg passes over.
                self.in_parts = tag != TAG_DNG_VERSION and (self.in_parts or misleads_ffmpeg(tag, value))
            at += 12
        return 0


cdef int sampling_of(const uint8_t *frame, int64_t size) noexcept nogil:
    """From a JPEG's frame header, a byte for each component's factors; 0 unless those are Y, or Y, Cb and Cr."""
    if size == 17 and frame[6] == 1 and frame[9] == 2 and frame[12] == 3:
        return frame[7] << 16 | frame[10] << 8 | frame[13]
    return frame[7] if size == 11 else 0


cdef bint misleads_ffmpeg(int64_t tag, int64_t value) noexcept nogil:
    """Tiles, JPEG, CMYK, YCbCr, premultiplied alpha, or samples that may not be unsigned."""
    return (
        tag == TAG_TILE_WIDTH or (tag == TAG_COMPRESSION and 6 <= value <= 7)
        or (tag == TAG_PHOTOMETRIC and 5 <= value <= 6) or (tag == TAG_EXTRA_SAMPLES and value == 1)
        or (tag == TAG_SAMPLE_FORMAT and value != 1)
    )


cdef inline int palette_size(int flags) noexcept nogil:
    return 6 << (flags & 7) if flags & 0x80 else 0


cdef int format_of(const uint8_t *head) noexcept nogil:
    cdef int64_t size = little_endian(head + 14, 4)
    cdef int at
    if has(head, "\xff\xd8\xff", 3):
        return JPEG
    if has(head, "\x89PNG\r\n\x1a\n", 8):
        return PNG
    if has(head, "RIFF", 4) and has(head + 8, "WEBP", 4):
        return WEBP
    if has(head, "GIF87a", 6) or has(head, "GIF89a", 6):
        return GIF
    if has(head, "II*\0", 4) or has(head, "MM\0*", 4) or has(head, "II+\0\x08", 5) or has(head, "MM\0+\0\x08", 6):
        return TIFF
    if has(head, "BM", 2) and size in (12, 40, 52, 56, 64, 108, 124):
        return BMP
    for at in range(8, SIGNATURE if has(head + 4, "ftyp", 4) else 0, 4):
        if has(head + at, "mif1", 4) or has(head + at, "avif", 4) or has(head + at, "heic", 4):
            return HEIF
    return UNKNOWN


cdef class HeaderJob(ItemJob):
    """Opens the headers' sources and examines them, side by side. Whatever fails is left for a later try to report."""

    def __init__(self, headers):
        super().__init__([<PictureHeader?>header for header in headers])

    cdef int work(self, void *task, int64_t until) except -1 nogil:
        return (<PictureHeader>task).read() if (<PictureHeader>task).source.open() else 0


def picture_codec(str name not None, bytes extradata=b"", raw=None):
    """The codec of a picture that no demuxer has described.

    For "rawvideo", `raw` is its pixel format, height, width, and H.273's transfer and primaries.
    """
    cdef const AVCodecDescriptor *descriptor = avcodec_descriptor_get_by_name(name.encode())
    cdef Codec codec = Codec()
    if descriptor == NULL:
        raise ValueError(name)
    codec.parameters.codec_type, codec.parameters.codec_id = AVMEDIA_TYPE_VIDEO, descriptor.id
    codec.set_extradata(extradata, len(extradata))
    if name == "png":  # Without this tag, a packet that is not flagged as a keyframe is added to the last picture.
        codec.parameters.codec_tag = int.from_bytes(b"MPNG", "little")
    if raw is not None:
        codec.parameters.format = av_get_pix_fmt(raw[0].encode())
        codec.parameters.height, codec.parameters.width = raw[1:3]
        codec.parameters.color_trc = <AVColorTransferCharacteristic><int>raw[3]
        codec.parameters.color_primaries = <AVColorPrimaries><int>raw[4]
    return codec
