"""Batches of compressed packets. All reading happens here, so decoders do no I/O."""

import numpy as np

cimport cython
from libavcodec cimport (
    AV_PKT_DATA_NEW_EXTRADATA,
    AV_PKT_FLAG_DISCARD,
    AV_PKT_FLAG_KEY,
    av_grow_packet,
    av_new_packet,
    av_packet_alloc,
    av_packet_free,
    av_packet_get_side_data,
    av_packet_make_writable,
    av_packet_ref,
    av_packet_unref,
)
from libavformat cimport (
    AVINDEX_DISCARD_FRAME,
    AVINDEX_KEYFRAME,
    AVIndexEntry,
    AVStream,
    avformat_index_get_entries_count,
    avformat_index_get_entry,
)
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memmove

from mediaio_ext.core.log cimport check
from mediaio_ext.demux.container cimport Container

cdef enum:
    LONGEST_SPAN = 64 << 10
    # Room for the audio that lies between.
    LONGEST_GAP = 16 << 10


cdef class Packets:
    def __cinit__(self, int capacity):
        self.items = <AVPacket **>calloc(max(capacity, 1), sizeof(AVPacket *))
        if self.items == NULL:
            raise MemoryError
        self.capacity = capacity

    def __dealloc__(self):
        for i in range(self.capacity):
            av_packet_free(&self.items[i])
        free(self.items)

    def __len__(self):
        return self.count

    @property
    def size(self):
        return sum([self.items[i].size for i in range(self.count)])

    cdef AVPacket *append(self) except NULL nogil:
        """The next free packet. It joins the batch when `count` is raised."""
        if self.items[self.count] == NULL:
            self.items[self.count] = av_packet_alloc()
        if self.items[self.count] == NULL:
            with gil:
                raise MemoryError
        return self.items[self.count]

    cdef AVPacket *at(self, int position) except NULL:
        if not 0 <= position < self.count:
            raise IndexError(position)
        return self.items[position]

    def demux(self, Container container not None, int stream, int64_t most_bytes):
        """Fill the batch with the stream's next packets, or with any stream's for -1. False at the end.

        What was read before an error stays.
        """
        cdef AVPacket *packet
        cdef int more = 1
        with nogil:
            while more and self.count < self.capacity and most_bytes > 0:
                packet = self.append()
                more = container.read(packet)
                if more and stream in (-1, packet.stream_index):
                    most_bytes -= packet.size
                    self.count += 1
                else:
                    av_packet_unref(packet)
        return more != 0

    def unread(self, Container container not None):
        """Have the container hand these packets out again. They must be all that it has given since the first."""
        container.unread(self.items, self.count)

    @cython.boundscheck(False)
    def read(self, ByteSource source not None, const int64_t[::1] positions, const int64_t[::1] sizes):
        """Fill the batch with byte ranges of a source. False if that ends before one of them does."""
        cdef Py_ssize_t count = min(positions.shape[0], sizes.shape[0], self.capacity - self.count)
        cdef CallbackGuard guard = CallbackGuard(source)
        cdef bint whole
        with nogil:
            whole = self.read_ranges(source, guard, &positions[0], &sizes[0], count)
        return whole

    cdef int read_ranges(
        self, ByteSource source, CallbackGuard guard, const int64_t *positions, const int64_t *sizes, Py_ssize_t count
    ) except -1 nogil:
        """Neighbours are read together: in a sandbox or on a network drive, a call costs more than a decode."""
        cdef Py_ssize_t first = 0, stop, i
        cdef int64_t end, start
        cdef uint8_t span[LONGEST_SPAN]
        cdef uint8_t *into
        while first < count:
            start = positions[first]
            stop, end = first + 1, start + sizes[first]
            while (
                stop < count
                and 0 <= positions[stop] - end <= LONGEST_GAP
                and 0 <= sizes[stop] <= LONGEST_SPAN - (positions[stop] - start)
                and 0 <= sizes[first]
            ):
                stop, end = stop + 1, positions[stop] + sizes[stop]
            into = allocate(self, start, sizes[first]).data if stop == first + 1 else span
            if source.fill(start, into, end - start, guard) < end - start:
                return False
            for i in range(first, stop if into == span else first):
                memcpy(allocate(self, positions[i], sizes[i]).data, span + positions[i] - start, sizes[i])
            first = stop
        return True

    cdef void clear(self) noexcept nogil:
        while self.count:
            self.count -= 1
            av_packet_unref(self.items[self.count])

    def stream(self, int position):
        return self.at(position).stream_index

    def data(self, int position):
        cdef AVPacket *packet = self.at(position)
        return packet.data[:packet.size]

    def new_extradata(self, int position):
        cdef size_t size = 0
        cdef uint8_t *data = av_packet_get_side_data(self.at(position), AV_PKT_DATA_NEW_EXTRADATA, &size)
        return data[:size] if data != NULL else None

    def prepend(self, int position, bytes prefix not None):
        put_before(self.at(position), prefix, len(prefix))

    def flag(self, const unsigned char[::1] keys, const unsigned char[::1] discards):
        """Say of each packet whether it is a keyframe, and whether an edit list hides it."""
        for i in range(self.count):
            self.items[i].flags = (AV_PKT_FLAG_KEY if keys[i] else 0) | (AV_PKT_FLAG_DISCARD if discards[i] else 0)

    def extend(self, Packets other not None):
        """Share another batch's packets too, if there is room for all of them."""
        if self.count + other.count > self.capacity:
            return False
        for i in range(other.count):
            check(av_packet_ref(self.append(), other.items[i]))
            self.count += 1
        return True

    def slice(self, int start, int stop):
        """A batch that shares the bytes of these packets."""
        cdef Packets part = Packets(max(stop - start, 0))
        for i in range(start, stop):
            check(av_packet_ref(part.append(), self.at(i)))
            part.count += 1
        return part


cdef int put_before(AVPacket *packet, const uint8_t *prefix, int size) except -1 nogil:
    """Other packets that shared its bytes keep them as they were."""
    check(av_packet_make_writable(packet))
    check(av_grow_packet(packet, size))
    memmove(packet.data + size, packet.data, packet.size - size)
    memcpy(packet.data, prefix, size)
    return 0


cdef AVPacket *allocate(Packets batch, int64_t position, int64_t size) except NULL nogil:
    """A new last packet, whose bytes are yet to be filled in."""
    cdef AVPacket *packet = batch.append()
    check(av_new_packet(packet, <int>size if size < 1 << 30 else -1))
    packet.pos = position
    batch.count += 1
    return packet


def sample_table(Container container not None, unsigned stream, int spare_rows=0):
    """What libavformat's index holds for each packet: rows of position, size, decode time, is key, is discarded."""
    if container.context == NULL or stream >= container.context.nb_streams:
        raise IndexError(stream)
    cdef AVStream *source = container.context.streams[stream]
    cdef int count = avformat_index_get_entries_count(source)
    cdef const AVIndexEntry *entry
    cdef int i
    table = np.empty((5 + max(spare_rows, 0), count), np.int64)
    cdef int64_t[:, ::1] rows = table
    with nogil, cython.boundscheck(False), cython.wraparound(False):
        for i in range(count):
            entry = avformat_index_get_entry(source, i)
            rows[0, i], rows[1, i], rows[2, i] = entry.pos, entry.size, entry.timestamp
            rows[3, i], rows[4, i] = entry.flags & AVINDEX_KEYFRAME != 0, entry.flags & AVINDEX_DISCARD_FRAME != 0
    return table
