"""Decoding audio with libavcodec."""

import numpy as np

cimport cython
from libavcodec cimport (
    AVCodec,
    AVCodecContext,
    AVPacket,
    avcodec_alloc_context3,
    avcodec_find_decoder_by_name,
    avcodec_free_context,
    avcodec_parameters_to_context,
    avcodec_receive_frame,
    avcodec_send_packet,
)
from libavutil cimport (
    AV_CHANNEL_ORDER_NATIVE,
    AV_NOPTS_VALUE,
    AVERROR_EOF,
    AVFrame,
    AVSampleFormat,
    av_frame_alloc,
    av_frame_free,
    av_frame_unref,
    av_get_bytes_per_sample,
    av_get_sample_fmt_name,
    av_sample_fmt_is_planar,
)
from libc.errno cimport EAGAIN, ENOMEM
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy
from posix.unistd cimport getpid

from mediaio_ext.core.log cimport check, take_last_error, text
from mediaio_ext.demux.codec cimport Codec, open_codec
from mediaio_ext.demux.packets cimport Packets

from mediaio_ext.core.errors import FFmpegError
from mediaio_ext.decode.audio_block import AudioBlock, Decoded

cdef enum:
    # A decoder that keeps failing without taking input would otherwise spin.
    MOST_ERRORS_IN_A_ROW = 64
    # A few bytes can hold minutes of silence, so a call ends after the packet that passes this many values.
    ENOUGH_VALUES = 1 << 21

DTYPES = {"u8": "uint8", "s16": "int16", "s32": "int32", "s64": "int64", "flt": "float32", "dbl": "float64"}


cdef uint64_t speakers(const AVFrame *frame) noexcept nogil:
    return frame.ch_layout.u.mask if frame.ch_layout.order == AV_CHANNEL_ORDER_NATIVE else 0


cdef bint alike(const AVFrame *a, const AVFrame *b) noexcept nogil:
    return (
        a.format == b.format
        and a.sample_rate == b.sample_rate
        and a.ch_layout.nb_channels == b.ch_layout.nb_channels
        and speakers(a) == speakers(b)
    )


cdef class AudioDecoder:
    """Packets in, samples out, less the priming and padding that the packets declare. One call at a time.

    There is no flush, because that leaves noise generators as they were: after a seek, make another decoder.
    """

    cdef AVCodecContext *context
    cdef AVFrame **frames
    cdef int count, capacity, pid
    cdef bint rate_lags
    cdef readonly list unused_options
    cdef readonly int delay

    def __cinit__(self, Codec codec not None, str name, time_base, options=None):
        cdef const AVCodec *implementation = avcodec_find_decoder_by_name(name.encode())
        if implementation == NULL or implementation.id != codec.parameters.codec_id:
            raise ValueError(name)
        self.pid = getpid()
        self.context = avcodec_alloc_context3(implementation)
        if self.context == NULL:
            raise MemoryError
        check(avcodec_parameters_to_context(self.context, codec.parameters))
        # Without this, a frame's time is not moved on when its start is trimmed.
        self.context.pkt_timebase.num, self.context.pkt_timebase.den = time_base.numerator, time_base.denominator
        self.context.thread_count = 1
        self.unused_options = open_codec(self.context, options)
        self.delay = self.context.delay
        # These label the first frame after a change of rate with the old rate.
        self.rate_lags = codec.name in ("mp1", "mp2", "mp3")

    def __dealloc__(self):
        # In a forked child, another thread may have been inside the decoder.
        if self.pid == getpid():
            avcodec_free_context(&self.context)
            for i in range(self.capacity):
                av_frame_free(&self.frames[i])
            free(self.frames)

    cdef AVFrame *spare_frame(self) noexcept nogil:
        cdef AVFrame **frames
        if self.count == self.capacity:
            frames = <AVFrame **>realloc(self.frames, (self.capacity + 1) * sizeof(AVFrame *))
            if frames == NULL:
                return NULL
            self.frames = frames
            frames[self.capacity] = av_frame_alloc()
            if frames[self.capacity] == NULL:
                return NULL
            self.capacity += 1
        return self.frames[self.count]

    cdef int64_t feed(self, const AVPacket *packet) noexcept nogil:
        """Keep the frames that come of a packet. Returns how many samples they hold or, if none, any error."""
        cdef int error = avcodec_send_packet(self.context, packet)
        cdef int code, failures = 0
        cdef int64_t samples = 0
        cdef AVFrame *frame
        while failures < MOST_ERRORS_IN_A_ROW:
            frame = self.spare_frame()
            code = -ENOMEM if frame == NULL else avcodec_receive_frame(self.context, frame)
            if code == -ENOMEM:
                return code
            if code == -EAGAIN or code == AVERROR_EOF:
                break
            if code < 0:
                error, failures = code, failures + 1
            elif frame.nb_samples > 0 and frame.sample_rate > 0 and frame.ch_layout.nb_channels > 0:
                if self.rate_lags:
                    frame.sample_rate = self.context.sample_rate
                samples += frame.nb_samples
                self.count += 1
        return samples if samples else error

    @cython.boundscheck(False)
    def decode(self, Packets packets not None, int start=0):
        """Decode from packet `start` on. It stops early after a packet that fails, or when it has a great deal."""
        if not 0 <= start <= packets.count:
            raise IndexError(start)
        counts = np.zeros(packets.count - start, np.int64)
        cdef int64_t[::1] samples = counts
        cdef int64_t result = 0, values = 0
        cdef int taken = 0
        take_last_error()
        with nogil:
            while start + taken < packets.count and result >= 0 and values < ENOUGH_VALUES:
                # An empty packet would be taken for the end of the stream.
                result = self.feed(packets.items[start + taken]) if packets.items[start + taken].size else 0
                samples[taken] = max(result, 0)
                values += samples[taken] * self.context.ch_layout.nb_channels
                taken += 1
        blocks, reason = self.take_blocks(), None
        try:
            check(<int>min(result, 0))
        except FFmpegError as error:
            if error.code == -ENOMEM:
                raise
            reason = error.message
        return Decoded(blocks, counts[:taken], reason)

    def drain(self):
        """What the decoder still holds at the end of the stream."""
        cdef int64_t result
        with nogil:
            result = self.feed(NULL)
        if result == -ENOMEM:
            check(-ENOMEM)
        return self.take_blocks()

    cdef list take_blocks(self):
        cdef int i, first = 0
        blocks = []
        try:
            for i in range(1, self.count + 1):
                if i == self.count or not alike(self.frames[first], self.frames[i]):
                    blocks.append(self.join(first, i))
                    first = i
        finally:
            for i in range(self.count):
                av_frame_unref(self.frames[i])
            self.count = 0
        return blocks

    @cython.boundscheck(False)
    cdef object join(self, int first, int stop):
        cdef const AVFrame *frame = self.frames[first]
        cdef AVSampleFormat kind = <AVSampleFormat>frame.format
        cdef int channels = frame.ch_layout.nb_channels
        cdef bint planar = av_sample_fmt_is_planar(kind)
        cdef int i, plane, planes = channels if planar else 1
        cdef size_t size, at = 0, width = av_get_bytes_per_sample(kind) * (channels // planes)
        for i in range(first, stop):
            at += self.frames[i].nb_samples * width
        memory = np.empty((planes, at), np.uint8)
        cdef uint8_t[:, ::1] rows = memory
        with nogil:
            at = 0
            for i in range(first, stop):
                size = self.frames[i].nb_samples * width
                for plane in range(planes):
                    memcpy(&rows[plane, at], self.frames[i].extended_data[plane], size)
                at += size
        data = memory.view(DTYPES[text(av_get_sample_fmt_name(kind)).removesuffix("p")])
        pts = None if frame.pts == AV_NOPTS_VALUE else frame.pts
        return AudioBlock(data.T if planar else data.reshape(-1, channels), frame.sample_rate, speakers(frame), pts)
