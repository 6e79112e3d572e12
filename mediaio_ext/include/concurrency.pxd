from libc.stdint cimport int64_t
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec


cdef extern from "<pthread.h>" nogil:
    ctypedef unsigned long pthread_t
    ctypedef struct pthread_mutex_t:
        pass
    ctypedef struct pthread_cond_t:
        pass
    int pthread_create(pthread_t *, const void *, void *(*)(void *) noexcept nogil, void *)
    int pthread_detach(pthread_t)
    pthread_t pthread_self()
    int pthread_atfork(void (*)() noexcept nogil, void (*)() noexcept nogil, void (*)() noexcept nogil)
    int pthread_mutex_init(pthread_mutex_t *, const void *)
    int pthread_mutex_lock(pthread_mutex_t *)
    int pthread_mutex_unlock(pthread_mutex_t *)
    int pthread_cond_init(pthread_cond_t *, const void *)
    int pthread_cond_wait(pthread_cond_t *, pthread_mutex_t *)
    int pthread_cond_timedwait(pthread_cond_t *, pthread_mutex_t *, const timespec *)
    int pthread_cond_signal(pthread_cond_t *)
    int pthread_cond_broadcast(pthread_cond_t *)


cdef extern from * nogil:
    enum:
        SEQUENTIAL "__ATOMIC_SEQ_CST"
    int atomic_add "__atomic_add_fetch"(int *, int, int)
    int64_t atomic_add_wide "__atomic_add_fetch"(int64_t *, int64_t, int)
    int atomic_or "__atomic_or_fetch"(int *, int, int)
    int atomic_load "__atomic_load_n"(const int *, int)
    void atomic_store "__atomic_store_n"(int *, int, int)
    bint atomic_replace "__sync_bool_compare_and_swap"(int *, int, int)


cdef inline int64_t next_serial(int64_t *made) noexcept nogil:
    """A number from 1 up, which no other thread gets."""
    return atomic_add_wide(made, 1, SEQUENTIAL)


cdef inline double now() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + time.tv_nsec * 1e-9
