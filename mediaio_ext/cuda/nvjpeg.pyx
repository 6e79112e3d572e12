"""Decoding baseline JPEG on a GPU's JPEG engines, through nvJPEG. It is loaded at run time, and needs no header.

The engines take a batch in one call, so a decoder holds its packets until their run ends.
"""

from posix.dlfcn cimport RTLD_NOW, dlopen, dlsym

cimport cython
from libavcodec cimport AVPacket, av_packet_ref
from libc.stdint cimport int64_t, uint8_t, uintptr_t
from libc.string cimport memset

from mediaio_ext.convert.picture cimport MIO_YUV, mio_component, mio_picture
from mediaio_ext.convert.sink cimport Sink
from mediaio_ext.core.log cimport check
from mediaio_ext.cuda.cuda_sink cimport CudaSink
from mediaio_ext.cuda.driver cimport Context
from mediaio_ext.decode.decoder cimport DRAINED, FIT_EMPTY, FIT_READY, HAS_PICTURE, NEEDS_INPUT, Decoder, Setup
from mediaio_ext.demux.packets cimport Packets

from mediaio_ext.core.errors import DriverError

cdef enum:
    # nvJPEG's own numbers.
    ARCH_MISMATCH = 7
    BACKEND_HARDWARE = 3
    OUTPUT_YUV = 1
    CSS_444 = 0
    CSS_420 = 2
    COMPONENTS = 4

cdef enum:
    MOST_PICTURES = 64
    # A batch ends once its planes take so many bytes.
    ENOUGH_BYTES = 32 << 20
    # Planes have room for whole blocks, and their rows are aligned.
    ROWS = 16
    PITCH = 64

ctypedef struct Image:
    uint8_t *channel[COMPONENTS]
    size_t pitch[COMPONENTS]

ctypedef struct Functions:
    int (*create)(int, void *, void *, unsigned, void **) noexcept nogil
    int (*create_state)(void *, void **) noexcept nogil
    int (*destroy_state)(void *) noexcept nogil
    int (*create_parser)(void *, void **) noexcept nogil
    int (*destroy_parser)(void *) noexcept nogil
    int (*parse)(void *, const uint8_t *, size_t, void *) noexcept nogil
    int (*objects)(void *, void *, int *) noexcept nogil
    int (*describe)(void *, const uint8_t *, size_t, int *, int *, int *, int *) noexcept nogil
    int (*begin_batch)(void *, void *, int, int, int) noexcept nogil
    int (*decode_batch)(void *, void *, const uint8_t **, const size_t *, Image *, void *) noexcept nogil

# In the order of Functions.
cdef tuple SYMBOLS = (
    b"nvjpegCreateEx", b"nvjpegJpegStateCreate", b"nvjpegJpegStateDestroy", b"nvjpegJpegStreamCreate",
    b"nvjpegJpegStreamDestroy", b"nvjpegJpegStreamParseHeader", b"nvjpegDecodeBatchedSupported", b"nvjpegGetImageInfo",
    b"nvjpegDecodeBatchedInitialize", b"nvjpegDecodeBatched",
)

ctypedef struct Held:
    int64_t tag
    int height, width, subsampling
    size_t offsets[3]


cdef int succeed(int status, const char *call) except -1 nogil:
    if status:
        with gil:
            raise DriverError(f"{call.decode()} failed with status {status}")
    return 0


cdef inline size_t rounded_up(size_t size, size_t unit) noexcept nogil:
    return (size + unit - 1) // unit * unit


@cython.final
@cython.no_gc_clear
cdef class JpegEngines:
    """nvJPEG's handle for one GPU, which threads may share. It is never released: CUDA may be gone at exit."""

    cdef Context context
    cdef Functions api
    cdef void *handle

    def __cinit__(self, Context context not None, const char *library_path):
        cdef void *library = dlopen(library_path, RTLD_NOW)
        cdef void **entries = <void **>&self.api
        cdef bytes name
        cdef int status
        self.context = context
        for i, name in enumerate(SYMBOLS):
            entries[i] = NULL if library == NULL else dlsym(library, name)
            if entries[i] == NULL:
                raise DriverError(f"the nvJPEG library has no {name.decode()}")
        with nogil:
            context.push()
            status = self.api.create(BACKEND_HARDWARE, NULL, NULL, 0, &self.handle)
            context.pop()
        if status == ARCH_MISMATCH:
            raise DriverError("this GPU has no JPEG engines")
        succeed(status, "nvjpegCreateEx")


# __dealloc__ needs the engines and the sink.
@cython.no_gc_clear
cdef class NvjpegDecoder(Decoder):
    """For any setup, as each picture says all that there is to know. One that the engines refuse is a fault."""

    cdef JpegEngines engines
    cdef void *state
    cdef void *parser
    cdef Packets waiting
    cdef object planes
    cdef uintptr_t planes_address
    cdef size_t planes_size, needed
    cdef Held pictures[MOST_PICTURES]
    cdef Image images[MOST_PICTURES]
    cdef int decoded, shown, batch_size

    def __cinit__(self, CudaSink sink not None, JpegEngines engines not None):
        self.engines, self.waiting, self.hardware = engines, Packets(MOST_PICTURES), True

    def __dealloc__(self):
        self.drop_state()

    cdef void drop_state(self) noexcept nogil:
        if (self.state != NULL or self.parser != NULL) and self.engines.context.push_for_cleanup():
            if self.state != NULL:
                self.engines.api.destroy_state(self.state)
            if self.parser != NULL:
                self.engines.api.destroy_parser(self.parser)
            self.engines.context.pop()
        self.state = self.parser = NULL
        self.batch_size = 0

    cdef int fit(self, Setup setup, int threads) noexcept nogil:
        return FIT_EMPTY if self.state == NULL else FIT_READY

    cdef int bind(self, Setup setup, int threads) except -1 nogil:
        self.threads = 1
        if self.state != NULL:
            return 0
        self.enter()
        try:
            if self.parser == NULL:
                succeed(self.engines.api.create_parser(self.engines.handle, &self.parser), "nvjpegJpegStreamCreate")
            succeed(self.engines.api.create_state(self.engines.handle, &self.state), "nvjpegJpegStateCreate")
        finally:
            self.leave()
        return 0

    cdef void unbind(self) noexcept nogil:
        self.drop_state()
        self.waiting.clear()
        self.serial, self.holding, self.planes_size = 0, False, 0
        with gil:
            self.planes = None

    cdef int64_t held_bytes(self) noexcept nogil:
        """nvJPEG has planes of its own, which it copies to ours."""
        return 2 * self.planes_size + (self.state != NULL)

    cdef int enter(self) except -1 nogil:
        return self.engines.context.push()

    cdef void leave(self) noexcept nogil:
        self.engines.context.pop()

    cdef int restart(self) except -1 nogil:
        self.waiting.clear()
        self.needed = self.decoded = self.shown = 0
        return 0

    cdef int send(self, AVPacket *packet, int64_t tag) except -1 nogil:
        if packet != NULL and not self.hold(packet, tag):
            return self.fault(tag)
        if self.waiting.count and (packet == NULL or self.waiting.count == MOST_PICTURES or self.needed > ENOUGH_BYTES):
            self.decode()
        return 0

    cdef bint hold(self, AVPacket *packet, int64_t tag) except -1 nogil:
        """Whether the engines take it. It then has a place in the batch."""
        cdef Functions *api = &self.engines.api
        cdef Held *picture = &self.pictures[self.waiting.count]
        cdef Image *image = &self.images[self.waiting.count]
        cdef int widths[COMPONENTS]
        cdef int heights[COMPONENTS]
        cdef int components = 0, objection = 1, i
        cdef void *handle = self.engines.handle
        if (
            api.parse(handle, packet.data, packet.size, self.parser)
            or api.objects(handle, self.parser, &objection)
            or objection
            or api.describe(handle, packet.data, packet.size, &components, &picture.subsampling, widths, heights)
            or components != 3
            or not CSS_444 <= picture.subsampling <= CSS_420
        ):
            return False
        check(av_packet_ref(self.waiting.append(), packet))
        self.waiting.count += 1
        picture.tag, picture.height, picture.width = tag, heights[0], widths[0]
        memset(image, 0, sizeof(Image))
        for i in range(3):
            picture.offsets[i], image.pitch[i] = self.needed, rounded_up(widths[i], PITCH)
            self.needed += image.pitch[i] * rounded_up(heights[i], ROWS)
        return True

    cdef int decode(self) except -1 nogil:
        """The packets that are held, once the kernels have read the last batch."""
        cdef const uint8_t *data[MOST_PICTURES]
        cdef size_t sizes[MOST_PICTURES]
        cdef int count = self.waiting.count, status, i, plane
        cdef void *handle = self.engines.handle
        self.sink.finish()
        if self.needed > self.planes_size:
            with gil:
                self.planes, self.planes_size = None, 0
                self.planes = (<CudaSink>self.sink).allocate(self.needed + self.needed // 4)
                self.planes_address, self.planes_size = self.planes.ptr, self.needed + self.needed // 4
        for i in range(count):
            data[i], sizes[i] = self.waiting.items[i].data, self.waiting.items[i].size
            for plane in range(3):
                self.images[i].channel[plane] = <uint8_t *>(self.planes_address + self.pictures[i].offsets[plane])
        if count != self.batch_size:
            self.batch_size = 0
            status = self.engines.api.begin_batch(handle, self.state, count, 1, OUTPUT_YUV)
            succeed(status, "nvjpegDecodeBatchedInitialize")
        (<CudaSink>self.sink).busy = True
        status = self.engines.api.decode_batch(handle, self.state, data, sizes, self.images, self.sink.stream)
        self.batch_size = 0 if status else count
        # Only then may the packets go, and another sink read the planes.
        self.sink.finish()
        self.restart()
        succeed(status, "nvjpegDecodeBatched")
        self.decoded = count
        return 0

    cdef int receive(self, int64_t *tag) except -1 nogil:
        if self.shown == self.decoded:
            return DRAINED if self.flushed else NEEDS_INPUT
        cdef const Held *picture = &self.pictures[self.shown]
        tag[0], self.height, self.width, self.shown = picture.tag, picture.height, picture.width, self.shown + 1
        return HAS_PICTURE

    cdef int view(self, Sink sink, mio_picture *picture) except -1 nogil:
        cdef const Image *image = &self.images[self.shown - 1]
        cdef int subsampling = self.pictures[self.shown - 1].subsampling, i
        memset(picture.components, 0, sizeof(picture.components))
        for i in range(3):
            picture.components[i] = mio_component(
                image.channel[i], image.pitch[i], 1, i and subsampling != CSS_444, i and subsampling == CSS_420
            )
        picture.family, picture.depth, picture.low_bits, picture.on_device = MIO_YUV, 8, 0, True
        return 0
