cdef extern from "core/log_capture.h" nogil:
    ctypedef struct mio_damage_counter:
        int count

cdef int check(int code) except -1 nogil
cdef str take_last_error()
cdef void forget_last_error() noexcept nogil
cdef void reclaim_log() noexcept nogil
cdef void watch_damage(mio_damage_counter *counter) noexcept nogil
cdef void unwatch_damage(mio_damage_counter *counter) noexcept nogil
cdef str text(const char *value)
