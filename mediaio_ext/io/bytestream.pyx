"""Bytes read by position, and the AVIOContext through which a demuxer sees them."""

from posix.fcntl cimport O_CLOEXEC, O_NONBLOCK, O_RDONLY, open as open_file
from posix.stat cimport S_ISREG, fstat, stat, struct_stat
from posix.unistd cimport close, pread

cimport cython
from concurrency cimport SEQUENTIAL, atomic_add, atomic_load, atomic_or, atomic_replace
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AsString, PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_CheckSignals
from libavformat cimport (
    AVIO_SEEKABLE_NORMAL,
    AVSEEK_FORCE,
    AVSEEK_SIZE,
    AVInputFormat,
    av_probe_input_buffer2,
    avio_alloc_context,
    avio_context_free,
)
from libavutil cimport (
    AV_DICT_IGNORE_SUFFIX,
    AVAES,
    AVERROR_EOF,
    AVERROR_EXIT,
    AVERROR_INVALIDDATA,
    AVDictionaryEntry,
    av_aes_alloc,
    av_aes_crypt,
    av_aes_init,
    av_dict_get,
    av_dict_set,
    av_freep,
    av_gettime_relative,
    av_malloc,
)
from libc.errno cimport EBADF, EINTR, EINVAL, ENOSYS, ESPIPE, ESTALE, ETIMEDOUT, errno
from libc.stdint cimport uint64_t
from libc.stdio cimport SEEK_SET
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from mediaio_ext.core.log cimport check, text

import os


cdef extern from "Python.h":
    bytes PyUnicode_EncodeFSDefault(object)

cdef enum:
    BUFFER_SIZE = 32768
    SIGNAL_INTERVAL = 100000  # microseconds
    LONGEST_GOODBYE = 1000000
    # ByteSource.state: two flags, and above them the number of reads in progress.
    CLOSED = 1
    RELEASED = 2
    READER = 4


# FFmpeg polls it from its owner's destructor too.
@cython.no_gc_clear
cdef class CallbackGuard:
    """Keeps what goes wrong in FFmpeg's callbacks during one call, to be raised when FFmpeg returns.

    Demuxers take a failed read for the end of the file or skip over it, so their return codes can't be trusted with it.
    """

    def __cinit__(self, ByteSource origin not None, timeout=None):
        self.origin = origin
        self.timeout = 0 if timeout is None else max(1, int(min(timeout, 1e9) * 1e6))

    cdef void begin(self) noexcept nogil:
        self.refused_seek = False
        self.active_at = self.polled_at = av_gettime_relative()

    cdef void abandon(self) noexcept nogil:
        """For a destructor. The collector may have emptied any Python object by then, so none is called again."""
        self.abandoned = True

    cdef void keep(self, error) noexcept:
        if not self.failed:
            self.error = error
            self.failed = True

    cdef void fail(self, int number) noexcept with gil:
        try:
            self.keep(self.origin.make_error(number))
        except BaseException as error:  # Any Python call may deliver a KeyboardInterrupt.
            self.keep(error)

    cdef void poll_signals(self) noexcept with gil:
        try:
            PyErr_CheckSignals()
        except BaseException as error:
            self.keep(error)

    cdef int throw(self) except -1 with gil:
        error, self.error, self.failed = self.error, None, False
        raise error


cdef int interrupted(void *guard) noexcept nogil:
    """FFmpeg's interrupt callback, which it polls while it waits."""
    return should_stop(<CallbackGuard>guard)


cdef bint should_stop(CallbackGuard guard) noexcept nogil:
    cdef int64_t now = av_gettime_relative()
    if guard.failed:
        return True
    if guard.abandoned:
        return guard.origin.is_closed() or now - guard.active_at > LONGEST_GOODBYE
    if guard.origin.is_closed():
        guard.fail(EBADF)
    elif guard.timeout and now - guard.active_at > guard.timeout:
        guard.fail(ETIMEDOUT)
    elif now - guard.polled_at > SIGNAL_INTERVAL:
        guard.polled_at = now
        guard.poll_signals()
    return guard.failed


cdef class ByteSource:
    """Bytes read by position. `size` is -1 if unknown; `make_error` turns an errno into the exception to raise.

    This base has no bytes: it stands for a source that a demuxer opens by name, so that closing it ends a wait.
    """

    def __init__(self, make_error, size=None, seekable=False):
        self.make_error = make_error
        self.size = -1 if size is None else size
        self.seekable = seekable

    @property
    def closed(self):
        return self.is_closed()

    def read(self, int64_t offset, int64_t size):
        """`size` bytes from `offset`; fewer only at the end."""
        if offset < 0 or size < 0:
            raise ValueError(f"can't read {size} bytes at {offset}")
        if self.size >= 0:
            size = max(0, min(size, self.size - offset))
        cdef CallbackGuard guard = CallbackGuard(self)
        data = PyBytes_FromStringAndSize(NULL, size)
        cdef uint8_t *into = <uint8_t *>PyBytes_AsString(data)
        with nogil:
            size = self.fill(offset, into, size, guard)
        return data[:size]

    def close(self):
        """Fail all later reads. A read in progress on another thread keeps the memory or descriptor until it ends."""
        atomic_or(&self.state, CLOSED, SEQUENTIAL)
        if atomic_replace(&self.state, CLOSED, CLOSED | RELEASED):
            self.release()

    cdef bint open(self) noexcept nogil:
        """For a source that was made unopened. Returns whether it can be read."""
        return True

    cdef bint is_closed(self) noexcept nogil:
        return atomic_load(&self.state, SEQUENTIAL) & CLOSED

    cdef int64_t fetch(self, int64_t offset, uint8_t *into, int64_t size, CallbackGuard guard) noexcept nogil:
        """Read at least one byte, or return 0 at the end, or -1 with the failure in `guard`."""
        cdef int64_t count = -1
        if atomic_add(&self.state, READER, SEQUENTIAL) & CLOSED:
            guard.fail(EBADF)
        elif offset < 0:
            guard.fail(EINVAL)
        else:
            if self.size >= 0:
                size = min(size, self.size - offset)
            count = self.read_some(offset, into, size, guard) if size > 0 else 0
        atomic_add(&self.state, -READER, SEQUENTIAL)
        if atomic_replace(&self.state, CLOSED, CLOSED | RELEASED):
            self.release()
        if count == 0 and size > 0 and self.size >= 0:
            guard.fail(ESTALE)  # It has shrunk since it was opened.
            return -1
        return count

    cdef int64_t fill(self, int64_t offset, uint8_t *into, int64_t size, CallbackGuard guard) except -1 nogil:
        cdef int64_t done = 0, count = 1
        while count > 0:
            count = self.fetch(offset + done, into + done, size - done, guard)
            if count < 0:
                guard.throw()
            done += count
            if done == size:
                break
        return done

    cdef int64_t read_some(self, int64_t offset, uint8_t *into, int64_t size, CallbackGuard guard) noexcept nogil:
        return 0

    cdef void release(self) noexcept with gil:
        pass


cdef class FileBytes(ByteSource):
    """A file. It takes over the descriptor and never moves its offset, which other processes may share."""

    cdef int descriptor
    cdef int64_t start
    cdef bytes path
    cdef const char *path_data
    cdef int64_t most_held
    cdef uint8_t *held
    cdef readonly int64_t modified

    def __cinit__(self):
        self.descriptor = -1

    def __init__(self, make_error, int descriptor, size, int64_t modified):
        self.descriptor, self.modified = descriptor, modified
        ByteSource.__init__(self, make_error, size, True)

    @staticmethod
    def unopened(make_error, name, int64_t most_held=0):
        """For an OpeningJob, after which it has a size if the path names a regular file that could be opened.

        One of up to `most_held` bytes is then read whole and closed, which spares `close` a system call under the GIL.
        """
        cdef FileBytes file = FileBytes(make_error, -1, None, 0)
        cdef bytes path = PyUnicode_EncodeFSDefault(name)
        if b"\0" not in path:
            file.path, file.path_data, file.most_held = path, path, most_held
        return file

    def narrow(self, int64_t start, int64_t size):
        """Become a part of itself, such as an archive's member. Nothing else may be reading it yet."""
        if start < 0 or not 0 <= size <= self.size - start:
            raise self.make_error(ESTALE)
        self.start, self.size = self.start + start, size

    cdef bint open(self) noexcept nogil:
        cdef struct_stat status
        # Opening a FIFO and closing it again would end its writer.
        if self.size < 0 and self.path_data != NULL and stat(self.path_data, &status) == 0:
            if S_ISREG(status.st_mode):
                self.descriptor = open_file(self.path_data, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
            if self.descriptor >= 0 and fstat(self.descriptor, &status) == 0 and S_ISREG(status.st_mode):
                self.size = status.st_size
                self.modified = <uint64_t>status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec
                if 0 < self.size <= self.most_held:
                    self.hold()
        return self.size >= 0

    cdef void hold(self) noexcept nogil:
        """Any trouble is left for a later read to report."""
        cdef uint8_t *data = <uint8_t *>malloc(self.size)
        if data == NULL or pread(self.descriptor, data, self.size, 0) != self.size:
            free(data)
            return
        close(self.descriptor)
        self.descriptor, self.held = -1, data

    cdef void let_go(self) noexcept nogil:
        if self.descriptor >= 0:
            close(self.descriptor)
        free(self.held)
        self.descriptor, self.held = -1, NULL

    def __dealloc__(self):
        self.let_go()

    cdef int64_t read_some(self, int64_t offset, uint8_t *into, int64_t size, CallbackGuard guard) noexcept nogil:
        if self.held != NULL:
            memcpy(into, self.held + self.start + offset, size)
            return size
        cdef int64_t count = pread(self.descriptor, into, size, self.start + offset)
        while count < 0 and errno == EINTR:
            count = pread(self.descriptor, into, size, self.start + offset)
        cdef int number = errno
        if count < 0:
            guard.fail(number)
        return count

    cdef void release(self) noexcept with gil:
        self.let_go()


cdef class MemoryBytes(ByteSource):
    """A contiguous buffer, read in place."""

    cdef Py_buffer view

    def __init__(self, make_error, buffer):
        PyObject_GetBuffer(buffer, &self.view, PyBUF_SIMPLE)
        super().__init__(make_error, self.view.len, True)

    def __dealloc__(self):
        PyBuffer_Release(&self.view)

    cdef int64_t read_some(self, int64_t offset, uint8_t *into, int64_t size, CallbackGuard guard) noexcept nogil:
        memcpy(into, <uint8_t *>self.view.buf + offset, size)
        return size

    cdef void release(self) noexcept with gil:
        PyBuffer_Release(&self.view)


cdef class CallbackBytes(ByteSource):
    """Bytes from `read(offset, size)`, which may return fewer than were asked for, and none only at the end."""

    cdef object callback

    def __init__(self, make_error, read, size, seekable):
        self.callback = read
        super().__init__(make_error, size, seekable)

    cdef int64_t read_some(self, int64_t offset, uint8_t *into, int64_t size, CallbackGuard guard) noexcept nogil:
        return self.call(offset, into, size, guard)

    cdef int64_t call(self, int64_t offset, uint8_t *into, int64_t size, CallbackGuard guard) noexcept with gil:
        cdef Py_buffer view
        try:
            PyObject_GetBuffer(self.callback(offset, size), &view, PyBUF_SIMPLE)
        except BaseException as error:
            guard.keep(error)
            return -1
        size = min(size, view.len)
        memcpy(into, view.buf, size)
        PyBuffer_Release(&view)
        return size

    cdef void release(self) noexcept with gil:
        self.callback = None


@cython.no_gc_clear
cdef class ByteStream:
    """An AVIOContext over a ByteSource, with a position of its own."""

    def __cinit__(self, ByteSource source not None, CallbackGuard guard not None):
        self.source = source
        self.guard = guard
        cdef unsigned char *buffer = <unsigned char *>av_malloc(BUFFER_SIZE)
        if buffer != NULL:
            self.context = avio_alloc_context(buffer, BUFFER_SIZE, 0, <void *>self, on_read, NULL, on_seek)
        if self.context == NULL:
            av_freep(&buffer)
            raise MemoryError()
        self.context.seekable = AVIO_SEEKABLE_NORMAL if source.seekable else 0

    def __dealloc__(self):
        if self.context != NULL:
            av_freep(&self.context.buffer)
            avio_context_free(&self.context)

    def detect(self, const char *name, unsigned limit=0):
        """(demuxer, FFmpeg's confidence out of 100) from the first `limit` bytes and the name's extension, or None."""
        cdef const AVInputFormat *found = NULL
        cdef int score
        with nogil:
            self.guard.begin()
            score = av_probe_input_buffer2(self.context, &found, name, NULL, 0, limit)
        if self.guard.failed:
            self.guard.throw()
        if score == AVERROR_INVALIDDATA:
            return None
        check(score)
        return text(found.name), score

    cdef void recover(self) noexcept nogil:
        self.context.error = 0
        self.context.eof_reached = 0


cdef int on_read(void *stream, uint8_t *into, int size) noexcept nogil:
    return read_stream(<ByteStream>stream, into, size)


cdef int read_stream(ByteStream stream, uint8_t *into, int size) noexcept nogil:
    if stream.guard.abandoned or should_stop(stream.guard):
        return AVERROR_EXIT
    cdef int64_t count = stream.source.fetch(stream.position, into, size, stream.guard)
    if count <= 0:
        return AVERROR_EOF if count == 0 else AVERROR_EXIT
    stream.position += count
    if stream.guard.timeout:
        stream.guard.active_at = av_gettime_relative()
    return count


cdef int64_t on_seek(void *stream, int64_t offset, int whence) noexcept nogil:
    return seek_stream(<ByteStream>stream, offset, whence & ~AVSEEK_FORCE)


cdef int64_t seek_stream(ByteStream stream, int64_t offset, int whence) noexcept nogil:
    if whence == AVSEEK_SIZE:
        if stream.source.size >= 0:
            return stream.source.size
        # 0 is what FFmpeg's own files say of a FIFO. After an error, 5.1 disbelieves an MP3's declared padding.
        return -ENOSYS if stream.source.seekable else 0
    # avio makes every offset absolute, except when it seeks to the end to learn a size that was not given.
    if whence != SEEK_SET or offset < 0:
        return -EINVAL
    if not stream.source.seekable:
        stream.guard.refused_seek = True
        return -ESPIPE
    stream.position = offset
    return offset


cdef int fill_dictionary(AVDictionary **dictionary, entries) except -1:
    for key, value in entries.items():
        check(av_dict_set(dictionary, os.fsencode(key), os.fsencode(value), 0))
    return 0


cdef dict read_dictionary(const AVDictionary *dictionary):
    cdef const AVDictionaryEntry *entry = av_dict_get(dictionary, "", NULL, AV_DICT_IGNORE_SUFFIX)
    entries = {}
    while entry != NULL:
        entries[text(entry.key)] = text(entry.value)
        entry = av_dict_get(dictionary, "", entry, AV_DICT_IGNORE_SUFFIX)
    return entries


def decrypt(bytes data, bytes key, bytes iv):
    """AES-128-CBC, as HLS uses it. The padding is left on."""
    if len(key) != 16 or len(iv) != 16 or len(data) % 16:
        raise ValueError("AES-128 takes a key, an IV and blocks of 16 bytes")
    cdef uint8_t chain[16]
    memcpy(chain, <const char *>iv, 16)
    plain = PyBytes_FromStringAndSize(NULL, len(data))
    cdef uint8_t *into = <uint8_t *>PyBytes_AsString(plain)
    cdef const uint8_t *cipher = data
    cdef int blocks = len(data) // 16
    cdef AVAES *aes = av_aes_alloc()
    if aes == NULL:
        raise MemoryError()
    av_aes_init(aes, key, 128, 1)
    with nogil:
        av_aes_crypt(aes, into, cipher, blocks, chain, 1)
    av_freep(&aes)
    return plain
