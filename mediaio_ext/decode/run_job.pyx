"""Carries out a plan: reads each run's packets, feeds them to a decoder and converts its frames, without the GIL.

Python is called only for what it has to judge or fetch. It supplies those methods in a subclass.
"""

import numpy as np

cimport cython
from concurrency cimport SEQUENTIAL, atomic_load, now
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc, free

from mediaio_ext.convert.sink cimport Plan, Sink
from mediaio_ext.core.scheduler cimport ENGINES, Job
from mediaio_ext.decode.decoder cimport (
    STATUS_HUNGRY,
    STATUS_MISSING,
    STATUS_UNFIT,
    TAG_SKIP,
    TAG_UNSHOWN,
    Decoder,
    Setup,
)
from mediaio_ext.decode.decoder_cache cimport DecoderCache, Sequel
from mediaio_ext.demux.packet_table cimport Cursor, Findings, PacketTable, Run, Runs, count_up_to, integers
from mediaio_ext.io.bytestream cimport CallbackGuard

from mediaio_ext.core.errors import DriverError

cdef enum:
    # A waiting thread hears of a worker's progress after at most this many frames.
    STEP = 32
    # Past its last wanted frame, an open-ended run reads only this many packets at a time.
    READ_ON = 8
    REMEMBERED = 1024
    LONGEST_STRETCH = 1024

cdef double LONGEST_WORK = 0.05


@cython.final
cdef class Task:
    """One decoder's way through consecutive runs. It has settled the wanted frames before place `at`."""

    cdef void *decoder
    cdef void *cache
    cdef CallbackGuard guard
    cdef Sink guest
    cdef Setup setup
    cdef int64_t run, feeding, run_stop, end, guest_target
    cdef int slots
    cdef bint active, working, failed, placed, flows
    cdef bint disposable[REMEMBERED]
    cdef readonly int64_t at
    cdef readonly int threads
    cdef readonly bint alone, hardware
    cdef public bint watched
    """Its job is to judge every step."""
    cdef public object notes
    """The job's own, until the task has ended."""

    cdef Decoder current(self):
        if self.decoder == NULL:
            raise ValueError("the task has no decoder")
        return <Decoder>self.decoder

    @property
    def place(self):
        """The entry point that it is fed from, the first frame that gives, and the next packet."""
        cdef Cursor cursor = self.current().cursor
        return cursor.first, cursor.first_frame, cursor.next

    def take_faults(self):
        return self.current().take_faults()

    def was_disposable(self, int64_t packet):
        cdef int64_t following = self.current().cursor.next
        return max(following - REMEMBERED, 0) <= packet < following and self.disposable[packet % REMEMBERED]

    def restart(self, Setup setup=None, *, bint alone=False, bint healthy=True):
        """Go back to the entry point of the next frame, perhaps with another kind of decoder.

        With `alone`, that frame is decoded no further than it needs, and the task then starts again for the others.
        """
        self.placed, self.flows, self.alone = False, False, alone
        if setup is not None:
            self.let_go(healthy)
            self.setup = setup

    cdef void let_go(self, bint healthy) noexcept nogil:
        if self.decoder != NULL:
            (<DecoderCache>self.cache).give_back(self.decoder, healthy)
        self.decoder, self.placed = NULL, False


cdef bint can_resume(Task task, int64_t limit) noexcept nogil:
    return task.active and not (task.working or task.failed) and task.at < limit


cdef class RunJob(Job):
    """Decodes the frames of `runs`, as far as `provide` has given them memory.

    `targets` has for each frame the number of its plan, or is None for the first. A picture is converted by that plan
    if it is for its size, and otherwise by a sink from `self.sink(target, height, width)`. A frame that is wanted
    several times is decoded once.
    With `open_ended`, the last run does not drain its decoder, which is parked for a later request to go on from.
    With `undrained`, no run does so while its section has more packets.
    """

    cdef Runs runs
    cdef PacketTable table
    cdef tuple plans
    cdef list tasks, setups
    cdef object address_array, target_array
    cdef void **slots
    cdef void **section_setups
    cdef void **target_plans
    cdef const int64_t *wanted_frames
    cdef const int64_t *targets
    cdef uint64_t *addresses
    cdef int64_t count, next_run, chain
    cdef int task_count, fences, fences_passed
    cdef int widths[2]
    cdef int threads[2]
    cdef bint open_ended, undrained, watched, traced
    cdef readonly int64_t room
    cdef readonly object states
    cdef readonly list errors
    """Each failure, after the place of the first frame that it has cost."""

    def __init__(
        self, Runs runs not None, plans, targets, *, bint open_ended, bint undrained, bint watched, bint traced
    ):
        cdef Plan plan
        cdef int64_t count, i
        if self.runs is not None or not runs.count:
            raise ValueError("a job is made once, for some runs")
        self.runs, self.table, self.plans = runs, runs.table, tuple(plans)
        self.open_ended, self.undrained, self.watched, self.traced = open_ended, undrained, watched, traced
        self.wanted_frames = integers(runs.frames, &self.count)
        self.states, self.address_array = np.zeros(self.count, np.uint8), np.zeros(self.count, np.uint64)
        self.addresses = <uint64_t *>integers(self.address_array, &self.count)
        self.tasks, self.setups, self.errors = [], [], []
        self.section_setups = <void **>calloc(
            2 * self.table.sections + runs.count + len(self.plans) + 1, sizeof(void *)
        )
        if self.section_setups == NULL:
            raise MemoryError
        self.slots = self.section_setups + 2 * self.table.sections
        self.target_plans = self.slots + runs.count
        for i, plan in enumerate(self.plans):
            self.target_plans[i] = NULL if plan is None else <void *>plan
        if targets is not None:
            self.target_array = np.array(targets, np.int64)
            if self.target_array.shape != (self.count,) or not 0 <= targets.min() <= targets.max() < len(self.plans):
                raise ValueError("each frame needs the number of a plan")
            self.targets = integers(self.target_array, &count)

    def __dealloc__(self):
        free(self.section_setups)

    def allow(self, int side, setups, int width, int threads, double seconds=1):
        """Let a pool take it: with a setup for each of the plan's sections, in so many runs at once, each on up to so
        many threads. `seconds` is a guess at what it costs there."""
        cdef Task task
        if self.queue is not None or self.runs is None or side not in (0, 1) or width < 1:
            raise ValueError("a job is allowed its pools before it is queued")
        self.sides[side], self.threads[side], self.seconds[side] = True, threads, seconds
        self.widths[side] = width = min(width, self.runs.count)
        self.set_setups(side, setups)
        # Each decoder should get one chain of runs, and each chain be short enough to even out the ends.
        if side == ENGINES or not self.chain:
            self.chain = min((self.runs.packets + width - 1) // width, 64)
        while self.task_count < width:
            task = Task()
            task.guard = CallbackGuard(self.table.content)
            self.tasks.append(task)
            self.slots[self.task_count], self.task_count = <void *>task, self.task_count + 1

    def set_setups(self, int side, setups):
        """They serve the tasks that start from now on."""
        cdef Setup setup
        cdef int64_t place
        for section, setup in zip(self.runs.sections, setups, strict=True):
            if setup is None or not isinstance(setup.cache, DecoderCache):
                raise ValueError("a setup needs its cache")
            self.setups.append(setup)
            place = 2 * section + (side > 0)
            if self.queue is not None:
                self.lock()
            self.section_setups[place] = <void *>setup
            if self.queue is not None:
                self.unlock()

    def provide(self, addresses, bint fenced=False):
        """Give the next frames their addresses. With `fenced`, `self.await_memory()` comes before any is written."""
        cdef int64_t count, i
        cdef const int64_t *given = integers(addresses, &count)
        if count > self.count - self.room:
            raise ValueError("there are more addresses than frames")
        for i in range(count):
            self.addresses[self.room + i] = given[i]
        if self.queue is not None:
            self.lock()
        self.room, self.fences = self.room + count, self.fences + fenced
        if self.queue is not None:
            self.unlock()

    # What the scheduler asks.

    cdef int64_t limit(self, int64_t until) noexcept nogil:
        return min(until, self.room) if until else self.room

    cdef void *resumable(self, int64_t limit) noexcept nogil:
        cdef void *best = NULL
        cdef void *task
        cdef int i
        for i in range(self.task_count):
            task = self.slots[i]
            if can_resume(<Task>task, limit):
                best, limit = task, (<Task>task).at
        return best

    cdef int claimable(self, int side, int64_t until) noexcept nogil:
        cdef int64_t limit = self.limit(until)
        cdef int i, waiting = 0, unused = 0, starting = 0
        cdef void *task
        for i in range(self.widths[side]):
            task = self.slots[i]
            unused += not (<Task>task).active
            waiting += can_resume(<Task>task, limit)
        while starting < min(unused, self.runs.count - self.next_run):
            if self.runs.items[self.next_run + starting].offset >= limit:
                break
            starting += 1
        return waiting + starting

    cdef void *claim(self, int side, int *slots, int64_t until) noexcept nogil:
        if self.cancelled or not self.claimable(side, until):
            return NULL
        cdef void *task = self.resumable(self.limit(until))
        cdef int i = 0
        if task == NULL:
            while (<Task>self.slots[i]).active:
                i += 1
            task = self.slots[i]
            self.assign(<Task>task, side, min(self.threads[side], 2 * slots[0] if slots[0] > 1 else 1))
        (<Task>task).working, slots[0] = True, (<Task>task).slots
        return task

    cdef void assign(self, Task task, int side, int threads) noexcept nogil:
        cdef const Run *runs = self.runs.items
        cdef int64_t stop = self.next_run + 1, packets = runs[self.next_run].stop - runs[self.next_run].first
        task.flows = (<Setup>self.section_setups[2 * runs[self.next_run].section + side]).flows
        while task.flows and stop < self.runs.count and runs[stop].section == runs[stop - 1].section:
            packets += runs[stop].stop - runs[stop].first
            if packets > self.chain or runs[stop].first < runs[stop - 1].stop:
                break
            stop += 1
        task.run, task.run_stop, self.next_run = self.next_run, stop, stop
        task.at, task.end = runs[task.run].offset, runs[stop - 1].end
        # FFmpeg's frame threads spend much of their time waiting for each other.
        task.threads, task.slots, task.active, task.watched = threads, (threads + 1) // 2, True, self.watched

    cdef void release(self, void *task) noexcept nogil:
        (<Task>task).working = False
        (<Task>task).active = (<Task>task).at < (<Task>task).end or (<Task>task).failed

    cdef bint finished(self, int64_t until) noexcept nogil:
        """A request is over only when its decoders have been given back."""
        cdef bint settled = self.next_run == self.runs.count or self.runs.items[self.next_run].offset >= until
        cdef void *task
        cdef int i
        for i in range(self.task_count):
            task = self.slots[i]
            if (<Task>task).failed and (<Task>task).at < until:
                return True
            if (<Task>task).active and (until >= self.count or (<Task>task).at < min(until, (<Task>task).end)):
                settled = False
        return settled

    cdef void dispose(self) noexcept nogil:
        cdef int i
        for i in range(self.task_count):
            (<Task>self.slots[i]).let_go(not (<Task>self.slots[i]).watched)

    cdef int recover(self, void *raw, error) except -1:
        cdef Task task = <Task>raw
        if task.decoder != NULL:
            task.current().conversions = None
        try:
            if self.mend(task, error):
                return 0
        except BaseException as other:
            error = other
        task.let_go(task.hardware and not isinstance(error, DriverError))
        self.errors.append((task.at, error))
        self.lock()
        task.failed = True
        self.unlock()
        return 0

    cdef int work(self, void *raw, int64_t until) except -1 nogil:
        return self.work_on(<Task>raw, until)

    cdef int work_on(self, Task task, int64_t until) except -1 nogil:
        cdef double deadline = now() + LONGEST_WORK
        cdef int64_t stop, done = 0
        cdef int fences, passed = 0
        while True:
            self.lock()
            self.fences_passed = passed = max(self.fences_passed, passed)
            task.at += done
            if done and not until and task.at >= self.wanted > task.at - done:
                self.notify()
            stop, fences = min(task.end, self.limit(until)), self.fences
            self.unlock()
            if task.at == task.end:
                return self.conclude(task)
            if task.at >= stop or atomic_load(&self.cancelled, SEQUENTIAL):
                return 0
            if now() > deadline:
                return 1
            if fences > passed:
                with gil:
                    self.await_memory()
                passed = fences
            done = self.step(task, stop if until else min(stop, task.at + STEP))

    cdef int conclude(self, Task task) except -1 nogil:
        if task.decoder != NULL:
            (<Decoder>task.decoder).cursor.last_frame = self.wanted_frames[task.end - 1]
            (<Decoder>task.decoder).parked = (
                self.open_ended and task.end == self.count and task.placed and not task.watched and task.setup is None
            )
        task.let_go(not task.watched or task.hardware)
        if task.guest is not None or task.setup is not None or task.notes is not None:
            with gil:
                task.guest = task.setup = task.notes = None
        task.alone = False
        return 0

    cdef int64_t step(self, Task task, int64_t stop) except -1 nogil:
        """Work for a moment on the task's next frames, and return how many are settled."""
        while task.at >= self.runs.items[task.run].end:
            task.run += 1
            task.placed &= task.feeding >= task.run
        if not task.placed:
            self.place(task)
        cdef int64_t count = 1 if task.alone else min(stop, self.runs.items[task.run].end) - task.at
        return self.decode(task, <Decoder>task.decoder, self.stretch(task.at, min(count, LONGEST_STRETCH)))

    cdef int64_t stretch(self, int64_t at, int64_t most) noexcept nogil:
        """How many frames from place `at` on have one target and rise strictly, as one `fill` needs."""
        cdef int64_t i
        for i in range(at + 1, at + most):
            if self.wanted_frames[i] == self.wanted_frames[i - 1] or self.target_at(i) != self.target_at(at):
                return i - at
        return most

    cdef inline int64_t target_at(self, int64_t at) noexcept nogil:
        return 0 if self.targets == NULL else self.targets[at]

    cdef int place(self, Task task) except -1 nogil:
        """Have a decoder stand at the entry point of the task's next frame."""
        cdef const Run *run = &self.runs.items[task.run]
        cdef Sequel sequel = Sequel(self.table.serial, self.wanted_frames[task.at], run)
        cdef bint may_go_on = task.at == 0 and task.setup is None and not task.watched
        self.lock()
        cdef void *setup = self.section_setups[2 * run.section + self.side]
        self.unlock()
        setup = setup if task.setup is None else <void *>task.setup
        if task.decoder != NULL and task.cache != <void *>(<Setup>setup).cache:
            task.let_go(True)
        task.threads, task.hardware = min(task.threads, (<Setup>setup).most_threads), (<Setup>setup).hardware
        task.feeding = task.run
        if task.decoder == NULL:
            task.cache = <void *>(<Setup>setup).cache
            task.decoder = (<DecoderCache>task.cache).take(<Setup>setup, task.threads, &sequel if may_go_on else NULL)
        return self.bind(task, <Decoder>task.decoder, <Setup>setup)

    cdef int bind(self, Task task, Decoder decoder, Setup setup) except -1 nogil:
        cdef int64_t entry = self.table.entry_of(self.wanted_frames[task.at])
        if decoder.parked:
            decoder.parked, task.threads = False, decoder.threads
        else:
            decoder.bind(setup, task.threads)
            decoder.serial, decoder.owner = setup.serial, setup.owner
            decoder.begin(setup.colour)
            self.table.enter(&decoder.cursor, self.table.entry_packets[entry], self.table.entry_frames[entry])
        decoder.shared_packets, decoder.cancelled, task.placed = self.table.shared_packets, &self.cancelled, True
        return 0

    cdef int64_t decode(self, Task task, Decoder decoder, int64_t count) except -1 nogil:
        cdef int64_t done = 0, target = self.target_at(task.at), following = task.at + count
        cdef void *plan = self.target_plans[target]
        cdef double began = now()
        if task.guest is not None and task.guest_target != target:
            with gil:
                task.guest = None
        cdef void *sink = <void *>task.guest
        if task.guest is None and plan != NULL:
            decoder.sink.use(<Plan>plan)
            sink = <void *>decoder.sink
        elif task.guest is None:
            sink = <void *>NO_SINK
        if self.traced:
            with gil:
                decoder.conversions = []
        cdef int status = decoder.fill(<Sink>sink, self.wanted_frames + task.at, self.addresses + task.at, count, &done)
        if done == count and following < task.end and self.wanted_frames[following] == decoder.held:
            decoder.holding = True  # The picture stays until the decoder is asked for the next.
        if self.traced:
            with gil:
                self.trace("decode", task.hardware, began, decoder.conversions)
                decoder.conversions = None
        if decoder.faulted or status == STATUS_MISSING or task.watched:
            with gil:
                done = within(self.judge(task, done, status == STATUS_MISSING), count)
        if task.alone and done and task.placed:
            task.alone = task.placed = False
        if not task.placed or atomic_load(&self.cancelled, SEQUENTIAL):
            return done
        if status == STATUS_UNFIT:
            with gil:
                task.guest, task.guest_target = self.sink(target, decoder.height, decoder.width), target
        elif status == STATUS_HUNGRY:
            self.feed(task, decoder, task.at + done)
        return done

    cdef int feed(self, Task task, Decoder decoder, int64_t at) except -1 nogil:
        cdef const Run *run = &self.runs.items[task.feeding]
        cdef Cursor cursor = decoder.cursor
        cdef Findings found
        cdef int64_t first, packet, frame, among, stop = run.stop
        cdef bint going_on = (self.undrained or (self.open_ended and run.end == self.count)) and not task.alone
        cdef bint flowing = False
        if task.alone:
            stop = self.table.stop_for(self.wanted_frames[at])
        elif going_on:
            stop = max(stop, min(cursor.next + READ_ON, self.table.section_end(run.section)))
        if cursor.next >= stop and task.flows and not task.watched and task.feeding + 1 < task.run_stop and (
            run[1].first >= cursor.next
        ):
            run += 1
            stop, flowing, going_on = run.stop, True, self.open_ended and run.end == self.count
            self.table.enter(&cursor, run.first, run.first_frame)
        if (first := cursor.next) < stop:
            self.read(task, decoder, &cursor, stop, &found)
        if first >= stop or (flowing and not found.restarts):
            decoder.ended = True
            return 0
        for packet in range(first, cursor.next):
            frame, task.disposable[packet % REMEMBERED] = self.table.frame_of[packet], found.disposable[packet - first]
            among = count_up_to(self.wanted_frames + run.offset, run.end - run.offset, frame)
            if found.disposable[packet - first] and not (among and self.wanted_frames[run.offset + among - 1] == frame):
                # Frames after the run's last are kept, so that a later request can go on to them.
                if not (going_on and among == run.end - run.offset):
                    decoder.batch_tags[packet - first] = TAG_SKIP
                    continue
            decoder.batch_tags[packet - first] = frame if frame >= cursor.first_frame else TAG_UNSHOWN - packet
        decoder.cursor, decoder.taught, task.feeding = cursor, decoder.taught or found.teaches, task.feeding + flowing
        decoder.queue(decoder.batch, decoder.batch_tags)
        return 0

    cdef int read(self, Task task, Decoder decoder, Cursor *cursor, int64_t stop, Findings *found) except -1 nogil:
        cdef double began = now()
        if self.table.remote:
            self.lend(task.slots)
        try:
            self.table.read(cursor, stop, decoder.batch, task.guard, found)
        finally:
            if self.table.remote:
                self.lend(-task.slots)
        if self.traced:
            with gil:
                self.trace("demux", task.hardware, began, [])
        return 0


# It accepts no picture.
cdef Sink NO_SINK = Sink()


cdef int64_t within(int64_t done, int64_t count) except -1:
    if not 0 <= done <= count:
        raise ValueError("more frames are settled than were asked for")
    return done
