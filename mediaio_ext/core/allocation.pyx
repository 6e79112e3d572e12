"""Memory for native code that works without the GIL."""

from cpython.buffer cimport PyBuffer_FillInfo
from libc.stdlib cimport free, malloc, realloc


cdef class Allocation:
    """Memory that is taken without the GIL, and that arrays can then share."""

    def __dealloc__(self):
        free(self.data)

    def __getbuffer__(self, Py_buffer *view, int flags):
        PyBuffer_FillInfo(view, self, self.data, self.size, False, flags)

    cdef uint8_t *take(self, size_t size) except NULL nogil:
        free(self.data)
        self.data, self.size = <uint8_t *>malloc(size + 1), size
        if self.data == NULL:
            with gil:
                raise MemoryError
        return self.data

    cdef uint8_t *extend(self, size_t size) except NULL nogil:
        """Returns the new bytes. Earlier ones may have moved."""
        cdef uint8_t *grown = <uint8_t *>realloc(self.data, self.size + size + 1)
        if grown == NULL:
            with gil:
                raise MemoryError
        self.data, self.size = grown, self.size + size
        return grown + self.size - size
