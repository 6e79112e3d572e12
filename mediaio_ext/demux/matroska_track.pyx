"""Describes a Matroska track's packets from its block headers and the first bytes of each picture, without the GIL."""

import numpy as np

cimport cython
from concurrency cimport SEQUENTIAL, atomic_load
from libc.stdint cimport INT32_MIN, int32_t, int64_t, uint8_t, uint32_t, uint64_t

from mediaio_ext.core.allocation cimport Allocation
from mediaio_ext.core.item_job cimport ItemJob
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
    contradicts,
    follow_number,
    headers_of,
    mio_headers,
    mio_sequence,
    order_bits_of,
    read_sequence,
)
from mediaio_ext.demux.codec cimport Codec
from mediaio_ext.io.bytestream cimport ByteSource, CallbackGuard

from mediaio_ext.demux.bitstream import SYNTAXES, read_framing


cdef extern from "demux/matroska/blocks.h" nogil:
    enum:
        MIO_DIGEST, MIO_DECLINED, MIO_FOUND, MIO_ENDED, MIO_CUT
    ctypedef struct mio_block:
        int64_t position, size, time, length
    ctypedef struct mio_walk:
        int (*read)(void *, int64_t, uint8_t *, int64_t) noexcept nogil
        void *source
        int64_t size, at, cluster_start
        bint remote
        uint64_t track, tracks
    bint mio_skip_to_cluster(mio_walk *, int64_t)
    int mio_next_block(mio_walk *, mio_block *)
    size_t mio_digest(mio_walk *, const mio_block *, int, int, uint8_t *)

cdef enum:
    STEP = 4096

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
