cdef int check(int code) except -1 nogil
cdef str take_last_error()
cdef void count_damage(void *decoder, int *count) noexcept nogil
cdef str text(const char *value)
