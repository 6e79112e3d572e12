"""FFmpeg's messages and return codes."""

from libavutil cimport av_strerror

from mediaio_ext.core.errors import FFmpegError


cdef extern from "core/log_capture.h" nogil:
    enum:
        MIO_LOG_LINE
    void mio_log_install()
    int mio_log_pop(int *, char *)
    char *mio_log_last_error()
    void mio_log_reclaim()
    void mio_log_watch(mio_damage_counter *)
    void mio_log_unwatch(mio_damage_counter *)


mio_log_install()


cdef str text(const char *value):
    """Files hold names and tags in any encoding. What is not UTF-8 is most often Windows' Latin-1."""
    if value == NULL:
        return None
    cdef bytes raw = value
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.decode("cp1252", "replace")


cdef str take_last_error():
    """This is also called before whatever may fail, so it makes sure that the next error is seen."""
    mio_log_reclaim()
    cdef char *line = mio_log_last_error()
    message = text(line).strip()
    line[0] = 0
    return message


cdef int check(int code) except -1 nogil:
    """Raise FFmpegError for a negative return code, with the last error that FFmpeg logged on this thread."""
    # Cython takes the GIL on every call of a function that has a Python variable, so this one has none.
    return code if code >= 0 else fail(code)


cdef int fail(int code) except -1 with gil:
    cdef char reason[128]
    av_strerror(code, reason, sizeof(reason))
    detail = take_last_error()
    raise FFmpegError(code, f"{text(reason)} ({detail})" if detail else text(reason))


cdef void forget_last_error() noexcept nogil:
    mio_log_reclaim()
    mio_log_last_error()[0] = 0


cdef void reclaim_log() noexcept nogil:
    mio_log_reclaim()


cdef void watch_damage(mio_damage_counter *counter) noexcept nogil:
    mio_log_watch(counter)


cdef void unwatch_damage(mio_damage_counter *counter) noexcept nogil:
    mio_log_unwatch(counter)


def last_error():
    """The last error that FFmpeg logged on this thread, which is then forgotten."""
    return take_last_error()


def drain():
    """The queued messages, as (FFmpeg's level, text)."""
    cdef char line[MIO_LOG_LINE]
    cdef int level = 0
    messages = []
    while mio_log_pop(&level, line):
        messages.append((level, text(line).strip()))
    return messages
