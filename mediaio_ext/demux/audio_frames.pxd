from libc.stdint cimport uint8_t

from mediaio_ext.demux.codec cimport Codec


cdef enum FrameSyntax:
    OPAQUE, MPEG_FRAMES, ADTS_FRAMES, LOAS_FRAMES, AC3_FRAMES, DTS_FRAMES, AMR_NB_FRAMES, AMR_WB_FRAMES

cdef struct Framing:
    FrameSyntax syntax
    int layer, sample_rate

cdef struct Span:
    int start, stop  # the whole frames; what lies around them is no sound
    bint cut  # the bytes from `stop` on are the start of a frame
    int signature  # of the first frame's format; negative if the packet is not known to hold frames


cdef Framing framing_of(Codec codec) except *
cdef Span find_frames(Framing framing, const uint8_t *data, int size) noexcept nogil
cdef int amr_frame_size(FrameSyntax syntax, uint8_t header) noexcept nogil
cdef bint is_amr_silence(FrameSyntax syntax, uint8_t header) noexcept nogil
