"""One packet on its way to a muxer."""

import numpy as np

from libavcodec cimport (
    AV_PKT_DATA_NEW_EXTRADATA,
    AV_PKT_FLAG_CORRUPT,
    AV_PKT_FLAG_DISCARD,
    AV_PKT_FLAG_KEY,
    AVPacket,
    AVPacketSideDataType,
    av_new_packet,
    av_packet_alloc,
    av_packet_copy_props,
    av_packet_free,
    av_packet_ref,
)
from libavutil cimport AV_NOPTS_VALUE
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from mediaio_ext.core.log cimport check
from mediaio_ext.demux.packets cimport Packets


cdef extern from "libavcodec/packet.h" nogil:
    int av_packet_shrink_side_data(AVPacket *, AVPacketSideDataType, size_t)


cdef class Packet:
    """Its times are in ticks of the time base of the stream or encoder that it came from."""

    def __cinit__(self):
        self.packet = av_packet_alloc()
        if self.packet == NULL:
            raise MemoryError

    def __dealloc__(self):
        av_packet_free(&self.packet)

    @staticmethod
    def of(Packets batch not None, int position):
        """One that shares the bytes of a batch's."""
        cdef Packet packet = Packet()
        check(av_packet_ref(packet.packet, batch.at(position)))
        return packet

    def copy(self):
        """One that shares its bytes, for a second muxer."""
        cdef Packet packet = Packet()
        check(av_packet_ref(packet.packet, self.packet))
        return packet

    @property
    def stream(self):
        return self.packet.stream_index

    @property
    def size(self):
        return self.packet.size

    @property
    def data(self):
        """Setting it also empties any new extradata that came with the old bytes."""
        return self.packet.data[:self.packet.size]

    @data.setter
    def data(self, bytes value not None):
        cdef Packet other = Packet()
        check(av_new_packet(other.packet, len(value)))
        memcpy(other.packet.data, <const char *>value, len(value))
        check(av_packet_copy_props(other.packet, self.packet))
        av_packet_shrink_side_data(other.packet, AV_PKT_DATA_NEW_EXTRADATA, 0)
        self.packet, other.packet = other.packet, self.packet

    @property
    def key(self):
        return self.packet.flags & AV_PKT_FLAG_KEY != 0

    @key.setter
    def key(self, bint value):
        self.packet.flags = self.packet.flags & ~AV_PKT_FLAG_KEY | (AV_PKT_FLAG_KEY if value else 0)

    @property
    def corrupt(self):
        return self.packet.flags & AV_PKT_FLAG_CORRUPT != 0

    @property
    def discard(self):
        """Whether an edit list hides it."""
        return self.packet.flags & AV_PKT_FLAG_DISCARD != 0

    @property
    def pts(self):
        return None if self.packet.pts == AV_NOPTS_VALUE else self.packet.pts

    @pts.setter
    def pts(self, value):
        self.packet.pts = AV_NOPTS_VALUE if value is None else value

    @property
    def dts(self):
        return None if self.packet.dts == AV_NOPTS_VALUE else self.packet.dts

    @dts.setter
    def dts(self, value):
        self.packet.dts = AV_NOPTS_VALUE if value is None else value

    @property
    def duration(self):
        return self.packet.duration

    @duration.setter
    def duration(self, value):
        self.packet.duration = value


def times_of(Packets batch not None):
    """Rows of the packets' streams, pts, dts and durations, and of whether each has both times and is sound."""
    table = np.empty((5, batch.count), np.int64)
    cdef int64_t[:, ::1] rows = table
    cdef const AVPacket *packet
    cdef int i
    for i in range(batch.count):
        packet = batch.items[i]
        rows[0, i], rows[1, i], rows[2, i], rows[3, i] = packet.stream_index, packet.pts, packet.dts, packet.duration
        rows[4, i] = (
            packet.pts != AV_NOPTS_VALUE
            and packet.dts != AV_NOPTS_VALUE
            and not packet.flags & (AV_PKT_FLAG_CORRUPT | AV_PKT_FLAG_DISCARD)
        )
    return table
