"""Decoders kept for reuse. Workers take them, bind them to a stream and give them back without the GIL.

A decoder is *warm* while it holds its codec's context or its hardware session, and *parked* while it waits in
mid-stream for its reader's next request. Only so many stay so. The others are emptied, but keep their sinks.
"""

cimport cython
from concurrency cimport next_serial, pthread_mutex_init, pthread_mutex_lock, pthread_mutex_unlock
from cpython.ref cimport Py_DECREF, Py_INCREF

from mediaio_ext.core.scheduler cimport forks
from mediaio_ext.decode.decoder cimport FIT_EMPTY, FIT_READY, Decoder

cdef enum:
    MOST_PARKED = 16
    # In place of an owner.
    BEYOND_LIMITS = -1
    EVERYBODY = -2

cdef int64_t owners_made = 0


cdef bint is_on_its_way(Decoder decoder, const Sequel *sequel) noexcept nogil:
    """Whether going on to a run costs no more than starting it afresh."""
    return (
        decoder.cursor.table == sequel.table
        and decoder.cursor.section == sequel.run.section
        and decoder.cursor.last_frame < sequel.frame
        and sequel.run.first <= decoder.cursor.next
        and (not decoder.ended or sequel.run.stop <= decoder.cursor.next)
    )


@cython.final
cdef class DecoderCache:
    """`make` gives a new, unbound decoder. Those that are idle at exit are never freed, as the driver may be gone."""

    def __cinit__(self, make, int most_warm, int64_t most_bytes):
        self.make, self.most_warm, self.most_bytes, self.generation = make, most_warm, most_bytes, forks()
        pthread_mutex_init(&self.mutex, NULL)

    cdef void *remove(self, int place) noexcept nogil:
        cdef void *decoder = self.idle[place]
        cdef int i
        self.count -= 1
        for i in range(place, self.count):
            self.idle[i] = self.idle[i + 1]
        return decoder

    cdef bint put(self, void *decoder) noexcept nogil:
        """The least recently used come first."""
        pthread_mutex_lock(&self.mutex)
        cdef bint room = self.count < MOST_LISTED
        if room:
            self.idle[self.count], self.count = decoder, self.count + 1
        pthread_mutex_unlock(&self.mutex)
        if not room:
            with gil:
                Py_DECREF(<object>decoder)
        return room

    cdef void *take(self, Setup setup, int threads, const Sequel *sequel) except NULL nogil:
        """The decoder that needs least, with the cache's reference. It stays `parked` if it can go on to `sequel`."""
        cdef void *decoder = NULL
        cdef int place, fit, best = -1, best_fit = 0
        pthread_mutex_lock(&self.mutex)
        for place in range(self.count - 1, -1, -1):
            decoder = self.idle[place]
            if (<Decoder>decoder).parked and sequel != NULL and (<Decoder>decoder).cursor.table == sequel.table:
                if is_on_its_way(<Decoder>decoder, sequel):
                    best, best_fit = place, 2 * FIT_READY + 2
                    break
                (<Decoder>decoder).parked = False
            fit = 0 if (<Decoder>decoder).parked else 2 * (<Decoder>decoder).fit(setup, threads)
            if fit and fit + ((<Decoder>decoder).serial == setup.serial) > best_fit:
                best, best_fit = place, fit + ((<Decoder>decoder).serial == setup.serial)
        decoder = NULL if best < 0 else self.remove(best)
        self.in_use, self.reused = self.in_use + (best >= 0), self.reused + (best_fit // 2 > FIT_EMPTY)
        pthread_mutex_unlock(&self.mutex)
        if decoder == NULL:
            with gil:
                decoder = new_reference(self.make())
            pthread_mutex_lock(&self.mutex)
            self.in_use += 1
            pthread_mutex_unlock(&self.mutex)
        return decoder

    cdef void give_back(self, void *decoder, bint healthy) noexcept nogil:
        if self.generation != forks():
            return
        if not healthy:
            (<Decoder>decoder).parked = False
            (<Decoder>decoder).unbind()
        if not (<Decoder>decoder).parked:
            (<Decoder>decoder).position = (<Decoder>decoder).count = 0
            (<Decoder>decoder).batch.clear()
        (<Decoder>decoder).cancelled = NULL
        pthread_mutex_lock(&self.mutex)
        (<Decoder>decoder).take_counts(&self.created, &self.reconfigured)
        self.in_use, self.fed, (<Decoder>decoder).fed = self.in_use - 1, self.fed + (<Decoder>decoder).fed, 0
        pthread_mutex_unlock(&self.mutex)
        self.put(decoder)
        self.trim(BEYOND_LIMITS)

    cdef void *surplus(self, int64_t owner) noexcept nogil:
        """Take out the next decoder that is to be emptied."""
        cdef int place, found = -1, warm = 0, parked = 0
        cdef int64_t size, held = 0
        cdef void *decoder
        pthread_mutex_lock(&self.mutex)
        for place in range(self.count - 1, -1, -1):
            decoder = self.idle[place]
            if not (size := (<Decoder>decoder).held_bytes()):
                continue
            if (<Decoder>decoder).parked and (<Decoder>decoder).owner == owner:
                (<Decoder>decoder).parked = False
            if (<Decoder>decoder).parked:
                parked += 1
                found = place if parked > MOST_PARKED or owner == EVERYBODY else found
            else:
                warm, held = warm + 1, held + size
                if warm > self.most_warm or held > self.most_bytes or owner == EVERYBODY:
                    found = place
                # Hardware sessions take long to create, and so outlive their files.
                elif (<Decoder>decoder).owner == owner and not (<Decoder>decoder).hardware:
                    found = place
        decoder = NULL if found < 0 else self.remove(found)
        pthread_mutex_unlock(&self.mutex)
        return decoder

    cdef void trim(self, int64_t owner) noexcept nogil:
        cdef void *decoder
        while self.generation == forks() and (decoder := self.surplus(owner)) != NULL:
            (<Decoder>decoder).parked = False
            (<Decoder>decoder).unbind()
            (<Decoder>decoder).batch.clear()
            self.put(decoder)

    def acquire(self, Setup setup not None, int threads):
        """A started decoder, for `release`."""
        cdef Decoder decoder = <Decoder>self.take(setup, threads, NULL)
        Py_DECREF(decoder)
        try:
            return decoder.open(setup, threads)
        except BaseException:
            self.release(decoder, False)
            raise

    def release(self, Decoder decoder not None, bint healthy):
        Py_INCREF(decoder)
        decoder.position = decoder.count = 0
        decoder.pushed = None
        with nogil:
            self.give_back(<void *>decoder, healthy)

    def clear(self):
        """Free all that are idle or parked."""
        cdef void *decoder
        with nogil:
            self.trim(EVERYBODY)
        while self.generation == forks():
            pthread_mutex_lock(&self.mutex)
            decoder = self.remove(0) if self.count else NULL
            pthread_mutex_unlock(&self.mutex)
            if decoder == NULL:
                break
            Py_DECREF(<object>decoder)

    def counts(self):
        """Warm decoders and their bytes; those in use or parked; and the totals that their names say."""
        cdef int warm = 0, parked = 0
        cdef int64_t held = 0, size
        pthread_mutex_lock(&self.mutex)
        for i in range(self.count):
            size = 0 if (<Decoder>self.idle[i]).parked else (<Decoder>self.idle[i]).held_bytes()
            warm, parked, held = warm + (size > 0), parked + (<Decoder>self.idle[i]).parked, held + size
        cdef int64_t in_use = self.in_use + parked, fed = self.fed
        cdef int64_t created = self.created, reconfigured = self.reconfigured, reused = self.reused
        pthread_mutex_unlock(&self.mutex)
        return {
            "decoders": warm, "bytes": held, "in_use": in_use, "created": created, "reconfigured": reconfigured,
            "reused": reused, "packets": fed,
        }


cdef void *new_reference(Decoder decoder) except NULL:
    if decoder is None:
        raise TypeError("a decoder is needed")
    Py_INCREF(decoder)
    return <void *>decoder


@cython.final
@cython.no_gc
cdef class Owner:
    """A reader, as the caches know it. When it is closed or dropped, its software decoders are emptied."""

    cdef readonly int64_t number
    cdef set caches  # Threads add to it, but never replace it. The collector can't reach it through this class.

    def __cinit__(self):
        self.number, self.caches = next_serial(&owners_made), set()

    def __dealloc__(self):
        self.leave()

    def use(self, DecoderCache cache not None):
        self.caches.add(cache)
        return cache

    def close(self):
        self.leave()

    cdef void leave(self) noexcept:
        for cache in list(self.caches):
            (<DecoderCache>cache).trim(self.number)
