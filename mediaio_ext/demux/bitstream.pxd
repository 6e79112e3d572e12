from libc.stdint cimport uint8_t


cdef size_t to_start_codes(bint hevc, int length_size, const uint8_t *data, size_t size, uint8_t *out) noexcept nogil
cdef size_t second_field(const uint8_t *data, size_t size) noexcept nogil
