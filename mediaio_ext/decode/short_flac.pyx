"""Short FLAC files, each checked and decoded whole without the GIL.

Opening one with libavformat, and finding its frames, takes longer than decoding them. But the decoder finds each
frame's end by itself, each has a checksum, and the header states the samples. So where all of that agrees, the result
is what `AudioRanges` gives; and any other file is left to that.
"""

import numpy as np

cimport cython
from byte_order cimport big_endian
from concurrency cimport now
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libavcodec cimport (
    AV_INPUT_BUFFER_PADDING_SIZE,
    AVCodec,
    AVCodecContext,
    AVCodecParameters,
    AVPacket,
    av_new_packet,
    av_packet_alloc,
    av_packet_free,
    avcodec_alloc_context3,
    avcodec_find_decoder_by_name,
    avcodec_free_context,
    avcodec_open2,
    avcodec_parameters_to_context,
    avcodec_receive_frame,
    avcodec_send_packet,
)
from libavutil cimport (
    AVMEDIA_TYPE_AUDIO,
    AVDictionary,
    AVFrame,
    av_dict_free,
    av_dict_set,
    av_frame_alloc,
    av_frame_free,
    av_get_sample_fmt,
)
from libc.errno cimport EAGAIN
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcmp, memcpy, memset, strncasecmp

from mediaio_ext.convert.resample cimport store_values
from mediaio_ext.core.item_job cimport ItemJob
from mediaio_ext.io.bytestream cimport ByteSource, CallbackGuard

cdef enum:
    LARGEST_FILE = 4 << 20
    MOST_VALUES = 1 << 22
    MOST_BLOCKS = 64
    SHORTEST_BLOCK = 16  # in samples
    STREAMINFO_START = 8
    STREAMINFO_SIZE = 34
    STREAMINFO_END = STREAMINFO_START + STREAMINFO_SIZE
    LAST_BLOCK = 0x80
    VORBIS_COMMENT = 4
    MASK_TAG_SIZE = 13
    TAGS_AT_ONCE = 4096

MOST_BYTES = LARGEST_FILE
cdef object INT16 = np.dtype("int16"), INT32 = np.dtype("int32")
cdef const AVCodec *DECODER = avcodec_find_decoder_by_name("flac")


@cython.final
cdef class ShortFlac:
    """What `examine` has found in a header. It is `trusted` if it is that of a short, plain, mono or stereo file."""

    cdef ByteSource source
    cdef CallbackGuard guard
    cdef uint8_t head[STREAMINFO_END + AV_INPUT_BUFFER_PADDING_SIZE]
    cdef int64_t frames_start
    cdef int width
    cdef readonly int sample_rate, channels
    cdef readonly int64_t samples
    cdef readonly bint trusted

    def __cinit__(self, ByteSource source not None):
        self.source, self.guard = source, CallbackGuard(source)

    @property
    def dtype(self):
        """The decoder's."""
        return INT16 if self.width == 2 else INT32

    def examine(self):
        """Returns the header."""
        with nogil:
            self.read()
        return self

    cdef int read(self) except -1 nogil:
        cdef uint8_t *head = self.head
        if DECODER == NULL or not STREAMINFO_END < self.source.size <= LARGEST_FILE:
            return 0
        self.source.fill(0, head, STREAMINFO_END, self.guard)
        if memcmp(head, b"fLaC", 4) or head[4] & ~LAST_BLOCK or big_endian(head + 5, 3) != STREAMINFO_SIZE:
            return 0
        self.sample_rate, self.channels = big_endian(head + 18, 3) >> 4, (head[20] >> 1 & 7) + 1
        self.width = 4 if head[20] & 1 else 2  # That is the highest bit of one less than the depth.
        self.samples = big_endian(head + 21, 5) & (<int64_t>1 << 36) - 1
        if self.sample_rate and self.channels <= 2 and 0 < self.samples * self.channels <= MOST_VALUES:
            self.trusted = big_endian(head + 10, 2) >= SHORTEST_BLOCK and self.find_frames()
        return 0

    cdef bint find_frames(self) except -1 nogil:
        cdef uint8_t block[4]
        cdef int64_t at = STREAMINFO_END, start
        cdef int count = 1
        block[0] = self.head[4]
        while not block[0] & LAST_BLOCK:
            if count == MOST_BLOCKS or self.source.fill(at, block, 4, self.guard) < 4:
                return False
            start, at, count = at + 4, at + 4 + big_endian(block + 1, 3), count + 1
            if at >= self.source.size or (block[0] & ~LAST_BLOCK == VORBIS_COMMENT and self.names_speakers(start, at)):
                return False
        self.frames_start = at
        return True

    cdef bint names_speakers(self, int64_t at, int64_t stop) except -1 nogil:
        """Only libavformat reads a layout of speakers from the tags."""
        cdef char tags[TAGS_AT_ONCE]
        cdef int64_t places, i
        while stop - at >= MASK_TAG_SIZE:
            places = min(stop - at, <int64_t>TAGS_AT_ONCE) - MASK_TAG_SIZE + 1
            self.source.fill(at, <uint8_t *>tags, places + MASK_TAG_SIZE - 1, self.guard)
            for i in range(places):
                if tags[i] == b"_" and not strncasecmp(tags + i, "_CHANNEL_MASK", MASK_TAG_SIZE):
                    return True
            at += places
        return False

    cdef AVCodecContext *open_decoder(self) noexcept nogil:
        cdef AVCodecContext *context = avcodec_alloc_context3(DECODER)
        cdef AVDictionary *options = NULL
        cdef AVCodecParameters stream
        if context == NULL:
            return NULL
        memset(&stream, 0, sizeof(stream))
        stream.codec_type, stream.codec_id, stream.format = AVMEDIA_TYPE_AUDIO, DECODER.id, -1
        stream.extradata, stream.extradata_size = self.head + STREAMINFO_START, STREAMINFO_SIZE
        context.thread_count = 1
        context.log_level_offset = 64  # Some versions of libavcodec remark on a packet of many frames.
        if (
            avcodec_parameters_to_context(context, &stream) < 0
            or av_dict_set(&options, "err_detect", "crccheck+explode", 0) < 0
            or avcodec_open2(context, NULL, &options) < 0
        ):
            avcodec_free_context(&context)
        av_dict_free(&options)
        return context


@cython.final
cdef class FlacDecoding:
    """A trusted file's samples from `first` on, for a compact array of (samples, channels). Silence fills the rest.

    The array has the decoder's dtype, or floats. Unless `succeeded`, what it holds is of no use.
    """

    cdef ShortFlac flac
    cdef CallbackGuard guard
    cdef Py_buffer out
    cdef int64_t first, stop
    cdef bint scales
    cdef readonly bint succeeded

    def __cinit__(self, ShortFlac flac not None, out, int64_t first=0):
        if not (flac.trusted and 0 <= first <= flac.samples):
            raise ValueError("the file can't be decoded from there")
        self.flac, self.guard, self.scales = flac, CallbackGuard(flac.source), out.dtype != flac.dtype
        PyObject_GetBuffer(out, &self.out, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE)
        if self.out.ndim != 2 or self.out.shape[1] != flac.channels or (self.scales and out.dtype.char not in "fd"):
            raise ValueError("the array does not suit the file")
        self.first, self.stop = first, min(first + self.out.shape[0], flac.samples)

    def __dealloc__(self):
        PyBuffer_Release(&self.out)

    def run(self):
        """Returns whether every frame is sound, and they have the stated samples."""
        with nogil:
            self.decode()
        return self.succeeded

    cdef int decode(self) except -1 nogil:
        cdef int64_t size = self.flac.source.size - self.flac.frames_start
        cdef int64_t filled = (self.stop - self.first) * self.flac.channels * self.out.itemsize
        cdef AVCodecContext *decoder = self.flac.open_decoder()
        cdef AVPacket *packet = av_packet_alloc()
        cdef AVFrame *frame = av_frame_alloc()
        cdef int64_t count = 0
        if decoder != NULL and packet != NULL and frame != NULL and av_new_packet(packet, size) >= 0:
            # Unlike `fill`, this does not raise, and a `finally` would take the GIL.
            while size and (count := self.flac.source.fetch(
                self.flac.source.size - size, packet.data + packet.size - size, size, self.guard
            )) > 0:
                size -= count
            self.succeeded = not size and avcodec_send_packet(decoder, packet) >= 0 and self.take_frames(decoder, frame)
        av_frame_free(&frame)
        av_packet_free(&packet)
        avcodec_free_context(&decoder)
        if count < 0:
            self.guard.throw()
        memset(<uint8_t *>self.out.buf + filled, 0, self.out.len - filled)
        return 0

    cdef bint take_frames(self, AVCodecContext *decoder, AVFrame *frame) noexcept nogil:
        cdef int code, sample_format = av_get_sample_fmt("s16") if self.flac.width == 2 else av_get_sample_fmt("s32")
        cdef int64_t at = 0
        while (code := avcodec_receive_frame(decoder, frame)) >= 0:
            if (
                frame.format != sample_format
                or frame.sample_rate != self.flac.sample_rate
                or frame.ch_layout.nb_channels != self.flac.channels
                or at + frame.nb_samples > self.flac.samples
            ):
                return False
            self.keep(frame.data[0], at, max(at, self.first), min(at + frame.nb_samples, self.stop))
            at += frame.nb_samples
        return code == -EAGAIN and at == self.flac.samples

    cdef void keep(self, const uint8_t *frame, int64_t at, int64_t start, int64_t stop) noexcept nogil:
        """Some samples of the frame that begins `at`."""
        cdef int channels = self.flac.channels, width = self.flac.width
        if start >= stop:
            return
        cdef const uint8_t *values = frame + (start - at) * channels * width
        cdef uint8_t *into = <uint8_t *>self.out.buf + (start - self.first) * channels * self.out.itemsize
        if self.scales:
            store_values(values, width, (stop - start) * channels, into, self.out.itemsize)
        else:
            memcpy(into, values, (stop - start) * channels * width)


cdef class FlacHeaderJob(ItemJob):
    """Opens the files' sources and examines them, side by side. It closes those that it does not trust."""

    def __init__(self, flacs):
        super().__init__([<ShortFlac?>flac for flac in flacs])

    cdef int work(self, void *task, int64_t until) except -1 nogil:
        if (<ShortFlac>task).source.open():
            (<ShortFlac>task).read()
        if not (<ShortFlac>task).trusted:
            close_source(task)
        return 0


cdef int close_source(void *flac) except -1 with gil:
    (<ShortFlac>flac).source.close()
    return 0


cdef class FlacJob(ItemJob):
    """Runs decodings side by side, and reports no error. The thread that has run one calls `trace(it, its start)`."""

    cdef object trace

    def __init__(self, decodings, trace=None):
        super().__init__([<FlacDecoding?>decoding for decoding in decodings])
        self.trace = trace

    cdef int work(self, void *task, int64_t until) except -1 nogil:
        cdef double began = now()
        (<FlacDecoding>task).decode()
        return 0 if self.trace is None else self.report(task, began)

    cdef int report(self, void *task, double began) except -1 with gil:
        self.trace(<FlacDecoding>task, began)
        return 0
