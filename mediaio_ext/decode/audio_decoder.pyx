"""Decoding audio with libavcodec."""

import numpy as np

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from libavcodec cimport (
    AV_PKT_FLAG_DISCARD,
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
    AVERROR_INVALIDDATA,
    AVFrame,
    AVSampleFormat,
    av_channel_layout_copy,
    av_frame_alloc,
    av_frame_free,
    av_frame_get_buffer,
    av_frame_unref,
    av_get_bytes_per_sample,
    av_get_sample_fmt_name,
    av_sample_fmt_is_planar,
)
from libc.errno cimport EAGAIN, ENOMEM
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, malloc, realloc
from libc.string cimport memcpy, memset
from posix.unistd cimport getpid

from mediaio_ext.core.log cimport check, take_last_error, text
from mediaio_ext.demux.audio_frames cimport (
    AMR_NB_FRAMES,
    AMR_WB_FRAMES,
    Framing,
    Span,
    amr_frame_size,
    find_frames,
    framing_of,
    is_amr_silence,
)
from mediaio_ext.demux.codec cimport Codec, open_codec
from mediaio_ext.demux.packets cimport Packets

from mediaio_ext.core.errors import FFmpegError
from mediaio_ext.decode.audio_block import AudioBlock, Decoded

cdef extern from "<libavutil/frame.h>" nogil:
    int av_frame_is_writable(AVFrame *)

cdef enum:
    # A decoder that keeps failing without taking input would otherwise spin.
    MOST_ERRORS_IN_A_ROW = 64
    # A few bytes can hold minutes of silence, so a call ends after the packet that passes this many values.
    ENOUGH_VALUES = 1 << 21

cdef dict DTYPES = {
    name + planar: np.dtype(code)
    for name, code in {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}.items()
    for planar in ("", "p")
}


# The samples of consecutive frames of one format.
cdef struct Stretch:
    uint8_t *data  # the planes, each with room for `capacity` samples of `width` bytes
    int64_t samples, capacity, width, pts
    uint64_t speakers
    int format, sample_rate, channels, planes


@cython.final
cdef class SampleMemory:
    """Owns a stretch's samples, as the base of a block's array."""

    cdef uint8_t *data
    cdef Py_ssize_t size

    def __dealloc__(self):
        free(self.data)

    def __getbuffer__(self, Py_buffer *view, int flags):
        PyBuffer_FillInfo(view, self, self.data, self.size, False, flags)


cdef uint64_t speakers(const AVFrame *frame) noexcept nogil:
    return frame.ch_layout.u.mask if frame.ch_layout.order == AV_CHANNEL_ORDER_NATIVE else 0


cdef bint continues(const Stretch *stretch, const AVFrame *frame) noexcept nogil:
    return (
        stretch.format == frame.format
        and stretch.sample_rate == frame.sample_rate
        and stretch.channels == frame.ch_layout.nb_channels
        and stretch.speakers == speakers(frame)
    )


cdef void begin(Stretch *stretch, const AVFrame *frame) noexcept nogil:
    cdef AVSampleFormat kind = <AVSampleFormat>frame.format
    stretch.data, stretch.samples, stretch.capacity, stretch.pts = NULL, 0, 0, frame.pts
    stretch.format, stretch.sample_rate = frame.format, frame.sample_rate
    stretch.channels, stretch.speakers = frame.ch_layout.nb_channels, speakers(frame)
    stretch.planes = stretch.channels if av_sample_fmt_is_planar(kind) else 1
    stretch.width = av_get_bytes_per_sample(kind) * (stretch.channels // stretch.planes)


cdef bint grow(Stretch *stretch, int64_t capacity) noexcept nogil:
    cdef int64_t old = stretch.capacity * stretch.width, new = capacity * stretch.width
    cdef uint8_t *data = <uint8_t *>malloc(stretch.planes * new)
    cdef int plane
    if data == NULL:
        return False
    for plane in range(stretch.planes if stretch.samples else 0):
        memcpy(data + plane * new, stretch.data + plane * old, stretch.samples * stretch.width)
    free(stretch.data)
    stretch.data, stretch.capacity = data, capacity
    return True


cdef object as_block(Stretch *stretch):
    """The block takes over the stretch's memory."""
    cdef SampleMemory memory = SampleMemory.__new__(SampleMemory)
    cdef AVSampleFormat kind = <AVSampleFormat>stretch.format
    cdef int64_t plane = stretch.capacity * stretch.width
    memory.data, memory.size, stretch.data = stretch.data, stretch.planes * plane, NULL
    strides = stretch.width, plane if stretch.planes > 1 else av_get_bytes_per_sample(kind)
    dtype = DTYPES[text(av_get_sample_fmt_name(kind))]
    data = np.ndarray((stretch.samples, stretch.channels), dtype, memory, 0, strides)
    pts = None if stretch.pts == AV_NOPTS_VALUE else stretch.pts
    return AudioBlock(data, stretch.sample_rate, stretch.speakers, pts)


cdef class AudioDecoder:
    """Packets in, samples out, less the priming and padding that the packets declare. One call at a time.

    There is no flush, because that leaves noise generators as they were: after a seek, make another decoder.
    """

    cdef AVCodecContext *context
    cdef AVFrame *frame
    cdef Stretch *stretches
    cdef int count, pid
    cdef bint rate_lags
    cdef Framing framing
    cdef readonly list unused_options
    cdef readonly int delay

    def __cinit__(self, Codec codec not None, str name, time_base, options=None):
        cdef const AVCodec *implementation = avcodec_find_decoder_by_name(name.encode())
        if implementation == NULL or implementation.id != codec.parameters.codec_id:
            raise ValueError(name)
        self.pid = getpid()
        self.context = avcodec_alloc_context3(implementation)
        self.frame = av_frame_alloc()
        if self.context == NULL or self.frame == NULL:
            raise MemoryError
        check(avcodec_parameters_to_context(self.context, codec.parameters))
        # Without this, a frame's time is not moved on when its start is trimmed.
        self.context.pkt_timebase.num, self.context.pkt_timebase.den = time_base.numerator, time_base.denominator
        self.context.thread_count = 1
        self.unused_options = open_codec(self.context, options)
        self.delay, self.framing = self.context.delay, framing_of(codec)
        # These label the first frame after a change of rate with the old rate.
        self.rate_lags = codec.name in ("mp1", "mp2", "mp3")

    def __dealloc__(self):
        # In a forked child, another thread may have been inside the decoder.
        if self.pid == getpid():
            avcodec_free_context(&self.context)
            av_frame_free(&self.frame)
            self.clear()
            free(self.stretches)

    cdef void clear(self) noexcept nogil:
        while self.count:
            self.count -= 1
            free(self.stretches[self.count].data)

    cdef bint keep(self, AVFrame *frame, int64_t packets_left) noexcept nogil:
        """Copy a frame's samples out, so that the decoder can use its buffer again while that is in the cache."""
        cdef Stretch *stretch
        cdef int64_t needed, size, ahead
        cdef int plane
        if not self.count or not continues(&self.stretches[self.count - 1], frame):
            stretch = <Stretch *>realloc(self.stretches, (self.count + 1) * sizeof(Stretch))
            if stretch == NULL:
                return False
            self.stretches = stretch
            begin(&self.stretches[self.count], frame)
            self.count += 1
        stretch = &self.stretches[self.count - 1]
        needed, size = stretch.samples + frame.nb_samples, frame.nb_samples * stretch.width
        if needed > stretch.capacity:
            # The other packets are probably like this one, unless the format has changed already.
            ahead = min(packets_left * frame.nb_samples, ENOUGH_VALUES // stretch.channels) if self.count == 1 else 0
            if not grow(stretch, max(needed + ahead, stretch.capacity * 3 // 2)):
                self.count -= stretch.data == NULL
                return False
        for plane in range(stretch.planes):
            memcpy(
                stretch.data + (plane * stretch.capacity + stretch.samples) * stretch.width,
                frame.extended_data[plane],
                size,
            )
        # AAC's decoder writes nothing to a channel that a damaged packet lacks, which would repeat these samples.
        for plane in range(stretch.planes if av_frame_is_writable(frame) else 0):
            memset(frame.extended_data[plane], 0, size)
        stretch.samples = needed
        return True

    cdef int64_t feed(self, const AVPacket *packet, int packets_left) noexcept nogil:
        """Keep the samples that come of a packet. Returns how many they are or, if none, any error."""
        cdef int error = avcodec_send_packet(self.context, packet)
        cdef int code, failures = 0
        cdef int64_t samples = 0
        cdef AVFrame *frame = self.frame
        while failures < MOST_ERRORS_IN_A_ROW:
            code = avcodec_receive_frame(self.context, frame)
            if code == -ENOMEM:
                return code
            if code == -EAGAIN or code == AVERROR_EOF:
                break
            if code < 0:
                error, failures = code, failures + 1
            elif frame.nb_samples > 0 and frame.sample_rate > 0 and frame.ch_layout.nb_channels > 0:
                if self.rate_lags:
                    frame.sample_rate = self.context.sample_rate
                if not self.keep(frame, packets_left):
                    return -ENOMEM
                samples += frame.nb_samples
            av_frame_unref(frame)
        return samples if samples else error

    cdef int64_t feed_frames(self, const AVPacket *packet, Span span, int packets_left) noexcept nogil:
        """As `feed`, for the whole frames alone. Decoders make sound of a partial one, and refuse one beside junk."""
        cdef AVPacket part = packet[0]
        if span.stop == span.start:
            return AVERROR_INVALIDDATA
        part.data, part.size = packet.data + span.start, span.stop - span.start
        if self.framing.syntax in (AMR_NB_FRAMES, AMR_WB_FRAMES) and self.context.ch_layout.nb_channels == 1:
            return self.feed_amr(&part, packets_left)
        return self.feed(&part, packets_left)

    cdef int64_t feed_amr(self, AVPacket *packet, int packets_left) noexcept nogil:
        """FFmpeg's decoders refuse the frames that stand for a pause."""
        cdef const uint8_t *end = packet.data + packet.size
        cdef int64_t result = 0, samples = 0
        while packet.data < end and result != -ENOMEM:
            packet.size = amr_frame_size(self.framing.syntax, packet.data[0])
            if is_amr_silence(self.framing.syntax, packet.data[0]):
                result = 0 if packet.flags & AV_PKT_FLAG_DISCARD else self.keep_pause(packet.pts, packets_left)
            else:
                while packet.data + packet.size < end:  # Speech goes in together, so that it is trimmed once.
                    if is_amr_silence(self.framing.syntax, packet.data[packet.size]):
                        break
                    packet.size += amr_frame_size(self.framing.syntax, packet.data[packet.size])
                result = self.feed(packet, packets_left)
            samples += max(result, 0)
            packet.data, packet.side_data_elems = packet.data + packet.size, 0
        return samples if samples and result != -ENOMEM else result

    cdef int64_t keep_pause(self, int64_t pts, int packets_left) noexcept nogil:
        """An AMR frame of silence."""
        cdef AVFrame *frame = self.frame
        cdef int samples = 320 if self.framing.syntax == AMR_WB_FRAMES else 160
        frame.format, frame.sample_rate = self.context.sample_fmt, self.context.sample_rate
        frame.nb_samples, frame.pts = samples, pts
        av_channel_layout_copy(&frame.ch_layout, &self.context.ch_layout)
        cdef bint kept = av_frame_get_buffer(frame, 0) >= 0
        if kept:
            memset(frame.extended_data[0], 0, samples * av_get_bytes_per_sample(self.context.sample_fmt))
            kept = self.keep(frame, packets_left)
        av_frame_unref(frame)
        return samples if kept else -ENOMEM

    @cython.boundscheck(False)
    def decode(self, Packets packets not None, int start=0):
        """Decode from packet `start` on. It stops early after a packet that fails, or when it has a great deal."""
        if not 0 <= start <= packets.count:
            raise IndexError(start)
        counts = np.zeros(packets.count - start, np.int64)
        cdef int64_t[::1] samples = counts
        cdef int64_t result = 0, values = 0
        cdef int taken = 0
        cdef const AVPacket *packet
        cdef Span span
        unclean = []
        take_last_error()
        with nogil:
            while start + taken < packets.count and result >= 0 and values < ENOUGH_VALUES:
                packet = packets.items[start + taken]
                span = find_frames(self.framing, packet.data, packet.size)
                if span.start < span.stop and span.stop - span.start < packet.size:
                    with gil:
                        unclean.append(start + taken)
                # An empty packet would be taken for the end of the stream.
                result = self.feed_frames(packet, span, packets.count - start - taken - 1) if packet.size else 0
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
        return Decoded(blocks, counts[:taken], reason, tuple(unclean))

    def drain(self):
        """What the decoder still holds at the end of the stream."""
        cdef int64_t result
        with nogil:
            result = self.feed(NULL, 0)
        if result == -ENOMEM:
            check(-ENOMEM)
        return self.take_blocks()

    cdef list take_blocks(self):
        try:
            return [as_block(&self.stretches[i]) for i in range(self.count)]
        finally:
            self.clear()
