from concurrency cimport pthread_cond_t, pthread_mutex_t, pthread_t
from libc.stdint cimport int64_t

cdef enum:
    # A queue's two pools. A job that either may take has both sides.
    CORES = 0
    ENGINES = 1


cdef class Scheduler:
    cdef pthread_mutex_t mutex
    cdef pthread_t main_thread
    cdef void *queues
    cdef int64_t turns
    cdef int generation, starting, stopping


cdef class SlotPool:
    cdef Scheduler scheduler
    cdef pthread_cond_t work, vacancy
    cdef void *waiting
    cdef void *kept
    cdef int busy, workers, idle_workers, summoned, wakeups
    cdef bint jobs_turn
    cdef double turns_end
    cdef readonly int capacity, width, peak


cdef class RunQueue:
    cdef Scheduler scheduler
    cdef tuple owned_pools
    cdef void *pools[2]
    cdef int most[2]
    cdef int busy[2]
    cdef pthread_cond_t progress
    cdef void *next
    cdef void *jobs
    cdef int64_t served
    cdef int waiters, awaited, spare, returning
    cdef bint woken


cdef class Job:
    cdef readonly RunQueue queue
    cdef void *next
    cdef bint sides[2]
    cdef double seconds[2]
    cdef int working, reading, cancelled
    cdef bint linked
    cdef int64_t wanted, rank
    cdef readonly int side
    cdef readonly double spent

    cdef void lock(self) noexcept nogil
    cdef void unlock(self) noexcept nogil
    cdef void notify(self) noexcept nogil
    cdef void offer(self) noexcept nogil
    cdef void lend(self, int slots) noexcept nogil

    cdef int claimable(self, int side, int64_t until) noexcept nogil
    cdef void *claim(self, int side, int *slots, int64_t until) noexcept nogil
    cdef int work(self, void *task, int64_t until) except -1 nogil
    cdef int recover(self, void *task, error) except -1
    cdef void release(self, void *task) noexcept nogil
    cdef bint finished(self, int64_t until) noexcept nogil
    cdef void dispose(self) noexcept nogil


cdef int forks() noexcept nogil
