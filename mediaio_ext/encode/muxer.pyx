"""An opened muxer, and what FFmpeg's muxers can hold."""

cimport cython

from posix.unistd cimport getpid

from libavcodec cimport (
    AV_CODEC_ID_NONE,
    AV_CODEC_ID_RAWVIDEO,
    AVCodecDescriptor,
    AVCodecID,
    AVPacket,
    av_packet_ref,
    av_packet_rescale_ts,
    avcodec_descriptor_get_by_name,
    avcodec_get_name,
    avcodec_parameters_copy,
    avcodec_pix_fmt_to_codec_tag,
)
from libavformat cimport (
    AVFMT_GLOBALHEADER,
    AVFMT_NOFILE,
    AVFMT_NOTIMESTAMPS,
    AVIO_FLAG_WRITE,
    AVIO_SEEKABLE_NORMAL,
    MIO_MATROSKA_KEEPS_DISPLAY_MATRIX,
    AVChapter,
    AVFormatContext,
    AVIOContext,
    AVOutputFormat,
    AVStream,
    av_codec_get_id,
    av_guess_codec,
    av_guess_format,
    av_interleaved_write_frame,
    av_write_trailer,
    avformat_alloc_output_context2,
    avformat_free_context,
    avformat_new_stream,
    avformat_query_codec,
    avformat_write_header,
    avio_closep,
    avio_enum_protocols,
    avio_flush,
    avio_open2,
    avio_seek,
    mio_add_codec_delay,
    mio_stream_copy_side_data,
)
from libavutil cimport (
    AV_OPT_SEARCH_CHILDREN,
    AVERROR_EXIT,
    AVMEDIA_TYPE_VIDEO,
    AVDictionary,
    AVPixFmtDescriptor,
    AVRational,
    av_dict_copy,
    av_dict_free,
    av_get_pix_fmt,
    av_mallocz,
    av_opt_set_dict2,
    av_pix_fmt_desc_next,
)
from libc.errno cimport EBADF, ENOSYS
from libc.stdint cimport int64_t
from libc.stdio cimport SEEK_CUR

from mediaio_ext.core.allocation cimport Allocation
from mediaio_ext.core.log cimport check, take_last_error, text
from mediaio_ext.demux.packets cimport Packets
from mediaio_ext.encode.outstream cimport OutStream
from mediaio_ext.encode.packet cimport Packet
from mediaio_ext.io.bytestream cimport ByteStream, CallbackGuard, fill_dictionary, interrupted, read_dictionary
from mediaio_ext.io.outlet cimport Outlet

from mediaio_ext.core.descriptions import MuxerInfo


@cython.no_gc_clear
cdef class Muxer:
    """Writes to `outlet`, or to `url` if that is None. One call at a time, from any thread."""

    cdef AVFormatContext *context
    cdef CallbackGuard guard
    cdef Outlet outlet
    cdef ByteStream written
    cdef list time_bases
    cdef int process
    cdef bint started
    cdef int (*default_open)(AVFormatContext *, AVIOContext **, const char *, int, AVDictionary **) noexcept nogil
    cdef int (*default_close)(AVFormatContext *, AVIOContext *) noexcept nogil

    def __cinit__(self, CallbackGuard guard not None, Outlet outlet, const char *url, str name):
        self.guard = guard
        self.outlet = outlet
        self.time_bases = []
        self.process = getpid()
        check(avformat_alloc_output_context2(&self.context, NULL, name.encode(), url))
        self.context.interrupt_callback.callback = interrupted
        self.context.interrupt_callback.opaque = <void *>guard
        if outlet is not None:
            self.context.pb = outlet.context
            self.context.opaque = <void *>self
            self.context.io_open = on_reopen
            self.context.io_close2 = on_close

    def __dealloc__(self):
        if self.context != NULL:
            self.guard.abandon()
        self.free()

    def close(self):
        """Free the muxer without finishing the file."""
        self.free()

    cdef void free(self) noexcept:
        cdef AVFormatContext *context = self.context
        self.context = NULL
        # A forked child must not write its parent's buffers.
        if context != NULL and self.process == getpid():
            if self.outlet is None:
                with nogil:
                    self.guard.begin()
                    avio_closep(&context.pb)
            avformat_free_context(context)
            self.guard.failed = False
            self.guard.error = None

    cdef int begin(self) except -1:
        if self.context == NULL:
            self.guard.fail(EBADF)
            self.guard.throw()
        take_last_error()
        self.guard.begin()
        return 0

    cdef int finish(self, int code) except -1:
        if self.guard.failed:
            self.guard.throw()
        check(code)
        return check(self.context.pb.error if self.context.pb != NULL else 0)

    def watch_files(self):
        """For a muxer that opens files of its own. HLS's and others go on as if one that was cut short were whole."""
        self.begin()
        if self.outlet is None and self.context.opaque == NULL:
            self.default_open, self.default_close = self.context.io_open, self.context.io_close2
            self.context.opaque = <void *>self
            self.context.io_open, self.context.io_close2 = open_watched, close_watched

    def configure(self, options):
        """Set the muxer's options, and return those that it does not know."""
        cdef AVDictionary *settings = NULL
        self.begin()
        try:
            fill_dictionary(&settings, options)
            check(av_opt_set_dict2(self.context, &settings, AV_OPT_SEARCH_CHILDREN))
            return read_dictionary(settings)
        finally:
            av_dict_free(&settings)

    def connect(self, options):
        """Open the URL, unless the muxer does that itself. Returns the options that the protocol does not know."""
        cdef AVDictionary *settings = NULL
        cdef AVFormatContext *context = self.context
        cdef int code = 0
        self.begin()
        try:
            fill_dictionary(&settings, options)
            if context.pb == NULL and not context.oformat.flags & AVFMT_NOFILE:
                with nogil:
                    code = avio_open2(&context.pb, context.url, AVIO_FLAG_WRITE, &context.interrupt_callback, &settings)
            self.finish(code)
            return read_dictionary(settings)
        finally:
            av_dict_free(&settings)

    @property
    def seekable(self):
        self.begin()
        return self.context.pb != NULL and self.context.pb.seekable & AVIO_SEEKABLE_NORMAL != 0

    @property
    def position(self):
        """How many bytes have left the queue in which packets wait for those of other streams."""
        self.begin()
        return avio_seek(self.context.pb, 0, SEEK_CUR) if self.context.pb != NULL else 0

    def start(self, streams, metadata, chapters=()):
        """Write the header."""
        cdef int code
        self.begin()
        if self.context.nb_streams or not (self.context.pb != NULL or self.context.oformat.flags & AVFMT_NOFILE):
            raise ValueError("a muxer starts once, after it has connected")
        for stream in streams:
            self.add(stream)
        fill_dictionary(&self.context.metadata, metadata)
        if chapters:
            self.add_chapters(list(chapters))
        with nogil:
            code = avformat_write_header(self.context, NULL)
        self.finish(code)
        self.started = True

    cdef int add_chapters(self, list chapters) except -1:
        """The context frees them."""
        cdef AVChapter *chapter
        self.context.chapters = <AVChapter **>av_mallocz(len(chapters) * sizeof(AVChapter *))
        for start, stop, metadata in chapters:
            if self.context.chapters == NULL or (chapter := <AVChapter *>av_mallocz(sizeof(AVChapter))) == NULL:
                raise MemoryError
            self.context.chapters[self.context.nb_chapters] = chapter
            self.context.nb_chapters += 1
            chapter.id, chapter.time_base = self.context.nb_chapters, AVRational(1, 1000)
            chapter.start, chapter.end = round(1000 * start), round(1000 * stop)
            fill_dictionary(&chapter.metadata, metadata)
        return 0

    cdef int add(self, OutStream description) except -1:
        cdef const AVStream *source = description.stream
        cdef AVStream *stream = avformat_new_stream(self.context, NULL)
        if stream == NULL:
            raise MemoryError
        check(avcodec_parameters_copy(stream.codecpar, source.codecpar))
        check(mio_stream_copy_side_data(stream, source))
        check(av_dict_copy(&stream.metadata, source.metadata, 0))
        stream.time_base = source.time_base
        stream.avg_frame_rate = source.avg_frame_rate
        stream.disposition = source.disposition
        # Muxers refuse a stream whose two ratios differ.
        stream.sample_aspect_ratio = stream.codecpar.sample_aspect_ratio = source.sample_aspect_ratio
        # Another container's tag for the codec may mean something else in this one, or nothing.
        # HLS has no tags of its own, and checks them against its segments' container.
        if av_codec_get_id(self.context.oformat.codec_tag, stream.codecpar.codec_tag) != stream.codecpar.codec_id:
            is_hls = text(self.context.oformat.name) == "hls"
            kept = is_hls and stream.codecpar.codec_tag.to_bytes(4, "little") == b"hvc1"
            # ProRes's tag is its profile, which Matroska stores too.
            if not kept and codec_name(stream.codecpar.codec_id) != "prores":
                stream.codecpar.codec_tag = 0
        self.time_bases.append(source.time_base)
        return 0

    def write(self, int stream, *packets):
        """Take packets whose times are in the time base that their stream was described with. Returns their size.

        They are left empty.
        """
        cdef AVRational time_base = self.time_base_of(stream)
        cdef Allocation memory = Allocation()
        cdef int i, code = 0, count = len(packets)
        cdef AVPacket **given = <AVPacket **>memory.take(count * sizeof(AVPacket *))
        cdef int64_t size = 0
        cdef Packet packet
        for i, packet in enumerate(packets):
            if packet is None:
                raise TypeError("a packet is needed")
            given[i], size = packet.packet, size + packet.packet.size
        with nogil:
            for i in range(count):
                code = code if code < 0 else self.put(stream, time_base, given[i])
        self.finish(code)
        return size

    @cython.boundscheck(False)
    def write_many(self, int stream, Packets batch not None, const int64_t[::1] positions, const int64_t[:, :] times):
        """The same for some of a batch's packets, with new rows of pts, dts and durations. Returns their size.

        The batch keeps its packets.
        """
        cdef AVRational time_base = self.time_base_of(stream)
        cdef Packet lent = Packet()
        cdef AVPacket *packet = lent.packet
        cdef int64_t size = 0
        cdef int i, code = 0
        if times.shape[0] != 3 or times.shape[1] != positions.shape[0]:
            raise ValueError("each packet needs three times")
        for i in range(positions.shape[0]):
            size += batch.at(positions[i]).size
        with nogil:
            for i in range(positions.shape[0]):
                if code >= 0 and (code := av_packet_ref(packet, batch.items[positions[i]])) >= 0:
                    packet.pts, packet.dts, packet.duration = times[0, i], times[1, i], times[2, i]
                    code = self.put(stream, time_base, packet)
        self.finish(code)
        return size

    cdef AVRational time_base_of(self, int stream) except *:
        self.begin()
        if not self.started or stream < 0:
            raise ValueError("the muxer has not started")
        return self.time_bases[stream]

    cdef int put(self, int stream, AVRational time_base, AVPacket *packet) noexcept nogil:
        av_packet_rescale_ts(packet, time_base, self.context.streams[stream].time_base)
        packet.stream_index, packet.pos = stream, -1
        mio_add_codec_delay(self.context, packet)
        return av_interleaved_write_frame(self.context, packet)

    def flush(self):
        """Write out the packets that wait for other streams, and the buffer."""
        cdef int code = 0
        self.begin()
        with nogil:
            if self.started:
                code = av_interleaved_write_frame(self.context, NULL)
                if self.context.pb != NULL:
                    avio_flush(self.context.pb)
        self.finish(code)

    def end(self):
        """Write the trailer, and close the URL."""
        cdef int code
        self.begin()
        if not self.started:
            raise ValueError("the muxer has not started")
        self.started = False
        with nogil:
            code = av_write_trailer(self.context)
        self.finish(code)
        if self.outlet is None:
            with nogil:
                self.guard.begin()
                code = avio_closep(&self.context.pb)
            self.finish(code)


cdef int on_reopen(
    AVFormatContext *context, AVIOContext **opened, const char *url, int flags, AVDictionary **options
) noexcept with gil:
    """A muxer opens its own output again to move the index. One with an outlet may open nothing else."""
    cdef Muxer muxer = <Muxer>context.opaque
    if flags & AVIO_FLAG_WRITE:
        return -ENOSYS
    try:
        muxer.written = muxer.outlet.read_back()
    except BaseException as error:
        muxer.guard.keep(error)
        return AVERROR_EXIT
    if muxer.written is None:
        return -ENOSYS
    opened[0] = muxer.written.context
    return 0


cdef int on_close(AVFormatContext *context, AVIOContext *opened) noexcept nogil:
    return 0


cdef int open_watched(
    AVFormatContext *context, AVIOContext **opened, const char *url, int flags, AVDictionary **options
) noexcept nogil:
    cdef int code = (<Muxer>context.opaque).default_open(context, opened, url, flags, options)
    return noted(context, code) if flags & AVIO_FLAG_WRITE else code


cdef int close_watched(AVFormatContext *context, AVIOContext *opened) noexcept nogil:
    if opened != NULL:
        avio_flush(opened)
        noted(context, opened.error)
    return noted(context, (<Muxer>context.opaque).default_close(context, opened))


cdef int noted(AVFormatContext *context, int code) noexcept nogil:
    """Has the muxer's call fail if this is an errno. FFmpeg's own codes are far larger."""
    if -4096 < code < 0 and not (<Muxer>context.opaque).guard.abandoned:
        (<Muxer>context.opaque).guard.fail(-code)
    return code


cdef str codec_name(AVCodecID codec):
    return None if codec == AV_CODEC_ID_NONE else text(avcodec_get_name(codec))


def find_muxer(bytes name, bytes file_name):
    """The muxer of this name, or else the one for the file name's extension, or None."""
    cdef const AVOutputFormat *muxer = av_guess_format(name, NULL, NULL) if name else NULL
    if not name:
        muxer = av_guess_format(NULL, file_name, NULL)
    if muxer == NULL:
        return None
    return MuxerInfo(
        name=text(muxer.name),
        video_codec=codec_name(av_guess_codec(muxer, NULL, file_name, NULL, AVMEDIA_TYPE_VIDEO)),
        audio_codec=codec_name(muxer.audio_codec),
        subtitle_codec=codec_name(muxer.subtitle_codec),
        global_header=muxer.flags & AVFMT_GLOBALHEADER != 0,
        opens_files=muxer.flags & AVFMT_NOFILE != 0,
        timestamps=muxer.flags & AVFMT_NOTIMESTAMPS == 0,
    )


def can_hold(str muxer_name, str codec):
    """Whether the muxer takes the codec; None if it does not say."""
    cdef const AVOutputFormat *muxer = av_guess_format(muxer_name.encode(), NULL, NULL)
    cdef const AVCodecDescriptor *descriptor = avcodec_descriptor_get_by_name(codec.encode())
    if muxer == NULL or descriptor == NULL:
        return False
    cdef int answer = avformat_query_codec(muxer, descriptor.id, 0)
    return None if answer < 0 else answer > 0


def tagged_pixel_formats(str muxer_name):
    """Those of raw video that the muxer has a tag for."""
    cdef const AVOutputFormat *muxer = av_guess_format(muxer_name.encode(), NULL, NULL)
    cdef const AVPixFmtDescriptor *pixels = av_pix_fmt_desc_next(NULL)
    cdef unsigned tag
    names = []
    while muxer != NULL and pixels != NULL:
        tag = avcodec_pix_fmt_to_codec_tag(av_get_pix_fmt(pixels.name))
        if tag and av_codec_get_id(muxer.codec_tag, tag) == AV_CODEC_ID_RAWVIDEO:
            names.append(text(pixels.name))
        pixels = av_pix_fmt_desc_next(pixels)
    return names


def keeps_display_matrix(str muxer_name):
    """Whether one that is not of the MP4 family can say how its pictures are turned."""
    return bool(MIO_MATROSKA_KEEPS_DISPLAY_MATRIX) and muxer_name in ("matroska", "webm")


def output_protocols():
    """The URL schemes that this FFmpeg can write."""
    cdef void *cursor = NULL
    names = []
    while (name := text(avio_enum_protocols(&cursor, 1))) is not None:
        names.append(name)
    return names
