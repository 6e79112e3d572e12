from libc.stdint cimport uint8_t


cdef class Allocation:
    cdef uint8_t *data
    cdef size_t size

    cdef uint8_t *take(self, size_t size) except NULL nogil
    cdef uint8_t *extend(self, size_t size) except NULL nogil
