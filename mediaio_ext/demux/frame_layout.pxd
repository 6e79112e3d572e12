from libc.stdint cimport int64_t, uint8_t


cdef struct Arrangement:
    # Given: the packets of all pictures in display order and whether each is shown, and for each packet whether it is
    # an entry point.
    int64_t packets, pictures, fields
    const int64_t *picture_packets
    const int64_t *second_fields
    const uint8_t *shown
    const uint8_t *is_entry
    # Filled in. `packet_of` may be `picture_packets`, and the entries need room for one more than the packets.
    int64_t *packet_of
    int64_t *entry_packets
    int64_t *entry_frames
    uint8_t *leading
    int64_t frames, entries
    bint clean_start


cdef int arrange_frames(Arrangement *layout) except -1 nogil
