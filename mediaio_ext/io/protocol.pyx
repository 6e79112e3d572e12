"""A connection made by one of FFmpeg's own protocols, such as tcp, udp or rtmp."""

cimport cython

from posix.unistd cimport getpid

from cpython.bytes cimport PyBytes_AsString, PyBytes_FromStringAndSize
from libavformat cimport (
    AVIO_FLAG_READ,
    AVIO_SEEKABLE_NORMAL,
    AVIOContext,
    AVIOInterruptCB,
    avio_closep,
    avio_enum_protocols,
    avio_open2,
    avio_read_partial,
    avio_seek,
    avio_size,
)
from libavutil cimport AVERROR_EOF, AVDictionary, av_dict_free
from libc.stdint cimport int64_t
from libc.stdio cimport SEEK_SET

from mediaio_ext.core.log cimport check, take_last_error, text
from mediaio_ext.io.bytestream cimport CallbackGuard, fill_dictionary, interrupted, read_dictionary


@cython.no_gc_clear
cdef class Connection:
    """Open until it is collected. `guard` ends every wait. One call at a time."""

    cdef AVIOContext *context
    cdef CallbackGuard guard
    cdef int process
    cdef readonly list unused_options
    cdef readonly object size  # None if it can't seek

    def __cinit__(self, CallbackGuard guard not None, const char *url, options):
        cdef AVIOInterruptCB interrupt = AVIOInterruptCB(interrupted, <void *>guard)
        cdef AVDictionary *settings = NULL
        cdef int64_t size = -1
        cdef int code
        self.guard = guard
        self.process = getpid()
        try:
            fill_dictionary(&settings, options)
            take_last_error()
            with nogil:
                guard.begin()
                code = avio_open2(&self.context, url, AVIO_FLAG_READ, &interrupt, &settings)
                if code >= 0 and self.context.seekable & AVIO_SEEKABLE_NORMAL:
                    size = avio_size(self.context)
            self.finish(code)
            self.size = size if size >= 0 else None
            self.unused_options = list(read_dictionary(settings))
        finally:
            av_dict_free(&settings)

    def __dealloc__(self):
        # A forked child must not say goodbye on its parent's connection.
        if self.context != NULL and self.process == getpid():
            with nogil:
                self.guard.abandon()
                self.guard.begin()
                avio_closep(&self.context)

    cdef int finish(self, int code) except -1:
        if self.guard.failed:
            self.guard.throw()
        return check(code)

    def read(self, int size):
        """What has arrived, up to `size` bytes; nothing only at the end."""
        data = PyBytes_FromStringAndSize(NULL, size)
        cdef unsigned char *into = <unsigned char *>PyBytes_AsString(data)
        cdef int count = 0
        with nogil:
            self.guard.begin()
            self.context.error = self.context.eof_reached = 0
            while count == 0 and size > 0 and not interrupted(<void *>self.guard):
                count = avio_read_partial(self.context, into, size)
        return data[:self.finish(0 if count == AVERROR_EOF else count)]

    def seek(self, int64_t offset):
        with nogil:
            self.guard.begin()
            offset = avio_seek(self.context, offset, SEEK_SET)
        self.finish(min(offset, 0))


def input_protocols():
    """The URL schemes that this FFmpeg can read."""
    cdef void *cursor = NULL
    names = []
    while (name := text(avio_enum_protocols(&cursor, 0))) is not None:
        names.append(name)
    return names
