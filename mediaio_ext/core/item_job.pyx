"""A job of the scheduler that works on some independent objects side by side."""

from libc.stdlib cimport free, malloc

from mediaio_ext.core.scheduler cimport CORES


cdef class ItemJob(Job):
    """Each item is one task, on one slot. A subclass supplies `work`."""

    def __init__(self, items):
        self.owned = tuple(items)
        self.items = <void **>malloc((len(self.owned) + 1) * sizeof(void *))
        if self.items == NULL:
            raise MemoryError
        for item in self.owned:
            self.items[self.count], self.count = <void *>item, self.count + 1
        self.sides[CORES] = True

    def __dealloc__(self):
        free(self.items)

    cdef int claimable(self, int side, int64_t until) noexcept nogil:
        return self.count - self.begun

    cdef void *claim(self, int side, int *slots, int64_t until) noexcept nogil:
        if self.cancelled or self.begun == self.count:
            return NULL
        self.begun, slots[0] = self.begun + 1, 1
        return self.items[self.begun - 1]

    cdef void release(self, void *task) noexcept nogil:
        self.ended += 1

    cdef bint finished(self, int64_t until) noexcept nogil:
        return self.ended == self.count
