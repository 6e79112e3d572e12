"""The decode loop. Software and NVDEC supply its few steps, and so take the same runs.

Each packet comes with a tag, which its picture carries out of the decoder: frames are recognised, never counted.
"""

cimport cython
from libc.stdint cimport INT64_MIN, uint64_t

cdef enum:
    STATUS_FILLED
    STATUS_HUNGRY
    STATUS_PAUSED
    STATUS_MISSING
    STATUS_UNFIT
    TAG_ANY = -1

# Why `fill` returned: every slot is filled; it needs `push` or `end`; it was cancelled or its time is up;
# the next wanted frame did not come; the next picture, of `height` and `width`, needs another sink.
FILLED, HUNGRY, PAUSED, MISSING, UNFIT = STATUS_FILLED, STATUS_HUNGRY, STATUS_PAUSED, STATUS_MISSING, STATUS_UNFIT
SKIP, UNSHOWN, ANY = TAG_SKIP, TAG_UNSHOWN, TAG_ANY

# Python handles signals only between native calls.
cdef double LONGEST_CALL = 0.1


cdef class Decoder:
    def start(self, int matrix=-1, int full_range=-1):
        """Forget all packets and pictures. A colour setting of -1 is taken from each picture."""
        self.batch, self.position, self.fault_tags = Packets(0), 0, []
        self.ended = self.flushed = self.holding = self.cancelled = False
        self.previous = INT64_MIN
        self.set_colour(matrix, full_range)
        with nogil:
            self.restart()

    def set_colour(self, int matrix, int full_range):
        self.matrix, self.full_range = matrix, full_range

    def push(self, Packets batch not None, const int64_t[::1] tags):
        """Queue packets, once the last ones are used up. Those tagged SKIP never reach the decoder."""
        if tags.shape[0] != batch.count or self.batch is None or self.position < self.batch.count:
            raise ValueError("a batch needs a tag for each packet, and a started decoder that is hungry")
        self.batch, self.tags, self.position = batch, tags, 0

    def end(self):
        """No packets follow, so the pictures held back for reordering may come out."""
        self.ended = True

    def take_faults(self):
        """The tags of the packets found damaged since the last call."""
        tags, self.fault_tags = self.fault_tags, []
        return tags

    def peek(self):
        """Decode up to the next frame and keep it for `fill`. Returns (its tag, FILLED), or why there is none."""
        cdef int status = STATUS_FILLED
        cdef double deadline = now() + LONGEST_CALL
        if self.batch is None:
            raise ValueError("the decoder has not been started")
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

    @cython.boundscheck(False)
    def fill(self, Sink sink, const int64_t[::1] wanted, const uint64_t[::1] destinations):
        """Convert the frames with these rising tags to these addresses, and return (how many, why not more).

        A wanted tag of ANY takes the next frame. The frames counted are complete on return.
        """
        cdef Py_ssize_t done = 0
        cdef int status = STATUS_FILLED
        cdef double deadline = now() + LONGEST_CALL
        if wanted.shape[0] != destinations.shape[0] or self.batch is None:
            raise ValueError("fill needs a destination for each frame, and a started decoder")
        with nogil:
            self.enter()
            try:
                while done < wanted.shape[0] and status == STATUS_FILLED:
                    if not self.holding:
                        status = self.advance(deadline)
                    elif self.held < 0 or self.held < wanted[done]:
                        self.holding = False
                    elif wanted[done] != TAG_ANY and self.held > wanted[done]:
                        status = STATUS_MISSING
                    elif not self.deliver(sink, destinations[done]):
                        status = STATUS_UNFIT
                    else:
                        self.holding = False
                        done += 1
            finally:
                try:
                    self.settle(sink)
                finally:
                    self.leave()
        return done, status

    @cython.boundscheck(False)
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
            if self.cancelled or now() > deadline:
                return STATUS_PAUSED
            if self.position < self.batch.count:
                packet, tag = self.batch.items[self.position], self.tags[self.position]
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
        if sink is None or not sink.accepts(&picture):
            return False
        sink.tag, sink.frame = self.held, NULL
        self.view(sink, &picture)
        if self.matrix >= 0:
            picture.matrix = self.matrix
        if self.full_range >= 0:
            picture.full_range = self.full_range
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
        return 0

    # The steps of a back end.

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
        return 0 if sink is None else sink.finish()
