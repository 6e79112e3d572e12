cdef void store_values(const void *values, int width, Py_ssize_t count, void *out, int out_width) noexcept nogil
