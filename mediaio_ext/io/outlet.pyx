"""The AVIOContext through which a muxer writes."""

cimport cython

from posix.unistd cimport pwrite

from libavformat cimport (
    AVIO_SEEKABLE_NORMAL,
    AVSEEK_FORCE,
    AVSEEK_SIZE,
    avio_context_free,
    mio_avio_alloc_writer,
)
from libavutil cimport AVERROR_EXIT, av_freep, av_malloc
from libc.errno cimport EINTR, EINVAL, ESPIPE, errno
from libc.stdio cimport SEEK_SET

from mediaio_ext.io.bytestream cimport ByteSource


cdef enum:
    BUFFER_SIZE = 262144


@cython.no_gc_clear
cdef class Outlet:
    """`target` is a file's descriptor, which stays the caller's, or `write(offset, data)`, which takes all the data.

    `written` reads the same bytes back, which a muxer needs in order to move its index to the front.
    """

    def __cinit__(self, CallbackGuard guard not None, target, bint seekable, ByteSource written):
        self.guard = guard
        self.target = target
        self.descriptor = target if isinstance(target, int) else -1
        self.written = written
        cdef unsigned char *buffer = <unsigned char *>av_malloc(BUFFER_SIZE)
        if buffer != NULL:
            self.context = mio_avio_alloc_writer(buffer, BUFFER_SIZE, <void *>self, on_write, on_seek)
        if self.context == NULL:
            av_freep(&buffer)
            raise MemoryError()
        self.context.seekable = AVIO_SEEKABLE_NORMAL if seekable else 0
        # Muxers otherwise flush after each packet, which only a reader at the other end of a pipe gains from.
        self.context.min_packet_size = BUFFER_SIZE if seekable else 0

    def __dealloc__(self):
        if self.context != NULL:
            av_freep(&self.context.buffer)
            avio_context_free(&self.context)

    def read(self, offset, size):
        """What has been written, if it can be read back."""
        return self.written.read(offset, size)

    def overwrite(self, int64_t offset, bytes data not None):
        """Change what a muxer has written, once it has ended."""
        self.position = offset
        if self.put(data, len(data)) < 0:
            self.guard.throw()

    cdef int put(self, const uint8_t *data, int size) noexcept nogil:
        cdef int done = 0, count, number
        while done < size:
            if self.descriptor < 0:
                count = self.call(data, size)
                if count < 0:
                    return count
            else:
                count = pwrite(self.descriptor, data + done, size - done, self.position + done)
                number = errno
                if count < 0 and number != EINTR:
                    self.guard.fail(number)
                    return AVERROR_EXIT
            done += max(count, 0)
        self.position += size
        self.size = max(self.size, self.position)
        return size

    cdef int call(self, const uint8_t *data, int size) noexcept with gil:
        if self.guard.abandoned:
            return AVERROR_EXIT
        try:
            # A copy, because the receiver may keep what it is given.
            self.target(self.position, (<const char *>data)[:size])
        except BaseException as error:
            self.guard.keep(error)
            return AVERROR_EXIT
        return size

    cdef int64_t seek(self, int64_t offset, int whence) noexcept nogil:
        if whence == AVSEEK_SIZE:
            return self.size
        if whence != SEEK_SET or offset < 0:
            return -EINVAL
        if not self.context.seekable:
            return -ESPIPE
        self.position = offset
        return offset

    cdef ByteStream read_back(self):
        return None if self.written is None else ByteStream(self.written, self.guard)


cdef int on_write(void *outlet, const uint8_t *data, int size) noexcept nogil:
    return (<Outlet>outlet).put(data, size)


cdef int64_t on_seek(void *outlet, int64_t offset, int whence) noexcept nogil:
    return (<Outlet>outlet).seek(offset, whence & ~AVSEEK_FORCE)
