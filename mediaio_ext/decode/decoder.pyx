"""The decode loop. Software and NVDEC supply its few steps, and so take the same runs.

Each packet comes with a tag, which its picture carries out of the decoder: frames are recognised, never counted.
"""

cimport cython
from concurrency cimport SEQUENTIAL, atomic_load, next_serial, now
from libc.stdint cimport INT64_MIN

FILLED, HUNGRY, PAUSED, MISSING = STATUS_FILLED, STATUS_HUNGRY, STATUS_PAUSED, STATUS_MISSING
SKIP, UNSHOWN = TAG_SKIP, TAG_UNSHOWN

# Python handles signals only between native calls.
cdef double LONGEST_CALL = 0.1
cdef int64_t setups_made = 0


cdef ColourTags tags_of(colour) except *:
    return ColourTags(colour[0], colour[1], colour[2], colour[3])


cdef class Setup:
    """All that a kind of decoder must know of one section of a stream. It does not change once it is in use."""

    def __cinit__(self, *arguments, **options):
        self.serial = next_serial(&setups_made)
        self.colour = ColourTags(-1, -1, -1, -1)
        self.most_threads = 1

    def assign(self, cache, int64_t owner, colour, *, bint hardware, bint flows, bint deinterlaces):
        """Say which DecoderCache serves it, for whom, and in which colours. Returns the setup.

        With `flows`, a decoder goes from one run straight on to an IDR picture of another, without being drained.
        """
        self.cache, self.owner, self.colour = cache, owner, tags_of(colour)
        self.hardware, self.flows, self.deinterlaces = hardware, flows, deinterlaces
        return self


cdef class Decoder:
    """It can be bound to one setup after another. `sink` is what planned runs convert with."""

    def __cinit__(self, Sink sink=None, *arguments):
        self.sink, self.batch, self.fault_tags = sink, Packets(BATCH), []

    def open(self, Setup setup not None, int threads=1):
        """Bind it and start it. Returns the decoder."""
        with nogil:
            self.bind(setup, threads)
            self.begin(setup.colour)
        self.serial, self.owner, self.threads = setup.serial, setup.owner, threads
        return self

    def start(self):
        """Forget all packets and pictures."""
        self.require_bound()
        with nogil:
            self.begin(self.colour)

    def require_bound(self):
        if not self.serial:
            raise ValueError("the decoder is not open")

    cdef int begin(self, ColourTags colour) except -1 nogil:
        if self.faulted:
            with gil:
                self.take_faults()
        self.position = self.count = 0
        self.ended = self.flushed = self.holding = self.shared_packets = False
        self.previous, self.colour = INT64_MIN, colour
        return self.restart()

    def set_colour(self, *colour):
        self.colour = tags_of(colour)

    @cython.boundscheck(False)
    def push(self, Packets batch not None, const int64_t[::1] tags):
        """Queue packets, once the last ones are used up. Those tagged SKIP never reach the decoder."""
        if tags.shape[0] != batch.count or self.position < self.count:
            raise ValueError("a batch needs a tag for each packet, and a decoder that is hungry")
        self.pushed, self.taught = (batch, tags), True
        self.queue(batch, &tags[0])

    cdef void queue(self, Packets batch, const int64_t *tags) noexcept nogil:
        self.packets, self.count, self.tags, self.position = batch.items, batch.count, tags, 0

    def end(self):
        """No packets follow, so the pictures held back for reordering may come out."""
        self.ended = True

    def take_faults(self):
        """The tags of the packets found damaged since the last call."""
        tags, self.fault_tags, self.faulted = self.fault_tags, [], False
        return tags

    def peek(self):
        """Decode up to the next frame and keep it for `show`. Returns (its tag, FILLED), or why there is none."""
        cdef int status = STATUS_FILLED
        cdef double deadline = now() + LONGEST_CALL
        self.require_bound()
        with nogil:
            self.enter()
            try:
                while status == STATUS_FILLED and not (self.holding and self.held >= 0):
                    self.holding = False
                    status = self.advance(deadline)
            finally:
                self.leave()
        return self.previous, status

    def drop(self):
        """Pass over the frame that `peek` found."""
        self.holding = False

    def show(self, Sink sink not None, uintptr_t destination):
        """Convert the frame that `peek` found, and keep it for further sinks."""
        cdef bint fits
        if not self.holding:
            raise ValueError("the decoder holds no frame")
        with nogil:
            self.enter()
            try:
                fits = self.deliver(sink, destination)
            finally:
                try:
                    self.settle(sink)
                finally:
                    self.leave()
        if not fits:
            raise ValueError("the sink was made for pictures of another size")

    cdef int fill(
        self, Sink sink, const int64_t *wanted, const uint64_t *destinations, int64_t count, int64_t *done
    ) except -1 nogil:
        """Convert the frames with these rising tags to these addresses; say why no more. Those done are complete."""
        cdef int status = STATUS_FILLED
        cdef double deadline = now() + LONGEST_CALL
        done[0] = 0
        self.enter()
        try:
            while done[0] < count and status == STATUS_FILLED:
                if not self.holding:
                    status = self.advance(deadline)
                elif self.held < wanted[done[0]]:
                    self.holding = False
                elif self.held > wanted[done[0]]:
                    status = STATUS_MISSING
                elif not self.deliver(sink, destinations[done[0]]):
                    status = STATUS_UNFIT
                else:
                    self.holding = False
                    done[0] += 1
        finally:
            try:
                self.settle(sink)
            finally:
                self.leave()
        return status

    cdef int advance(self, double deadline) except -1 nogil:
        """Feed packets until a picture comes out."""
        cdef int64_t tag = 0
        cdef int state
        cdef AVPacket *packet
        while True:
            state = self.receive(&tag)
            if state == HAS_PICTURE:
                # The pictures of one packet are shown in a row, so they are numbered on from its tag.
                self.repeats = self.repeats + 1 if self.shared_packets and tag == self.previous >= 0 else 0
                self.previous, self.held, self.holding = tag, tag + self.repeats, True
                return STATUS_FILLED
            if state == DRAINED or self.flushed:
                return STATUS_MISSING
            if (self.cancelled != NULL and atomic_load(self.cancelled, SEQUENTIAL)) or now() > deadline:
                return STATUS_PAUSED
            if self.position < self.count:
                packet, tag = self.packets[self.position], self.tags[self.position]
                self.position += 1
                if tag != TAG_SKIP and packet.size:
                    self.fed += 1
                    self.send(packet, tag)
            elif self.ended:
                self.flushed = True
                self.send(NULL, TAG_UNSHOWN)
            else:
                return STATUS_HUNGRY

    cdef int deliver(self, Sink sink, uintptr_t destination) except -1 nogil:
        cdef mio_picture picture
        picture.height, picture.width = self.height, self.width
        if not sink.accepts(&picture):
            return False
        sink.tag, sink.frame = self.held, NULL
        self.view(sink, &picture)
        if self.colour.matrix >= 0:
            picture.matrix = self.colour.matrix
        if self.colour.full_range >= 0:
            picture.full_range = self.colour.full_range
        if self.colour.transfer >= 0:
            picture.transfer, picture.primaries = self.colour.transfer, self.colour.primaries
        cdef double start = now()
        sink.write(&picture, destination)
        cdef double end = now()
        if self.conversions is not None:
            with gil:
                self.conversions.append((start, end))
        return True

    cdef int fault(self, int64_t tag) except -1 nogil:
        with gil:
            self.fault_tags.append(tag)
        self.faulted = True
        return 0

    # The steps of a back end.

    cdef int fit(self, Setup setup, int threads) noexcept nogil:
        return FIT_NONE

    cdef int bind(self, Setup setup, int threads) except -1 nogil:
        """Get ready for a setup, keeping what can be kept."""
        return 0

    cdef void unbind(self) noexcept nogil:
        """Free all that is large."""

    cdef int64_t held_bytes(self) noexcept nogil:
        """Roughly; and 0 if it is not bound."""
        return 0

    cdef void take_counts(self, int64_t *created, int64_t *reconfigured) noexcept nogil:
        """Add how often that has happened since the last call."""

    cdef int enter(self) except -1 nogil:
        return 0

    cdef void leave(self) noexcept nogil:
        pass

    cdef int restart(self) except -1 nogil:
        return 0

    cdef int send(self, AVPacket *packet, int64_t tag) except -1 nogil:
        """Take a packet, or NULL at the end. Damage is reported with `fault`."""
        return 0

    cdef int receive(self, int64_t *tag) except -1 nogil:
        """Drop the current picture and move to the next, setting `height` and `width`."""
        return DRAINED

    cdef int view(self, Sink sink, mio_picture *picture) except -1 nogil:
        """Say where the current picture's planes are."""
        return 0

    cdef int settle(self, Sink sink) except -1 nogil:
        """Wait for the conversions."""
        return sink.finish()
