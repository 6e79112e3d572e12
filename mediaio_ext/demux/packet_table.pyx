"""An index as native code needs it: to plan runs, and to read their packets and check them against it."""

import numpy as np

cimport cython
from concurrency cimport next_serial
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_FORMAT, PyBuffer_Release, PyObject_GetBuffer
from libavcodec cimport AVPacket
from libc.stdlib cimport calloc, free, malloc

from mediaio_ext.demux.bitstream cimport (
    MIO_ENTRY,
    MIO_HIDDEN,
    MIO_IRREGULAR,
    MIO_OTHER,
    MIO_RESTART,
    contradicts,
    follow_number,
    headers_of,
    is_disposable,
    mio_headers,
    prime_packet,
    rules_of,
)

from mediaio_ext.core.errors import StaleIndex

cdef enum:
    # NVDEC queues only a few pictures, and idles if reading the next batch takes longer than they do.
    BATCH_BYTES = 1 << 20
    # Starting a decoder costs about as much as a few frames, so neighbouring short GOPs share a run.
    LONGEST_JOINED = 64
    SHORTEST_SHARED = 8

cdef int64_t tables_made = 0


cdef const int64_t *integers(array, int64_t *count) except? NULL:
    """The values of a compact array of int64, for as long as the caller keeps that."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)
    cdef bint whole = view.itemsize == 8 and view.format[0] in b"lqLQ"
    cdef const int64_t *values = <const int64_t *>view.buf
    count[0] = view.len // 8
    PyBuffer_Release(&view)
    if not whole:
        raise TypeError("an array of int64 is needed")
    return values


cdef int64_t count_up_to(const int64_t *rising, int64_t count, int64_t value) noexcept nogil:
    cdef int64_t low = 0, middle
    while low < count:
        middle = (low + count) // 2
        low, count = (middle + 1, count) if rising[middle] <= value else (low, middle)
    return low


cdef bint all_within(const int64_t *values, int64_t count, int64_t stop) noexcept:
    cdef bint within = True
    for i in range(count):
        within &= 0 <= values[i] < stop
    return within


@cython.final
cdef class PacketTable:
    """`fetch(first, stop)` gives a batch where packets can't be read straight from `content`, or that may block."""

    def __cinit__(self, index, str codec, ByteSource content not None, fetch, bint remote):
        cdef int64_t listed, sized, entered, i
        self.serial = next_serial(&tables_made)
        if index is None:  # for `of_pictures`; until then it has no frame that a plan could name
            return
        packets, layout, sections = index.packets, index.layout, index.sections
        self.content, self.fetch, self.remote, self.direct = content, fetch, remote, packets.contiguous and not remote
        # Where the headers could not tell which packets are frames, they can't tell which are needless.
        self.reorder, self.skips = index.reorder, index.method != "decode"
        self.checked = index.method in ("tables", "blocks")
        # Unlike an MP4's tables, a walk of the blocks knows which packets show no picture.
        self.knows_hidden = index.method == "blocks"
        self.arrays = [
            np.ascontiguousarray(array) for array in (
                packets.positions, packets.sizes, layout.packet_of, layout.entry_packets, layout.entry_frames,
                layout.second_fields,
            )
        ] + [sections]
        self.positions, self.sizes = integers(self.arrays[0], &listed), integers(self.arrays[1], &sized)
        self.packet_of, self.packets = integers(self.arrays[2], &self.frames), len(layout.leading)
        self.entry_packets = integers(self.arrays[3], &self.entries)
        self.entry_frames = integers(self.arrays[4], &entered)
        self.second_fields, self.sections = integers(self.arrays[5], &self.fields), len(sections)
        if not (
            listed == sized >= self.packets and self.sections and entered == self.entries > 0 == self.entry_frames[0]
            and all_within(self.packet_of, self.frames, self.packets)
            and all_within(self.entry_packets, self.entries, self.packets)
            and all_within(self.second_fields, self.fields, self.packets)
        ):
            raise ValueError("the index contradicts itself")
        self.frame_of = <int64_t *>malloc((self.packets + self.sections) * sizeof(int64_t))
        self.rules = <SectionRules *>malloc(self.sections * sizeof(SectionRules))
        if self.frame_of == NULL or self.rules == NULL:
            raise MemoryError
        self.section_starts = self.frame_of + self.packets
        for i in range(1, self.entries):
            if self.entry_frames[i] <= self.entry_frames[i - 1]:
                raise ValueError("the index contradicts itself")
        for i in range(self.sections):
            self.rules[i], self.section_starts[i] = rules_of(codec, sections[i]), sections[i].first_packet
        for i in range(self.packets):
            self.frame_of[i] = -1
        for i in range(self.frames - 1, -1, -1):
            self.shared_packets |= self.frame_of[self.packet_of[i]] >= 0
            self.frame_of[self.packet_of[i]] = i

    @staticmethod
    def of_pictures(list contents, list sizes, fetch):
        """A frame for each source, whose packet is its first bytes. An index would cost a loader more than the rest."""
        cdef int64_t count = len(contents), i
        cdef PacketTable table = PacketTable(None, "", contents[0], fetch, False)
        table.frame_of = <int64_t *>calloc(3 * count, sizeof(int64_t))
        table.contents = <void **>calloc(count, sizeof(void *))
        table.rules = <SectionRules *>calloc(1, sizeof(SectionRules))
        if table.frame_of == NULL or table.contents == NULL or table.rules == NULL:
            raise MemoryError
        table.content, table.fetch, table.direct, table.rules.syntax = contents[0], fetch, True, MIO_OTHER
        table.arrays, table.section_starts = [*contents], table.frame_of
        table.packet_of = table.entry_packets = table.entry_frames = table.frame_of
        table.sizes, table.positions = table.frame_of + count, table.frame_of + 2 * count
        for i in range(count):
            table.frame_of[i], table.frame_of[count + i] = i, sizes[i]
            if table.arrays[i] is None:
                raise TypeError("a picture needs its bytes")
            table.contents[i] = <void *><ByteSource?>table.arrays[i]
        table.packets = table.frames = table.entries = count
        table.sections = 1
        return table

    def __dealloc__(self):
        free(self.frame_of)
        free(self.contents)
        free(self.rules)

    cdef int64_t entry_of(self, int64_t frame) noexcept nogil:
        return max(count_up_to(self.entry_frames, self.entries, frame) - 1, 0)

    cdef int64_t stop_for(self, int64_t frame) noexcept nogil:
        """The packet after the last that a frame needs."""
        cdef int64_t stop = self.packet_of[frame] + 1
        cdef int64_t before = count_up_to(self.second_fields, self.fields, stop)
        return stop + (before > 0 and self.second_fields[before - 1] == stop)

    cdef int64_t section_of(self, int64_t packet) noexcept nogil:
        return count_up_to(self.section_starts + 1, self.sections - 1, packet)

    cdef int64_t section_end(self, int64_t section) noexcept nogil:
        return min(self.section_starts[section + 1], self.packets) if section + 1 < self.sections else self.packets

    def plan(self, frames, int decoders=1):
        """The runs for some frames, which rise or repeat, cut so that so many decoders can share them."""
        cdef int64_t count, i, entry, joined = 0, made = 0, packets = 0
        cdef const int64_t *wanted = integers(frames, &count)
        cdef Run *run = NULL
        cdef Runs runs = Runs(self, count)
        for i in range(count):
            if not (wanted[i - 1] if i else 0) <= wanted[i] < self.frames:
                raise IndexError(wanted[i])
            entry = self.entry_of(wanted[i])
            if run == NULL or run.first_frame != self.entry_frames[entry]:
                run, made = &runs.items[made], made + 1
                run[0] = Run(self.entry_packets[entry], 0, self.entry_frames[entry], i, i, 0)
                run.section = self.section_of(run.first)
            run.stop, run.end = max(run.stop, self.stop_for(wanted[i])), i + 1
        for i in range(made):
            packets += runs.items[i].stop - runs.items[i].first
        cdef int64_t enough = max(min(packets // decoders, <int64_t>LONGEST_JOINED), <int64_t>SHORTEST_SHARED)
        enough = self.packets if decoders == 1 else enough
        for i in range(made):
            run = &runs.items[max(joined - 1, 0)]
            if i and runs.items[i].first <= run.stop < run.first + enough and runs.items[i].section == run.section:
                run.stop, run.end = max(run.stop, runs.items[i].stop), runs.items[i].end
            else:
                runs.items[joined], joined = runs.items[i], joined + 1
        runs.count, runs.frames = joined, frames
        runs.measure()
        return runs

    cdef void enter(self, Cursor *cursor, int64_t first, int64_t first_frame) noexcept nogil:
        cursor.table, cursor.section, cursor.entering = self.serial, self.section_of(first), True
        cursor.first, cursor.next, cursor.first_frame, cursor.last_frame = first, first, first_frame, -1
        cdef const SectionRules *rules = &self.rules[cursor.section]
        cursor.numbers = NumberState(rules.number_bits, rules.signature, 0, 0, 0)

    cdef int read_directly(self, int64_t first, int64_t count, Packets batch, CallbackGuard guard) except -1 nogil:
        """Whether the packets were all there."""
        cdef int64_t i
        if self.contents == NULL:
            return batch.read_ranges(self.content, guard, self.positions + first, self.sizes + first, count)
        for i in range(first, first + count):
            if not batch.read_ranges(<ByteSource>self.contents[i], guard, self.positions + i, self.sizes + i, 1):
                return False
        return True

    cdef int read(
        self, Cursor *cursor, int64_t stop, Packets batch, CallbackGuard guard, Findings *found
    ) except -1 nogil:
        """Refill a batch with the next packets before `stop`. A run's first is made ready for a fresh decoder."""
        cdef int64_t first = cursor.next, count = 1, size = self.sizes[first]
        cdef const SectionRules *rules = &self.rules[self.section_of(first)]
        cdef const AVPacket *packet
        cdef mio_headers headers
        cdef int i
        stop = min(stop, first + BATCH, self.packets)
        while first + count < stop and size + self.sizes[first + count] < BATCH_BYTES:
            size, count = size + self.sizes[first + count], count + 1
        batch.clear()
        if not self.direct or not self.read_directly(first, count, batch, guard):
            batch.clear()
            with gil:
                batch.extend(self.fetch(first, stop))
        found.teaches = rules.preamble_size > 0
        for i in range(batch.count):
            packet = batch.items[i]
            headers = headers_of(rules.syntax, rules.length_size, packet.data, packet.size)
            found.disposable[i] = self.skips and is_disposable(rules, &headers)
            found.teaches |= headers.signature or headers.parameters or packet.side_data_elems
            if not i:
                found.restarts = headers.traits & (MIO_RESTART | MIO_IRREGULAR) == MIO_RESTART
            if self.checked:
                follow_number(&cursor.numbers, &headers)
                if self.knows_hidden and self.frame_of[first + i] < 0:
                    headers.traits &= ~MIO_HIDDEN
                if contradicts(rules.signature, self.reorder, &headers) or (
                    cursor.entering and not i and rules.syntax != MIO_OTHER and not headers.traits & MIO_ENTRY
                ):
                    with gil:
                        raise StaleIndex
        if cursor.entering and first >= self.section_starts[cursor.section]:
            prime_packet(rules, batch.items[0])
        cursor.next, cursor.entering = first + batch.count, False
        return 0


@cython.final
cdef class Runs:
    """A plan. Each item is (first, stop, first_frame, offset, end, section); see Run.

    `packets` and `size` are the totals, `longest` the most packets in a run, and `typical` the frames in the run of an
    average frame.
    """

    def __cinit__(self, PacketTable table not None, int64_t capacity):
        self.table, self.items = table, <Run *>malloc((max(min(capacity, table.entries), 0) + 1) * sizeof(Run))
        if self.items == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.items)

    def __len__(self):
        return self.count

    def __getitem__(self, int64_t number):
        if not 0 <= number < self.count:
            raise IndexError(number)
        cdef Run run = self.items[number]
        return run.first, run.stop, run.first_frame, run.offset, run.end, run.section

    def cut(self, offsets):
        """Split runs where the wanted frames at these rising places begin. Each part starts at its entry point."""
        cdef int64_t count, i, entry, start = 0, made = 0
        cdef const int64_t *wanted = integers(self.frames, &count)
        edges = sorted({*offsets, *[self.items[i].end for i in range(self.count)]})
        cdef Run *parts = <Run *>malloc((len(edges) + 1) * sizeof(Run)) if 0 < edges[0] <= edges[-1] <= count else NULL
        if parts == NULL:
            raise IndexError(offsets)
        for end in edges:
            entry = self.table.entry_of(wanted[start])
            parts[made] = Run(self.table.entry_packets[entry], 0, self.table.entry_frames[entry], start, end, 0)
            parts[made].section = self.table.section_of(parts[made].first)
            for i in range(start, end):
                parts[made].stop = max(parts[made].stop, self.table.stop_for(wanted[i]))
            start, made = end, made + 1
        free(self.items)
        self.items, self.count = parts, made
        self.measure()

    cdef void measure(self):
        cdef int64_t i, packet, frames = 0
        cdef double squares = 0
        cdef Run *run
        self.packets = self.longest = self.size = 0
        self.sections = []
        for i in range(self.count):
            run = &self.items[i]
            self.packets, self.longest = self.packets + run.stop - run.first, max(self.longest, run.stop - run.first)
            squares, frames = squares + <double>(run.end - run.offset) * (run.end - run.offset), run.end
            for packet in range(run.first, run.stop):
                self.size += self.table.sizes[packet]
            if not i or run.section != self.items[i - 1].section:
                self.sections.append(run.section)
        self.typical = squares / max(frames, 1)


@cython.final
cdef class RunPackets:
    """Consecutive packets from an entry point on, for a caller that has its own decoder, or none."""

    cdef PacketTable table
    cdef Cursor cursor

    def __cinit__(self, PacketTable table not None, int64_t first):
        if not 0 <= first < table.packets:
            raise IndexError(first)
        self.table = table
        table.enter(&self.cursor, first, 0)

    @property
    def next(self):
        return self.cursor.next

    def read(self, int64_t stop):
        """The next batch of those before packet `stop`."""
        cdef Packets batch = Packets(BATCH)
        cdef CallbackGuard guard = CallbackGuard(self.table.content)
        cdef Findings found
        if self.cursor.next >= min(stop, self.table.packets):
            raise IndexError(stop)
        with nogil:
            self.table.read(&self.cursor, stop, batch, guard, &found)
        return batch
