"""An opened demuxer."""

cimport cython

from posix.unistd cimport getpid

from allocation cimport can_allocate
from libavcodec cimport (
    AV_PKT_DATA_ENCRYPTION_INFO,
    AVDISCARD_ALL,
    AVDISCARD_DEFAULT,
    av_packet_clone,
    av_packet_free,
    av_packet_get_side_data,
    av_packet_move_ref,
    av_packet_unref,
)
from libavformat cimport (
    AVFMT_GENERIC_INDEX,
    AVFMT_NO_BYTE_SEEK,
    AVFMT_NOFILE,
    AVFMT_NOTIMESTAMPS,
    AVFMT_TS_DISCONT,
    AVSEEK_FLAG_BACKWARD,
    AVSEEK_FLAG_BYTE,
    AVInputFormat,
    AVIOContext,
    av_find_input_format,
    av_read_frame,
    av_seek_frame,
    avformat_alloc_context,
    avformat_close_input,
    avformat_find_stream_info,
    avformat_open_input,
    avio_seek,
)
from libavutil cimport (
    AVERROR_EOF,
    AVERROR_EXIT,
    AVERROR_INVALIDDATA,
    AVDictionary,
    AVPixFmtDescriptor,
    av_dict_free,
    av_freep,
    av_get_pix_fmt,
    av_mallocz,
    av_pix_fmt_desc_get,
    av_usleep,
)
from libc.errno cimport EAGAIN, EBADF, ENOMEM, ESPIPE
from libc.stdio cimport SEEK_CUR, SEEK_SET

from mediaio_ext.core.log cimport check, take_last_error, text
from mediaio_ext.demux.stream_description cimport describe, known_ratio, known_time
from mediaio_ext.io.bytestream cimport fill_dictionary, interrupted, read_dictionary

import os

from mediaio_ext.core.descriptions import Chapter

# Bits of Container.format_flags.
NO_FILE = AVFMT_NOFILE
NO_TIMESTAMPS = AVFMT_NOTIMESTAMPS
GENERIC_INDEX = AVFMT_GENERIC_INDEX
TS_DISCONT = AVFMT_TS_DISCONT
NO_BYTE_SEEK = AVFMT_NO_BYTE_SEEK

cdef extern from "<errno.h>":
    enum:
        ECANCELED

cdef extern from "libavutil/encryption_info.h" nogil:
    ctypedef struct AVSubsampleEncryptionInfo:
        unsigned bytes_of_protected_data
    ctypedef struct AVEncryptionInfo:
        AVSubsampleEncryptionInfo *subsamples
        unsigned subsample_count
    AVEncryptionInfo *av_encryption_info_get_side_data(const uint8_t *, size_t)
    void av_encryption_info_free(AVEncryptionInfo *)

cdef enum:
    MAX_PIXELS = 16384 * 16384
    # Microseconds that avformat_find_stream_info may listen to a live source, by default, with data arriving.
    ANALYSIS_TIME = 7000000
    # More than a sound file's packets or tables need at once.
    AMPLE_MEMORY = 512 << 20


@cython.no_gc_clear
cdef class Container:
    """A demuxer over `stream`, or over `url` if that is None. One call at a time, from any thread.

    `opener(url, options)` supplies the ByteSource for each further file that the demuxer asks for, such as a
    playlist's segments, or None to leave it to FFmpeg.

    `undecrypted` is a selected stream that has given an encrypted packet since the last seek or `select`, or -1.
    """

    def __cinit__(
        self, CallbackGuard guard not None, ByteStream stream, const char *url, str demuxer, options, opener=None
    ):
        cdef const AVInputFormat *kind = find_demuxer(demuxer)
        cdef AVDictionary *settings = NULL
        cdef int code
        if kind == NULL:
            raise ValueError(f"there is no demuxer named {demuxer!r}")
        self.guard = guard
        self.stream = stream
        self.process = getpid()
        self.undecrypted = -1
        try:
            fill_dictionary(&settings, options)
            if opener is not None:
                self.nested = NestedStreams(opener, guard)
            self.context = avformat_alloc_context()
            if self.context == NULL:
                raise MemoryError()
            self.context.interrupt_callback.callback = interrupted
            self.context.interrupt_callback.opaque = <void *>guard
            if stream is not None:
                self.context.pb = stream.context
            if opener is not None:
                (<NestedStreams>self.nested).install(self.context)
            take_last_error()
            with nogil:
                guard.begin()
                code = avformat_open_input(&self.context, url, kind, &settings)
            self.finish(code)
            self.unused_options = list(read_dictionary(settings))
        finally:
            av_dict_free(&settings)

    def __dealloc__(self):
        if self.context != NULL:
            self.guard.abandon()
        self.free()

    def close(self):
        """Free the demuxer. The source stays open."""
        self.free()

    cdef void free(self) noexcept:
        cdef AVFormatContext *context = self.context
        self.context = NULL
        if self.process == getpid():
            self.drop_unread()
        av_freep(&self.frame_lengths)
        # In a forked child, another thread may have been inside the demuxer, and its connections are the parent's.
        if context != NULL and self.process == getpid():
            with nogil:
                self.guard.begin()
                avformat_close_input(&context)
            self.guard.failed = False
            self.guard.error = None
        self.stream = self.nested = None

    cdef int require_open(self) except -1 nogil:
        if self.context == NULL:
            self.guard.fail(EBADF)
            self.guard.throw()
        return 0

    cdef int finish(self, int code) except -1 nogil:
        """Raise what went wrong in a call that returned `code`. A failure of the source comes before FFmpeg's view."""
        if code < 0 and self.guard.refused_seek:
            self.guard.fail(ESPIPE)
        if self.guard.failed:
            self.lost = True
            self.guard.throw()
        return check(AVERROR_INVALIDDATA if code == -ENOMEM and can_allocate(AMPLE_MEMORY) else code)

    cdef int read(self, AVPacket *packet) except -1 nogil:
        """Fill the blank `packet` and return 1, or return 0 at the end."""
        self.require_open()
        if self.lost:
            # The demuxer may have dropped what it was reading when the source failed, so only a seek can go on.
            self.guard.fail(ECANCELED)
            self.guard.throw()
        if self.unread_at < self.unread_count:
            av_packet_move_ref(packet, self.unread_packets[self.unread_at])
            self.unread_at += 1
        elif not self.demux(packet):
            return 0
        if packet.side_data_elems and self.context.streams[packet.stream_index].discard != AVDISCARD_ALL:
            self.undecrypted = packet.stream_index if is_encrypted(packet) else self.undecrypted
        if self.frame_lengths != NULL and packet.stream_index < self.frame_length_count:
            if packet.duration < self.frame_lengths[packet.stream_index] * 2 // 3:
                packet.duration = self.frame_lengths[packet.stream_index]
        return 1

    cdef int demux(self, AVPacket *packet) except -1 nogil:
        self.guard.begin()
        cdef int code = av_read_frame(self.context, packet)
        while code == -EAGAIN and not interrupted(<void *>self.guard):  # Devices say this between frames.
            av_usleep(1000)
            code = av_read_frame(self.context, packet)
        if self.guard.failed:
            av_packet_unref(packet)
        self.finish(0 if code == AVERROR_EOF else code)
        return code != AVERROR_EOF

    cdef int unread(self, AVPacket **packets, int count) except -1:
        """Have `read` give these packets, which are the latest that it gave, once more."""
        cdef int i, waiting = self.unread_count - self.unread_at
        cdef AVPacket **queue = <AVPacket **>av_mallocz((count + waiting + 1) * sizeof(AVPacket *))
        if queue == NULL:
            raise MemoryError()
        for i in range(count + waiting):
            queue[i] = av_packet_clone(packets[i] if i < count else self.unread_packets[self.unread_at + i - count])
        self.drop_unread()
        self.unread_packets, self.unread_count = queue, count + waiting
        for i in range(self.unread_count):
            if queue[i] == NULL:
                self.drop_unread()
                raise MemoryError()
        return 0

    cdef void drop_unread(self) noexcept:
        cdef int i
        for i in range(self.unread_count):
            av_packet_free(&self.unread_packets[i])
        av_freep(&self.unread_packets)
        self.unread_count = self.unread_at = 0

    def set_frame_length(self, int stream, int64_t ticks):
        """Give this duration to a stream's packets that claim much less, as they do if its header's rate is absurd."""
        self.require_open()
        if self.frame_lengths == NULL:
            self.frame_length_count = self.context.nb_streams
            self.frame_lengths = <int64_t *>av_mallocz((self.frame_length_count + 1) * sizeof(int64_t))
            if self.frame_lengths == NULL:
                raise MemoryError()
        if not 0 <= stream < self.frame_length_count:
            raise IndexError(f"there is no stream {stream}")
        self.frame_lengths[stream] = min(ticks, 1 << 60)

    def read_bytes(self, offset, size):
        """`size` of the source's own bytes; fewer only at its end."""
        self.require_open()
        return self.guard.origin.read(offset, size)

    def find_stream_info(self):
        """Read, and decode, as much as it takes to complete the stream headers. No packet is lost."""
        self.require_open()
        cdef unsigned i, count = self.context.nb_streams
        cdef int code
        cdef AVDictionary **settings = <AVDictionary **>av_mallocz((count + 1) * sizeof(AVDictionary *))
        if settings == NULL:
            raise MemoryError()
        try:
            for i in range(count):
                # Nobody sees these pictures.
                fill_dictionary(&settings[i], {"max_pixels": str(MAX_PIXELS), "skip_loop_filter": "all"})
            take_last_error()
            with nogil:
                self.guard.begin()
                self.guard.active_at += ANALYSIS_TIME
                code = avformat_find_stream_info(self.context, settings)
            self.finish(code)
        finally:
            for i in range(count):
                av_dict_free(&settings[i])
            av_freep(&settings)

    def select(self, indices):
        """Have the demuxer skip every other stream."""
        self.require_open()
        wanted, self.undecrypted = set(indices), -1
        for i in range(self.context.nb_streams):
            self.context.streams[i].discard = AVDISCARD_DEFAULT if i in wanted else AVDISCARD_ALL

    def seek_time(self, int stream, int64_t timestamp):
        """Go to a keyframe at or before `timestamp`, in the stream's ticks. False if the demuxer can't."""
        self.require_open()
        if not -1 <= stream < <int>self.context.nb_streams:
            raise IndexError(f"there is no stream {stream}")
        return self.seek(stream, timestamp, AVSEEK_FLAG_BACKWARD)

    def seek_byte(self, int64_t position):
        """Go on reading from a byte offset. False if the demuxer can't."""
        self.require_open()
        return self.context.pb != NULL and self.seek(-1, position, AVSEEK_FLAG_BYTE)

    cdef bint seek(self, int stream, int64_t target, int flags) except -1:
        cdef int code
        if self.stream is not None:
            if not self.stream.source.seekable:
                return False
            self.stream.recover()
        with nogil:
            self.guard.begin()
            code = av_seek_frame(self.context, stream, target, flags)
        self.finish(0)
        if code >= 0:
            self.lost = False
            self.drop_unread()
            self.undecrypted = -1
        return code >= 0

    def streams(self):
        """The streams known so far."""
        self.require_open()
        return [describe(self.context, self.context.streams[i]) for i in range(self.context.nb_streams)]

    def metadata(self):
        """The container's own tags."""
        self.require_open()
        return read_dictionary(self.context.metadata)

    def chapters(self):
        self.require_open()
        found = []
        for i in range(self.context.nb_chapters):
            chapter = self.context.chapters[i]
            tick = known_ratio(chapter.time_base) or 0
            stop = max(chapter.start, chapter.end)
            found.append(Chapter(float(chapter.start * tick), float(stop * tick), read_dictionary(chapter.metadata)))
        return found

    @property
    def format_name(self):
        self.require_open()
        return text(self.context.iformat.name)

    @property
    def format_flags(self):
        self.require_open()
        return self.context.iformat.flags

    @property
    def position(self):
        """The offset of the next byte that the demuxer reads, or None if it does its own I/O."""
        self.require_open()
        return None if self.context.pb == NULL else avio_seek(self.context.pb, 0, SEEK_CUR)

    @property
    def start_time(self):
        """In microseconds. Most demuxers know it only after `find_stream_info`."""
        self.require_open()
        return known_time(self.context.start_time)

    @property
    def duration(self):
        """In microseconds. Most demuxers know it only after `find_stream_info`."""
        self.require_open()
        return known_time(self.context.duration)

    @property
    def bit_rate(self):
        self.require_open()
        return self.context.bit_rate


@cython.no_gc_clear
cdef class NestedStreams:
    """The further files that a demuxer has open."""

    cdef object opener
    cdef CallbackGuard guard
    cdef tuple streams  # which, unlike a list, the collector can't empty before the demuxer has closed them
    cdef int (*default_open)(AVFormatContext *, AVIOContext **, const char *, int, AVDictionary **) noexcept nogil
    cdef int (*default_close)(AVFormatContext *, AVIOContext *) noexcept nogil

    def __cinit__(self, opener, CallbackGuard guard):
        self.opener = opener
        self.guard = guard
        self.streams = ()

    cdef void install(self, AVFormatContext *context) noexcept:
        self.default_open = context.io_open
        self.default_close = context.io_close2
        context.opaque = <void *>self
        context.io_open = open_nested
        context.io_close2 = close_nested


cdef int open_nested(
    AVFormatContext *context, AVIOContext **opened, const char *url, int flags, AVDictionary **options
) noexcept with gil:
    cdef NestedStreams nested = <NestedStreams>context.opaque
    cdef ByteStream stream
    if nested.guard.failed or nested.guard.abandoned:
        return AVERROR_EXIT
    try:
        settings = read_dictionary(options[0] if options != NULL else NULL)
        source = nested.opener(os.fsdecode(url), settings)
        if source is None:
            return nested.default_open(context, opened, url, flags, options)
        stream = ByteStream(source, nested.guard)
        # The HLS demuxer leaves the start of a byte range to FFmpeg's HTTP client, for which this stands in.
        if avio_seek(stream.context, int(settings.get("offset", 0)), SEEK_SET) < 0:
            nested.guard.fail(ESPIPE)
            return AVERROR_EXIT
        nested.streams += (stream,)
    except BaseException as error:
        nested.guard.keep(error)
        return AVERROR_EXIT
    opened[0] = stream.context
    return 0


cdef int close_nested(AVFormatContext *context, AVIOContext *opened) noexcept with gil:
    cdef NestedStreams nested = <NestedStreams>context.opaque
    cdef tuple others = tuple([stream for stream in nested.streams if (<ByteStream>stream).context != opened])
    if len(others) == len(nested.streams):
        return nested.default_close(context, opened)
    nested.streams = others
    return 0


cdef bint is_encrypted(const AVPacket *packet) noexcept nogil:
    """A demuxer that has no key attaches what decrypting would take. That may say that no byte is protected."""
    cdef size_t size = 0
    cdef unsigned i
    cdef const uint8_t *data = av_packet_get_side_data(packet, AV_PKT_DATA_ENCRYPTION_INFO, &size)
    cdef AVEncryptionInfo *info = NULL if data == NULL else av_encryption_info_get_side_data(data, size)
    if info == NULL:
        return False
    cdef bint encrypted = info.subsample_count == 0
    for i in range(info.subsample_count):
        encrypted |= info.subsamples[i].bytes_of_protected_data > 0
    av_encryption_info_free(info)
    return encrypted


cdef const AVInputFormat *find_demuxer(str name) except? NULL:
    # A demuxer's full name may be a list, such as "matroska,webm".
    return av_find_input_format(name.partition(",")[0].encode(errors="replace"))


def demuxer_named(name):
    """(full name, format flags) of a demuxer, or None. Devices count once they are registered."""
    cdef const AVInputFormat *kind = find_demuxer(name)
    return None if kind == NULL else (text(kind.name), kind.flags)


def bit_depth(str pixel_format):
    """The bits in the deepest component of a pixel format, or None if FFmpeg does not know it."""
    cdef const AVPixFmtDescriptor *pixels = av_pix_fmt_desc_get(av_get_pix_fmt(pixel_format.encode()))
    if pixels == NULL or pixels.nb_components == 0:
        return None
    return max([pixels.comp[i].depth for i in range(pixels.nb_components)])
