"""Walks a Matroska track's blocks without the GIL: for the first bytes of each picture, or for packets of sound."""

import numpy as np

cimport cython
from concurrency cimport SEQUENTIAL, atomic_load
from libavcodec cimport (
    AV_INPUT_BUFFER_PADDING_SIZE,
    AV_PKT_DATA_SKIP_SAMPLES,
    AVPacket,
    av_packet_new_side_data,
    av_parser_parse2,
)
from libc.errno cimport ENOMEM
from libc.stdint cimport INT32_MIN, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from mediaio_ext.core.allocation cimport Allocation
from mediaio_ext.core.item_job cimport ItemJob
from mediaio_ext.core.log cimport check
from mediaio_ext.demux.bitstream cimport (
    MIO_BROKEN,
    MIO_DISPOSABLE,
    MIO_ENTRY,
    MIO_H264,
    MIO_HEVC,
    MIO_HIDDEN,
    MIO_OTHER,
    MIO_RESTART,
    NumberState,
    OrderParser,
    contradicts,
    follow_number,
    headers_of,
    mio_headers,
    mio_sequence,
    order_bits_of,
    read_sequence,
)
from mediaio_ext.demux.codec cimport Codec
from mediaio_ext.demux.packets cimport Packets
from mediaio_ext.io.bytestream cimport ByteSource, CallbackGuard

from mediaio_ext.demux.bitstream import SYNTAXES, read_framing


cdef extern from "demux/matroska/blocks.h" nogil:
    enum:
        MIO_WINDOW, MIO_DIGEST, MIO_MOST_LACES, MIO_DECLINED, MIO_FOUND, MIO_ENDED, MIO_CUT
    ctypedef struct mio_block:
        int64_t position, size, time, length, padding
        int lacing
    ctypedef struct mio_walk:
        int (*read)(void *, int64_t, uint8_t *, int64_t) noexcept nogil
        void *source
        int64_t size, at, cluster_start
        bint remote, sound
        uint64_t track, tracks
    bint mio_skip_to_cluster(mio_walk *, int64_t)
    int mio_next_block(mio_walk *, mio_block *)
    const uint8_t *mio_look(mio_walk *, int64_t, int64_t)
    int mio_laces(const mio_block *, const uint8_t *, int64_t *)
    size_t mio_digest(mio_walk *, const mio_block *, int, int, uint8_t *)

cdef enum:
    STEP = 4096
    SECOND = 1000000000
    SOUND_BYTES = 1 << 20

ctypedef struct BlockRow:
    int64_t pts
    int64_t duration
    int64_t position
    int64_t size
    int32_t order
    uint32_t traits

BLOCK_ROW = np.dtype([
    ("pts", "i8"), ("duration", "i8"), ("position", "i8"), ("size", "i8"), ("order", "i4"), ("traits", "u4"),
])
# libavformat passes their packets through a parser, which drops some that are damaged.
PARSED_SOUND = ("opus", "vorbis", "flac", "ac3", "eac3")


cdef int read_fully(void *guard, int64_t at, uint8_t *into, int64_t size) noexcept nogil:
    cdef int64_t count = 1
    while size and count > 0 and not (<CallbackGuard>guard).failed:
        count = (<CallbackGuard>guard).origin.fetch(at, into, size, <CallbackGuard>guard)
        at, into, size = at + count, into + count, size - count
    return not size


@cython.final
cdef class MatroskaTrack:
    """The track with this `number`, among the file's `numbers`, all of which are below 64; or a part of it.

    It is `declined` at anything for which only libavformat's packets will do: damage, lacing, additions, a change of
    format, fields, or a first packet that is no entry point.
    """

    cdef CallbackGuard guard
    cdef mio_walk walk
    cdef mio_headers first
    cdef mio_sequence sequence
    cdef NumberState numbers
    cdef uint8_t digest[MIO_DIGEST]
    cdef Allocation rows
    cdef int64_t count, anchor, start, stop
    cdef int syntax, length_size, status
    cdef readonly bint drifted
    """Whether a packet has brought other picture parameter sets than the first had."""
    cdef readonly int64_t next_position, next_order
    """Of the entry point before which a part has ended; 0 if it has met none."""

    def __init__(self, ByteSource source not None, bint remote, Codec codec not None, int number, numbers):
        cdef bytes header
        self.attach(source, &self.walk)
        self.walk.size, self.walk.remote = max(source.size, 0), remote
        self.walk.track, self.walk.tracks = number, sum([1 << each for each in set(numbers)])
        self.syntax = SYNTAXES.get(codec.name, MIO_OTHER)
        self.length_size, header = read_framing(codec.name, codec.extradata)
        self.first = headers_of(self.syntax, 0, header, len(header))
        read_sequence(self.syntax, 0, header, len(header), &self.sequence)

    cdef attach(self, ByteSource source, const mio_walk *walk):
        self.guard, self.rows, self.status, self.walk = CallbackGuard(source), Allocation(), MIO_FOUND, walk[0]
        self.walk.read, self.walk.source = read_fully, <void *>self.guard

    @property
    def ended(self):
        return self.status != MIO_FOUND

    @property
    def declined(self):
        return self.status == MIO_DECLINED

    @property
    def truncated(self):
        return self.status == MIO_CUT

    def read(self, int64_t most):
        """A BLOCK_ROW for each packet that a WalkingJob has come to, and for so many more.

        A duration is 0 unless the block states one.
        """
        with nogil:
            self.advance(most)
        if self.guard.failed:
            self.guard.throw()
        rows, self.rows = self.rows, Allocation()
        return np.frombuffer(rows, BLOCK_ROW, rows.size // sizeof(BlockRow)) if rows.size else np.empty(0, BLOCK_ROW)

    def split(self, int64_t at, ByteSource source not None):
        """The track from the first entry point in a cluster at or after a position on. This one then ends there.

        It must have read its first packet. `source` has the same bytes as its own.
        """
        cdef MatroskaTrack rest = MatroskaTrack.__new__(MatroskaTrack)
        rest.attach(source, &self.walk)
        rest.first, rest.sequence, rest.numbers = self.first, self.sequence, self.numbers
        rest.syntax, rest.length_size, rest.count = self.syntax, self.length_size, self.count
        rest.stop, rest.start, self.stop = self.stop, at, at
        return rest

    cdef int advance(self, int64_t most) except -1 nogil:
        cdef BlockRow *rows = <BlockRow *>self.rows.extend(most * sizeof(BlockRow))
        cdef mio_block block
        cdef int64_t done = 0
        if self.start > self.walk.at and not mio_skip_to_cluster(&self.walk, self.start):
            self.status = MIO_ENDED if self.status == MIO_FOUND else self.status
        while done < most and self.status == MIO_FOUND:
            self.status = mio_next_block(&self.walk, &block)
            if self.status == MIO_FOUND:
                done += self.describe(&block, &rows[done])
        self.rows.size -= (most - done) * sizeof(BlockRow)
        return 0

    cdef bint describe(self, const mio_block *block, BlockRow *row) noexcept nogil:
        """Returns whether it is one of the track's rows."""
        cdef size_t size = mio_digest(&self.walk, block, self.syntax, self.length_size, self.digest)
        cdef mio_headers headers = headers_of(self.syntax, self.length_size, self.digest, size)
        headers.traits |= MIO_ENTRY if self.syntax == MIO_OTHER else 0
        if self.start and not headers.traits & MIO_ENTRY:
            return False
        if not self.count:
            self.begin(&headers, size)
        follow_number(&self.numbers, &headers)
        cdef uint32_t traits = headers.traits
        headers.traits &= ~MIO_HIDDEN
        self.drifted |= headers.parameters not in (0, self.first.parameters)
        traits &= ~MIO_ENTRY if self.drifted and not headers.parameters else ~0
        row[0] = BlockRow(block.time, block.length, block.position, block.size, self.order_of(traits, size), traits)
        if (
            not size or traits & MIO_BROKEN or contradicts(self.first.signature, True, &headers)
            or row.order == INT32_MIN or not (self.count or traits & MIO_ENTRY)
        ):
            self.status = MIO_DECLINED
        elif self.stop and self.walk.cluster_start >= self.stop and headers.traits & MIO_ENTRY:
            self.status = MIO_ENDED
            self.next_position, self.next_order = block.position, row.order
        self.count, self.start = self.count + 1, 0
        return self.status == MIO_FOUND

    cdef void begin(self, const mio_headers *own, size_t size) noexcept nogil:
        """The headers in the first packet replace the container's."""
        cdef uint32_t parameters = own.parameters or self.first.parameters
        if own.signature and own.signature != self.first.signature:
            self.first = own[0]
        self.first.parameters = parameters
        read_sequence(self.syntax, self.length_size, self.digest, size, &self.sequence)
        self.numbers = NumberState(self.first.number_bits, self.first.signature, 0, 0, 0)

    cdef int32_t order_of(self, uint32_t traits, size_t size) noexcept nogil:
        """The picture order count, whose low bits are nearest to those of the last reference picture."""
        if self.syntax not in (MIO_H264, MIO_HEVC) or traits & MIO_HIDDEN:
            return 0
        cdef int64_t span = 1 << self.sequence.order_bits
        cdef int64_t order = order_bits_of(self.syntax, self.length_size, self.digest, size, &self.sequence)
        if order < 0:
            return INT32_MIN
        if not self.sequence.order_bits:
            return self.count & 0x7FFFFFFF
        if self.count and not traits & MIO_RESTART:
            order = self.anchor + ((order - self.anchor + span // 2) & (span - 1)) - span // 2
        self.anchor = self.anchor if traits & MIO_DISPOSABLE else order
        return <int32_t>order


@cython.final
cdef class WalkingJob(ItemJob):
    """Walks the parts of a track side by side. Their `read` then gives the rows, or raises what went wrong."""

    def __init__(self, parts):
        super().__init__([<MatroskaTrack?>part for part in parts])

    cdef int work(self, void *task, int64_t until) except -1 nogil:
        (<MatroskaTrack>task).advance(STEP)
        return (<MatroskaTrack>task).status == MIO_FOUND and not atomic_load(&self.cancelled, SEQUENTIAL)


@cython.final
cdef class MatroskaSound:
    """An audio track's packets, without the cost of the other tracks' blocks, and with the positions of their bytes.

    `frame_length` is the track's default, and `tick` the file's, both in nanoseconds. It gives no more, and has not
    `ended`, at what only libavformat can judge: damage, a cut, laces of unknown length, or a frame that a parser drops.
    """

    cdef CallbackGuard guard
    cdef OrderParser parser
    cdef mio_walk walk
    cdef mio_block block
    cdef int64_t sizes[MIO_MOST_LACES]
    cdef int64_t frame_length, tick, rate, at
    cdef int status, laces, lace, used
    cdef Packets batch
    cdef Allocation allocation
    cdef uint8_t *memory
    cdef public int64_t delay
    """The ticks to take off the blocks' times."""

    def __init__(
        self, ByteSource source not None, bint remote, Codec codec not None, int number, numbers, frame_length, tick
    ):
        self.guard, self.status = CallbackGuard(source), MIO_FOUND
        self.walk.read, self.walk.source = read_fully, <void *>self.guard
        self.walk.size, self.walk.remote, self.walk.sound = max(source.size, 0), remote, True
        self.walk.track, self.walk.tracks = number, sum([1 << each for each in set(numbers)])
        self.frame_length, self.tick, self.rate = min(frame_length, 1 << 40), max(tick, 1), codec.parameters.sample_rate
        self.batch, self.allocation = Packets(STEP), Allocation()
        self.memory = <uint8_t *>self.allocation.extend(SOUND_BYTES + MIO_WINDOW + AV_INPUT_BUFFER_PADDING_SIZE)
        self.parser = OrderParser(codec if codec.name in PARSED_SOUND else None)

    @property
    def ended(self):
        return self.status == MIO_ENDED

    def read(self, int count):
        """At most so many. The batch and its bytes are lent until the next call; `slice` makes a copy to keep.

        To allocate each packet would take longer than all the rest.
        """
        cdef Packets batch = self.batch
        with nogil:
            batch.clear()
            self.used = 0
            while batch.count < min(count, batch.capacity) and self.used < SOUND_BYTES and self.status == MIO_FOUND:
                if self.lace == self.laces:
                    self.status = self.next_block()
                elif self.next_frame(batch.append()):
                    batch.count += 1
                else:
                    self.status = MIO_DECLINED
        if self.guard.failed:
            self.guard.throw()
        return batch

    cdef int next_block(self) noexcept nogil:
        cdef mio_block *block = &self.block
        cdef int n, status = mio_next_block(&self.walk, block)
        if status != MIO_FOUND:
            return status
        cdef const uint8_t *payload = mio_look(&self.walk, block.position, block.size)
        self.lace, self.laces = 0, 0 if payload == NULL else mio_laces(block, payload, self.sizes)
        block.length = block.length or self.frame_length * self.laces // self.tick
        self.at = block.position + block.size
        for n in range(self.laces):
            self.at -= self.sizes[n]
        if self.laces > 1 and (block.padding or not self.laces <= block.length < 1LL << 50):
            return MIO_DECLINED
        return MIO_FOUND if self.laces and block.padding <= SECOND else MIO_DECLINED

    cdef int next_frame(self, AVPacket *packet) except -1 nogil:
        """A block's frames share its length, as libavformat divides it."""
        cdef int byte, parsed, size = self.sizes[self.lace]
        cdef const uint8_t *data = mio_look(&self.walk, self.at, size)
        cdef uint8_t *out
        if data == NULL:
            return False
        packet.data, packet.size = self.memory + self.used, size
        memcpy(packet.data, data, size)
        memset(packet.data + size, 0, AV_INPUT_BUFFER_PADDING_SIZE)
        self.used += size + AV_INPUT_BUFFER_PADDING_SIZE
        packet.pts = packet.dts = self.block.time + self.block.length * self.lace // self.laces - self.delay
        packet.pos, self.at, self.lace = self.at, self.at + size, self.lace + 1
        if self.block.padding:
            out = av_packet_new_side_data(packet, AV_PKT_DATA_SKIP_SAMPLES, 10)
            check(-ENOMEM if out == NULL else 0)
            for byte in range(4):
                out[4 + byte] = (self.block.padding * self.rate + SECOND // 2) // SECOND >> 8 * byte & 255
        if self.parser.parser == NULL:
            return True
        av_parser_parse2(self.parser.parser, self.parser.context, &out, &parsed, packet.data, size, 0, 0, 0)
        return parsed == size
