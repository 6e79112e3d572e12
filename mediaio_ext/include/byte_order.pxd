# Unsigned numbers of up to seven bytes, as files store them.

from libc.stdint cimport int64_t, uint8_t


cdef inline int64_t number(const uint8_t *data, int size, bint big) noexcept nogil:
    cdef int64_t value = 0
    cdef int i
    for i in range(size):
        value = value << 8 | data[i if big else size - 1 - i]
    return value


cdef inline int64_t big_endian(const uint8_t *data, int size) noexcept nogil:
    return number(data, size, True)


cdef inline int64_t little_endian(const uint8_t *data, int size) noexcept nogil:
    return number(data, size, False)
