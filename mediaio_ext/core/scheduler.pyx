"""Shares pools of slots, such as the CPU's cores or a GPU's decoders, among queues of jobs. Nothing here takes the GIL.

A thread that waits for a job works on it itself if a slot is free, so a small request involves no other thread. Workers
take up the rest. Other work, such as decoding a pipe, is done by its own thread while that occupies slots.

One mutex guards all of it. No Python code runs while that is held, so a finaliser may cancel a job at any time.
"""

import threading

cimport cython
from concurrency cimport (
    SEQUENTIAL,
    atomic_load,
    atomic_store,
    now,
    pthread_atfork,
    pthread_cond_broadcast,
    pthread_cond_init,
    pthread_cond_signal,
    pthread_cond_timedwait,
    pthread_cond_wait,
    pthread_create,
    pthread_detach,
    pthread_mutex_init,
    pthread_mutex_lock,
    pthread_mutex_unlock,
    pthread_self,
)
from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdint cimport INT64_MAX
from posix.time cimport CLOCK_REALTIME, clock_gettime, timespec


cdef extern from * nogil:
    """
    static _Thread_local int tasks_on_this_thread;
    """
    int tasks_on_this_thread

# The main thread looks for signals this often.
cdef double PATIENCE = 0.1
cdef double KEPT_FOR = 0.005
# Of the jobs that wait for an engine, cores will take some too. Those that engines have begun are half done.
cdef double LEFT_TO_ENGINES = 0.8, HALF_DONE = 0.5
# Waking a thread is a system call, and whoever adds jobs holds the GIL.
cdef int SUMMONED_AT_ONCE = 2
cdef int generation = 0

cdef struct Claim:
    void *job
    void *task
    int side
    int slots
    double began


cdef void count_fork() noexcept nogil:
    global generation
    generation += 1


pthread_atfork(NULL, NULL, count_fork)


cdef int forks() noexcept nogil:
    """How many lie behind this process. A child has none of the threads, and may never get the mutex."""
    return generation


def is_in_task():
    """Whether this thread is at work on a job, and has only been called back into Python."""
    return tasks_on_this_thread > 0


cdef void pause(pthread_cond_t *condition, Scheduler scheduler, double seconds) noexcept nogil:
    cdef timespec until
    clock_gettime(CLOCK_REALTIME, &until)
    until.tv_nsec += <long>(seconds * 1e9)
    until.tv_sec, until.tv_nsec = until.tv_sec + until.tv_nsec // 1000000000, until.tv_nsec % 1000000000
    pthread_cond_timedwait(condition, &scheduler.mutex, &until)


cdef int attend(Scheduler scheduler) except -1 nogil:
    """Let signals in. As the interpreter exits, this is also where a daemon thread ends."""
    if pthread_self() == scheduler.main_thread or atomic_load(&scheduler.stopping, SEQUENTIAL):
        with gil:
            PyErr_CheckSignals()
    return 0


@cython.final
cdef class Scheduler:
    """A process has one."""

    def __cinit__(self):
        pthread_mutex_init(&self.mutex, NULL)
        self.generation, self.main_thread = generation, threading.main_thread().ident

    def stop(self):
        """For the exit: cancel all jobs, and retire the workers. Whoever waits for a later job does its work."""
        with nogil:
            pthread_mutex_lock(&self.mutex)
            atomic_store(&self.stopping, True, SEQUENTIAL)
            while self.starting:  # A new worker needs the interpreter once.
                pthread_mutex_unlock(&self.mutex)
                pthread_mutex_lock(&self.mutex)
            pthread_mutex_unlock(&self.mutex)
        while (job := first_uncancelled(self)) is not None:
            job.cancel(wait=True)


cdef Job first_uncancelled(Scheduler scheduler):
    cdef void *job = NULL
    pthread_mutex_lock(&scheduler.mutex)
    cdef void *queue = scheduler.queues
    while queue != NULL and job == NULL:
        job, queue = (<RunQueue>queue).jobs, (<RunQueue>queue).next
        while job != NULL and (<Job>job).cancelled:
            job = (<Job>job).next
    # The queue's reference lasts only while the job is listed.
    cdef Job held = None if job == NULL else <Job>job
    pthread_mutex_unlock(&scheduler.mutex)
    return held


@cython.final
cdef class SlotPool:
    """`capacity` slots, of which `width` can work at full speed. `peak` is the most tasks that ever held some."""

    def __cinit__(self, Scheduler scheduler not None):
        self.scheduler, self.capacity, self.width = scheduler, 1, 1
        pthread_cond_init(&self.work, NULL)
        pthread_cond_init(&self.vacancy, NULL)
        Py_INCREF(self)  # Its workers never let go.

    def resize(self, int capacity, int width):
        pthread_mutex_lock(&self.scheduler.mutex)
        self.capacity, self.width = capacity, width
        pthread_mutex_unlock(&self.scheduler.mutex)

    @property
    def idle(self):
        pthread_mutex_lock(&self.scheduler.mutex)
        cdef int busy = self.busy
        cdef void *each = self.kept
        while each != NULL:
            busy, each = busy - (<Occupancy>each).slots, (<Occupancy>each).next
        each = self.scheduler.queues
        while each != NULL:
            busy, each = busy + (side_of(<RunQueue>each, self) >= 0), (<RunQueue>each).next
        pthread_mutex_unlock(&self.scheduler.mutex)
        return not busy

    @property
    def queued(self):
        """How many threads wait to occupy slots."""
        pthread_mutex_lock(&self.scheduler.mutex)
        cdef int count = count_of(self.waiting)
        pthread_mutex_unlock(&self.scheduler.mutex)
        return count

    def fair_share(self):
        """The slots that one more task may take."""
        pthread_mutex_lock(&self.scheduler.mutex)
        cdef int share = fair_share(self)
        pthread_mutex_unlock(&self.scheduler.mutex)
        return share


cdef int side_of(RunQueue queue, SlotPool pool) noexcept nogil:
    return CORES if queue.pools[CORES] == <void *>pool else ENGINES if queue.pools[ENGINES] == <void *>pool else -1


cdef int count_of(void *occupancy) noexcept nogil:
    cdef int count = 0
    while occupancy != NULL:
        count, occupancy = count + 1, (<Occupancy>occupancy).next
    return count


cdef int fair_share(SlotPool pool) noexcept nogil:
    cdef int hungry = count_of(pool.waiting)
    cdef void *queue = pool.scheduler.queues
    while queue != NULL:
        hungry += (<RunQueue>queue).waiters > 0 and side_of(<RunQueue>queue, pool) >= 0
        queue = (<RunQueue>queue).next
    return max(min(pool.capacity - pool.busy, pool.capacity // max(hungry, 1)), 1)


cdef void take_slots(SlotPool pool, int slots) noexcept nogil:
    pool.peak = max(pool.peak, pool.busy + 1)
    pool.busy += slots


cdef double longest_pause(SlotPool pool) noexcept nogil:
    return KEPT_FOR if now() < pool.turns_end + KEPT_FOR else PATIENCE


@cython.final
@cython.no_gc_clear
cdef class Occupancy:
    """A context in which this thread holds slots of a pool. It waits for them, for at most `patience` seconds.

    Cores that are taken for a `queue` count towards that queue's limit.

    A pipe enters for each frame, where a job's turn is a whole run. So its own turn lasts as long as it has waited:
    until then, the slots are kept for it for a moment after it leaves.
    """

    cdef SlotPool pool
    cdef RunQueue queue
    cdef void *next
    cdef int slots
    cdef bint granted
    cdef double patience, turn_ends, kept_until

    def __cinit__(self, SlotPool pool not None, int slots=1, double patience=1e9, RunQueue queue=None):
        self.pool, self.slots, self.patience, self.queue = pool, slots, patience, queue

    def __dealloc__(self):
        if self.pool is not None:
            self.turn_ends = 0
            self.leave()

    def __enter__(self):
        cdef Scheduler scheduler = self.pool.scheduler
        cdef double began = now()
        if scheduler.generation != generation:
            return
        pthread_mutex_lock(&scheduler.mutex)
        cdef bint behind_jobs = scheduler.queues != NULL and self.queue is None
        cdef bint granted = unlink(&self.pool.kept, self)
        if not granted:
            append(&self.pool.waiting, self)
            admit(self.pool)
            granted = self.granted
        pthread_mutex_unlock(&scheduler.mutex)
        try:
            with nogil:
                while not granted:
                    attend(scheduler)
                    granted = self.wait(began, behind_jobs)
        except BaseException:
            self.leave()
            raise

    cdef bint wait(self, double began, bint behind_jobs) noexcept nogil:
        pthread_mutex_lock(&self.pool.scheduler.mutex)
        dispatch(self.pool)
        if not self.granted and now() < began + self.patience:
            pause(&self.pool.vacancy, self.pool.scheduler, min(began + self.patience - now(), longest_pause(self.pool)))
        elif not self.granted:
            grant(self.pool, self)
        cdef bint granted = self.granted
        if granted and behind_jobs:
            self.turn_ends = 2 * now() - began
            self.pool.turns_end = max(self.pool.turns_end, self.turn_ends)
        pthread_mutex_unlock(&self.pool.scheduler.mutex)
        return granted

    def __exit__(self, *_):
        self.leave()

    def lend(self, int slots):
        """Let others have its slots, or with a negative number take them back. Its queue still counts them."""
        if self.pool.scheduler.generation != generation:
            return
        pthread_mutex_lock(&self.pool.scheduler.mutex)
        self.pool.busy -= slots
        dispatch(self.pool)
        pthread_mutex_unlock(&self.pool.scheduler.mutex)

    cdef void leave(self) noexcept nogil:
        if self.pool.scheduler.generation != generation:
            return
        pthread_mutex_lock(&self.pool.scheduler.mutex)
        unlink(&self.pool.waiting, self)
        unlink(&self.pool.kept, self)
        if self.granted and now() < self.turn_ends:
            self.kept_until = now() + KEPT_FOR
            append(&self.pool.kept, self)
        elif self.granted:
            self.pool.busy, self.granted = self.pool.busy - self.slots, False
            if self.queue is not None:
                count_cores(self.queue, -self.slots)
            dispatch(self.pool)
        pthread_mutex_unlock(&self.pool.scheduler.mutex)


cdef void count_cores(RunQueue queue, int slots) noexcept nogil:
    queue.busy[CORES] += slots
    call_returning(queue)


cdef void call_returning(RunQueue queue) noexcept nogil:
    if queue.returning and has_core_for_returning(queue):
        pthread_cond_broadcast(&queue.progress)


cdef bint has_core_for_returning(RunQueue queue) noexcept nogil:
    return queue.busy[CORES] - queue.returning < queue.most[CORES]


cdef void append(void **link, Occupancy occupancy) noexcept nogil:
    while link[0] != NULL:
        link = &(<Occupancy>link[0]).next
    link[0], occupancy.next = <void *>occupancy, NULL


cdef bint unlink(void **link, Occupancy occupancy) noexcept nogil:
    while link[0] != NULL and link[0] != <void *>occupancy:
        link = &(<Occupancy>link[0]).next
    if link[0] == NULL:
        return False
    link[0] = occupancy.next
    return True


cdef void grant(SlotPool pool, Occupancy occupancy) noexcept nogil:
    unlink(&pool.waiting, occupancy)
    take_slots(pool, occupancy.slots)
    if occupancy.queue is not None:
        count_cores(occupancy.queue, occupancy.slots)
    occupancy.granted = pool.jobs_turn = True
    pthread_cond_broadcast(&pool.vacancy)


cdef void admit(SlotPool pool) noexcept nogil:
    """Let waiting threads in. They take turns with the jobs that some thread is waiting for."""
    cdef void *kept = pool.kept
    cdef void *following
    while kept != NULL:
        following = (<Occupancy>kept).next
        if (<Occupancy>kept).kept_until < now():
            unlink(&pool.kept, <Occupancy>kept)
            pool.busy, (<Occupancy>kept).granted = pool.busy - (<Occupancy>kept).slots, False
        kept = following
    cdef void *each = pool.waiting
    while each != NULL and pool.busy < pool.capacity and not (pool.jobs_turn and choose(pool, True) != NULL):
        following = (<Occupancy>each).next
        if (<Occupancy>each).queue is None or has_room((<Occupancy>each).queue, CORES):
            grant(pool, <Occupancy>each)
        each = following


cdef bint has_room(RunQueue queue, int side) noexcept nogil:
    return queue.busy[side] < queue.most[side]


cdef void dispatch(SlotPool pool) noexcept nogil:
    """Summon workers for the free slots and their tasks. Each that begins one summons more."""
    cdef pthread_t thread
    cdef int tasks = 0, side, most
    cdef void *queue = pool.scheduler.queues
    admit(pool)
    most = min(pool.capacity - pool.busy, pool.summoned + SUMMONED_AT_ONCE)
    while queue != NULL and tasks < most:
        if (side := side_of(<RunQueue>queue, pool)) >= 0:
            tasks += demand(<RunQueue>queue, side)
        queue = (<RunQueue>queue).next
    while pool.summoned < min(tasks, most) and not pool.scheduler.stopping:
        if pool.idle_workers:
            pool.idle_workers, pool.wakeups = pool.idle_workers - 1, pool.wakeups + 1
            pthread_cond_signal(&pool.work)
        elif pthread_create(&thread, NULL, start_worker, <void *>pool) == 0:
            pthread_detach(thread)
            pool.workers, pool.scheduler.starting = pool.workers + 1, pool.scheduler.starting + 1
        else:
            return  # No more threads are to be had; those that wait do the work.
        pool.summoned += 1


cdef void *choose(SlotPool pool, bint urgent) noexcept nogil:
    """The job to work on next, of all or of those that are waited for. The queue that has least at work comes first."""
    cdef void *queue = pool.scheduler.queues
    cdef void *best = NULL
    cdef void *job
    cdef int side, busy, least = 0
    while queue != NULL:
        side = side_of(<RunQueue>queue, pool)
        if side >= 0 and ((<RunQueue>queue).waiters or not urgent):
            busy = (<RunQueue>queue).busy[side]
            if best == NULL or busy < least or (busy == least and (<RunQueue>queue).served < (<Job>best).queue.served):
                if (job := next_job(<RunQueue>queue, side, urgent)) != NULL:
                    best, least = job, busy
        queue = (<RunQueue>queue).next
    return best


cdef int demand(RunQueue queue, int side) noexcept nogil:
    """About how many tasks it could start."""
    cdef void *job = next_job(queue, side, False)
    cdef int tasks = 0, room = queue.most[side] - queue.busy[side]
    while job != NULL and tasks < room:
        if may_take(<Job>job, side) and (not tasks or not is_shared(<Job>job, side)):
            tasks += (<Job>job).claimable(side, 0)
        job = (<Job>job).next
    return min(tasks, room)


cdef bint may_take(Job job, int side) noexcept nogil:
    return job.sides[side] and not job.cancelled


cdef bint is_shared(Job job, int side) noexcept nogil:
    return side == CORES and job.sides[CORES] and job.sides[ENGINES]


cdef void *next_job(RunQueue queue, int side, bint urgent) noexcept nogil:
    """Jobs are taken in order. But of those that engines may take too, cores take the one that they are least slow at,
    and only if they will be done with it by the time that the engines would."""
    cdef void *job = queue.jobs if has_room(queue, side) else NULL
    cdef void *best = NULL
    cdef double backlog = 0, lowest = 0, own, engine
    cdef bint may_share = (<SlotPool>queue.pools[side]).busy + queue.spare < (<SlotPool>queue.pools[side]).capacity
    while job != NULL:
        own, engine = (<Job>job).seconds[CORES], (<Job>job).seconds[ENGINES]
        if may_take(<Job>job, side) and (<Job>job).claimable(side, (<Job>job).wanted * urgent):
            if not is_shared(<Job>job, side):
                return job
            if may_share and own <= backlog / (<SlotPool>queue.pools[ENGINES]).width + engine:
                if best == NULL or own / engine < 0.9 * lowest:
                    best, lowest = job, own / engine
        if side == CORES and (<Job>job).sides[ENGINES] and not (<Job>job).finished(INT64_MAX):
            backlog += engine * (HALF_DONE if (<Job>job).side >= 0 else LEFT_TO_ENGINES)
        job = (<Job>job).next
    return best


cdef bint begin(SlotPool pool, Job job, int64_t until, Claim *claim) noexcept nogil:
    cdef int side = side_of(job.queue, pool)
    cdef int slots = min(fair_share(pool), job.queue.most[side] - job.queue.busy[side])
    claim[0] = Claim(<void *>job, job.claim(side, &slots, until), side, 0, now())
    if claim.task == NULL:
        return False
    claim.slots, pool.jobs_turn = slots, False
    take_slots(pool, slots)
    job.side, job.sides[not side] = side, False
    job.working, job.queue.busy[side] = job.working + 1, job.queue.busy[side] + slots
    job.queue.served = pool.scheduler.turns = pool.scheduler.turns + 1
    dispatch(pool)
    return True


cdef int perform(Claim *claim, int64_t until) except -1 nogil:
    """It is called with the mutex, and returns with it; but raises without, and then the caller must call `abandon`."""
    global tasks_on_this_thread
    (<Job>claim.job).unlock()
    tasks_on_this_thread += 1
    while (<Job>claim.job).work(claim.task, until):
        attend((<Job>claim.job).queue.scheduler)
    end(claim)
    return 0


cdef void free_slots(SlotPool pool, RunQueue queue, int side, int slots) noexcept nogil:
    pool.busy -= slots
    queue.busy[side] -= slots
    call_returning(queue)


cdef void account(SlotPool pool, Job job, const Claim *claim) noexcept nogil:
    # More tasks than the pool is wide slow each other down, which says nothing of this one.
    job.spent += (now() - claim.began) * min(<double>pool.width / max(pool.busy, 1), 1)
    job.working -= 1
    free_slots(pool, job.queue, claim.side, claim.slots)


cdef void end(Claim *claim) noexcept nogil:
    """It returns with the mutex. The job may be gone by then."""
    global tasks_on_this_thread
    cdef void *job = claim.job
    cdef void *pool = (<Job>job).queue.pools[claim.side]
    tasks_on_this_thread -= 1
    (<Job>job).lock()
    account(<SlotPool>pool, <Job>job, claim)
    (<Job>job).release(claim.task)
    claim.task = NULL
    if (<Job>job).cancelled or is_due(<Job>job):
        (<Job>job).notify()
    if (<Job>job).cancelled and not (<Job>job).working and unlist(<Job>job):
        (<Job>job).unlock()
        (<Job>job).dispose()
        with gil:
            Py_DECREF(<object>job)
        pthread_mutex_lock(&(<SlotPool>pool).scheduler.mutex)


cdef int abandon(Claim *claim, error) except -1:
    """After `perform` has raised."""
    cdef SlotPool pool = <SlotPool>(<Job>claim.job).queue.pools[claim.side]
    try:
        (<Job>claim.job).recover(claim.task, error)
    finally:
        with nogil:
            end(claim)
            dispatch(pool)
            pthread_mutex_unlock(&pool.scheduler.mutex)
    return 0


cdef void *start_worker(void *pool) noexcept nogil:
    serve(pool)
    return NULL


cdef void serve(void *address) noexcept with gil:
    """The thread keeps its Python state, where a task's exception is left."""
    cdef SlotPool pool = <SlotPool>address
    cdef Claim claim
    pthread_mutex_lock(&pool.scheduler.mutex)
    pool.scheduler.starting, pool.summoned = pool.scheduler.starting - 1, pool.summoned - 1
    pthread_mutex_unlock(&pool.scheduler.mutex)
    while True:
        try:
            with nogil:
                work_until_surplus(pool, &claim)
            return
        except BaseException as error:
            abandon(&claim, error)


cdef int work_until_surplus(SlotPool pool, Claim *claim) except -1 nogil:
    cdef void *job
    cdef int64_t until
    pthread_mutex_lock(&pool.scheduler.mutex)
    while True:
        admit(pool)
        job, until = NULL, 0
        # What a thread is waiting for comes before read-ahead.
        if pool.busy < pool.capacity and not pool.scheduler.stopping:
            job = choose(pool, True)
            until = 0 if job == NULL else (<Job>job).wanted
            job = choose(pool, False) if job == NULL else job
        if job != NULL and begin(pool, <Job>job, until, claim):
            perform(claim, 0)
            continue
        # Lending slots to slow sources can leave more workers than slots.
        if pool.idle_workers >= pool.capacity and not pool.scheduler.stopping:
            pool.workers -= 1
            return pthread_mutex_unlock(&pool.scheduler.mutex)
        pool.idle_workers += 1
        while not pool.wakeups:
            pthread_cond_wait(&pool.work, &pool.scheduler.mutex)
        pool.wakeups, pool.summoned = pool.wakeups - 1, pool.summoned - 1


@cython.final
cdef class RunQueue:
    """Jobs in the order in which they are due. They take at most so many cores.

    Those that engines could take leave `spare` cores free, for the threads that feed the engines.
    """

    def __cinit__(self, SlotPool cores, SlotPool engines=None, int most_cores=1 << 20, int spare=0):
        self.owned_pools, self.scheduler = (cores, engines), (engines if cores is None else cores).scheduler
        self.pools[CORES] = NULL if cores is None else <void *>cores
        self.pools[ENGINES] = NULL if engines is None else <void *>engines
        self.most[CORES], self.most[ENGINES], self.spare = most_cores, 1 << 20, spare
        pthread_cond_init(&self.progress, NULL)

    @property
    def inherited(self):
        """Whether this is a forked child, which has none of the workers."""
        return self.scheduler.generation != generation

    def add(self, jobs, bint summon=True, int64_t rank=0):
        """The queue holds each until it is cancelled, as it must be. They go before all of a higher rank.

        Summoning workers can wait if this thread is to drive one, or to add more.
        """
        cdef Job job
        cdef void **link
        for job in jobs:
            if job.queue is not None or any([job.sides[side] and self.pools[side] == NULL for side in range(2)]):
                raise ValueError("a job goes into one queue, which has the pools that it needs")
            Py_INCREF(job)
            pthread_mutex_lock(&self.scheduler.mutex)
            job.queue, job.linked, job.rank = self, True, rank
            if self.jobs == NULL:
                self.next, self.scheduler.queues = self.scheduler.queues, <void *>self
            link = &self.jobs
            while link[0] != NULL and (<Job>link[0]).rank <= rank:
                link = &(<Job>link[0]).next
            job.next, link[0] = link[0], <void *>job
            pthread_mutex_unlock(&self.scheduler.mutex)
        if summon:
            pthread_mutex_lock(&self.scheduler.mutex)
            dispatch_both(self)
            pthread_mutex_unlock(&self.scheduler.mutex)

    def wait(self, int count):
        """Until `wake` has been called; or until its first `count` jobs are finished, unless that is 0."""
        wait_for(self, None, count or -1)

    def wake(self):
        if not self.inherited:
            pthread_mutex_lock(&self.scheduler.mutex)
            self.woken = True
            pthread_cond_broadcast(&self.progress)
            pthread_mutex_unlock(&self.scheduler.mutex)


cdef void dispatch_both(RunQueue queue) noexcept nogil:
    if queue.pools[ENGINES] != NULL:
        dispatch(<SlotPool>queue.pools[ENGINES])
    if queue.pools[CORES] != NULL:
        dispatch(<SlotPool>queue.pools[CORES])


cdef void *first_unfinished(RunQueue queue) noexcept nogil:
    """Of the jobs that `wait` was asked about."""
    cdef void *job = queue.jobs
    cdef int left = queue.awaited
    while job != NULL and left and ((<Job>job).cancelled or (<Job>job).finished(INT64_MAX)):
        job, left = (<Job>job).next, left - (not (<Job>job).cancelled)
    return job if left else NULL


cdef bint is_due(Job job) noexcept nogil:
    """Whether whoever waits has something to see."""
    return job.finished(job.wanted) if job.wanted else job.queue.awaited > 0 and first_unfinished(job.queue) == NULL


cdef int wait_for(RunQueue queue, Job job, int64_t amount) except -1:
    """For a job's first frames, or without one for the queue's first jobs."""
    cdef Claim claim
    cdef void *driven = NULL if job is None else <void *>job
    set_wait(queue, driven, amount)
    claim.task = NULL
    try:
        while True:
            try:
                with nogil:
                    while not work_or_pause(queue, driven, &claim):
                        attend(queue.scheduler)
                return 0
            except BaseException as error:
                if claim.task == NULL:
                    raise
                abandon(&claim, error)
                if not isinstance(error, Exception):
                    raise
    finally:
        set_wait(queue, driven, 0)


cdef void set_wait(RunQueue queue, void *driven, int64_t amount) noexcept nogil:
    pthread_mutex_lock(&queue.scheduler.mutex)
    queue.waiters += 1 if amount else -1
    if driven != NULL:
        (<Job>driven).wanted = amount
    else:
        queue.awaited = amount
    if not amount:
        dispatch_both(queue)
    pthread_mutex_unlock(&queue.scheduler.mutex)


cdef int work_or_pause(RunQueue queue, void *driven, Claim *claim) except -1 nogil:
    """Whether the wait is over."""
    cdef void *job
    cdef void *pool
    cdef bint over, on_engines, paused = False
    pthread_mutex_lock(&queue.scheduler.mutex)
    while True:
        if driven != NULL:
            job, over = driven, (<Job>driven).cancelled or is_due(<Job>driven)
        else:
            job = first_unfinished(queue)
            over, queue.woken = queue.woken or (job == NULL and queue.awaited > 0), False
        if over or paused:
            pthread_mutex_unlock(&queue.scheduler.mutex)
            return over
        on_engines = queue.pools[CORES] == NULL if job == NULL else (<Job>job).sides[ENGINES]
        pool = queue.pools[ENGINES if on_engines else CORES]
        admit(<SlotPool>pool)
        if driven == NULL:
            dispatch_both(queue)
        paused = True
        if (
            job != NULL
            and (driven != NULL or queue.scheduler.stopping or not (<SlotPool>pool).workers)
            and (<SlotPool>pool).busy < (<SlotPool>pool).capacity
            and has_room(queue, side_of(queue, <SlotPool>pool))
            and begin(<SlotPool>pool, <Job>job, (<Job>job).wanted, claim)
        ):
            perform(claim, (<Job>job).wanted)
            paused = now() > claim.began + PATIENCE / 10
        else:
            dispatch_both(queue)
            pause(&queue.progress, queue.scheduler, longest_pause(<SlotPool>pool))


cdef bint unlist(Job job) noexcept nogil:
    """Whether it was listed. The caller then disposes of it, and drops the queue's reference."""
    cdef void **link = &job.queue.jobs
    if not job.linked:
        return False
    while link[0] != <void *>job:
        link = &(<Job>link[0]).next
    link[0], job.linked = job.next, False
    link = &job.queue.scheduler.queues
    while job.queue.jobs == NULL and link[0] != <void *>job.queue:
        link = &(<RunQueue>link[0]).next
    if job.queue.jobs == NULL:
        link[0] = job.queue.next
    return True


cdef class Job:
    """Work that comes in tasks. `side` is the pool that has taken it, or -1, and `spent` the seconds of its slots."""

    def __cinit__(self, *arguments, **options):
        self.side = -1

    def drive(self, int64_t until=INT64_MAX):
        """Help with it until so much of it is done, or it has failed or been cancelled."""
        if self.queue is None or until < 1:
            raise ValueError("a job is driven in a queue, and for some way")
        wait_for(self.queue, self, until)

    @property
    def is_cancelled(self):
        return atomic_load(&self.cancelled, SEQUENTIAL) != 0

    @property
    def is_finished(self):
        self.lock()
        cdef bint finished = self.finished(INT64_MAX)
        self.unlock()
        return finished

    def cancel(self, *, bint wait):
        """Stop the work and free what it holds. After waiting, nothing more is written."""
        if self.queue is None or self.queue.inherited:
            self.cancelled = True
            return
        self.lock()
        atomic_store(&self.cancelled, True, SEQUENTIAL)
        self.notify()
        # A task that is stuck in its source will see the flag before it writes again. A finaliser may run in any task.
        wait = wait and self.working > self.reading and not tasks_on_this_thread
        cdef bint unlisted = not self.working and unlist(self)
        self.unlock()
        if wait:
            with nogil:
                self.lock()
                while self.working > self.reading:
                    pause(&self.queue.progress, self.queue.scheduler, PATIENCE / 2)
                self.unlock()
        if unlisted:
            self.dispose()
            Py_DECREF(self)

    cdef void lock(self) noexcept nogil:
        pthread_mutex_lock(&self.queue.scheduler.mutex)

    cdef void unlock(self) noexcept nogil:
        pthread_mutex_unlock(&self.queue.scheduler.mutex)

    cdef void notify(self) noexcept nogil:
        pthread_cond_broadcast(&self.queue.progress)

    cdef void offer(self) noexcept nogil:
        """With the mutex, when there is more to claim."""
        dispatch_both(self.queue)

    cdef void lend(self, int slots) noexcept nogil:
        """Free a task's slots while it waits for its source, or with a negative number take them back.

        It then waits until its queue is within its limit of cores, or a loader's remote clips would all be decoded at
        once, and all be late. Meanwhile the slots count as busy, so that no new task gets ahead of it.
        """
        self.lock()
        free_slots(<SlotPool>self.queue.pools[self.side], self.queue, self.side, slots)
        if slots < 0 and self.side == CORES:
            self.queue.returning -= slots
            while not (self.cancelled or has_core_for_returning(self.queue)):
                pause(&self.queue.progress, self.queue.scheduler, PATIENCE)
            self.queue.returning += slots
        self.reading += 1 if slots > 0 else -1
        self.offer()
        self.unlock()

    # What a kind of job supplies. All but `work`, `recover` and `dispose` are called with the mutex. `until` is how far
    # somebody waits for it, or 0 for as far as it can go.

    cdef int claimable(self, int side, int64_t until) noexcept nogil:
        """How many tasks could make progress now."""
        return 0

    cdef void *claim(self, int side, int *slots, int64_t until) noexcept nogil:
        """One of them, or NULL. It is offered `slots`, and says how many it takes."""
        return NULL

    cdef int work(self, void *task, int64_t until) except -1 nogil:
        """1 if the task has only paused, as it must every 0.1 s."""
        return 0

    cdef int recover(self, void *task, error) except -1:
        """`work` has raised. The job keeps the error, or makes the task ready for another try."""
        return 0

    cdef void release(self, void *task) noexcept nogil:
        pass

    cdef bint finished(self, int64_t until) noexcept nogil:
        return True

    cdef void dispose(self) noexcept nogil:
        """Once, when it has been cancelled and no task is at work."""
        pass
