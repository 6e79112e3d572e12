"""Decoding with NVIDIA's parser and a hardware session.

The parser hands timestamps out in rising order, so one lost picture would shift them onto the wrong frames.
They are not used: a surface takes the tag of the packet that was being parsed when it was decoded.
"""

cimport cython
from cuda cimport CUDA_SUCCESS, CUresult
from cuvid cimport (
    CUVID_PKT_ENDOFPICTURE,
    CUVID_PKT_ENDOFSTREAM,
    CUVIDEOFORMAT,
    CUVIDEOFORMATEX,
    CUVIDGETDECODESTATUS,
    CUVIDPARSERDISPINFO,
    CUVIDPARSERPARAMS,
    CUVIDPICPARAMS,
    CUVIDSOURCEDATAPACKET,
    CUvideoparser,
    cudaVideoCodec_AV1,
    cudaVideoCodec_H264,
    cudaVideoCodec_JPEG,
    cudaVideoCodec_VP8,
    cudaVideoCodec_VP9,
    cuvidDecodeStatus_Error,
    cuvidDecodeStatus_Error_Concealed,
    cuvidDecodeStatus_InProgress,
)
from libavcodec cimport AVPacket
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from mediaio_ext.convert.picture cimport mio_picture
from mediaio_ext.convert.sink cimport Sink
from mediaio_ext.cuda.driver cimport Context
from mediaio_ext.cuda.session cimport NvdecSession, SessionKind
from mediaio_ext.decode.decoder cimport (
    DRAINED,
    FIT_ADJUSTED,
    FIT_EMPTY,
    FIT_NONE,
    FIT_READY,
    HAS_PICTURE,
    NEEDS_INPUT,
    Decoder,
    Setup,
)
from mediaio_ext.demux.bitstream cimport second_field, to_start_codes

from mediaio_ext.core.errors import DriverError
from mediaio_ext.cuda.session import CHROMAS, CODECS

cdef enum:
    SURFACES = 32
    QUEUE = 64
    # Pictures kept waiting, so that the engine has work while one is converted.
    DELAY = 3

ctypedef struct Shown:
    int surface
    int64_t tag


cdef class NvdecSetup(Setup):
    """For pictures of one size. `header` is what the container holds apart from the packets.

    A hardware decoder that has to be created gets room for the size `room` at least.
    """

    cdef bytes header
    cdef const uint8_t *header_data
    cdef size_t header_size
    cdef int length_size, height, width
    cdef SessionKind kind

    def __cinit__(self, kind, bytes header not None, int length_size, int height, int width, room):
        self.kind = SessionKind(CODECS[kind[0]], CHROMAS[kind[1]], kind[2], room[0], room[1])
        self.header, self.header_data, self.header_size = header, header, len(header)
        self.length_size, self.height, self.width = length_size, height, width


# __dealloc__ needs the session.
@cython.no_gc_clear
cdef class NvdecDecoder(Decoder):
    cdef NvdecSession session
    cdef CUvideoparser parser
    cdef CUVIDEOFORMATEX extension
    cdef uint8_t *header_data
    cdef size_t header_size
    cdef int length_size, top, left
    cdef bint in_order, fresh, finished, pictured, callback_failed
    cdef uint8_t *scratch
    cdef size_t scratch_size
    cdef int64_t parsing
    cdef int64_t surface_tags[SURFACES]
    cdef uint32_t unchecked
    cdef Shown queue[QUEUE]
    cdef unsigned head, tail
    cdef int current

    def __cinit__(self, Sink sink, Context context not None):
        self.session, self.hardware = NvdecSession(context), True

    def __dealloc__(self):
        self.drop_parser()
        free(self.scratch)
        free(self.header_data)

    cdef int fit(self, Setup setup, int threads) noexcept nogil:
        if not self.session.max_surfaces:
            return FIT_EMPTY
        cdef int height = (<NvdecSetup>setup).height, width = (<NvdecSetup>setup).width
        if not self.session.takes(&(<NvdecSetup>setup).kind, height, width):
            return FIT_NONE
        return FIT_READY if height == self.height and width == self.width else FIT_ADJUSTED

    cdef int bind(self, Setup setup, int threads) except -1 nogil:
        if self.fit(setup, threads) == FIT_NONE:
            self.unbind()
        return 0 if self.serial == setup.serial else self.adopt(<NvdecSetup>setup)

    cdef int adopt(self, NvdecSetup setup) except -1 nogil:
        self.drop_parser()
        free(self.header_data)
        self.header_data, self.header_size = <uint8_t *>malloc(setup.header_size + 1), setup.header_size
        if self.header_data == NULL:
            with gil:
                raise MemoryError
        memcpy(self.header_data, setup.header_data, self.header_size)
        self.session.kind, self.length_size = setup.kind, setup.length_size
        self.height, self.width, self.threads = setup.height, setup.width, 1
        self.in_order = setup.kind.codec in (cudaVideoCodec_VP8, cudaVideoCodec_VP9, cudaVideoCodec_AV1)
        memset(&self.extension, 0, sizeof(self.extension))
        if self.header_size <= sizeof(self.extension.raw_seqhdr_data):
            self.extension.format.seqhdr_data_length = self.header_size
            memcpy(self.extension.raw_seqhdr_data, self.header_data, self.header_size)
        return 0

    cdef void unbind(self) noexcept nogil:
        self.drop_parser()
        self.session.destroy()
        self.serial, self.holding = 0, False

    cdef int64_t held_bytes(self) noexcept nogil:
        return self.session.surface_bytes()

    cdef void take_counts(self, int64_t *created, int64_t *reconfigured) noexcept nogil:
        created[0] += self.session.created
        reconfigured[0] += self.session.reconfigured
        self.session.created = self.session.reconfigured = 0

    cdef void drop_parser(self) noexcept nogil:
        if self.parser != NULL and self.session.context.push_for_cleanup():
            self.session.api.cuvidDestroyVideoParser(self.parser)
            self.session.context.pop()
        self.parser = NULL

    cdef int enter(self) except -1 nogil:
        return self.session.context.push()

    cdef void leave(self) noexcept nogil:
        self.session.context.pop()

    cdef int restart(self) except -1 nogil:
        cdef CUVIDPARSERPARAMS options
        self.drop_parser()
        # One damaged VP8 picture spoils a session for good, and nothing says so.
        if self.session.kind.codec == cudaVideoCodec_VP8:
            self.session.destroy()
        self.head = self.tail = self.unchecked = 0
        self.fresh, self.finished, self.callback_failed = True, False, False
        memset(&options, 0, sizeof(options))
        options.CodecType, options.ulMaxNumDecodeSurfaces, options.ulErrorThreshold = self.session.kind.codec, 1, 100
        options.pUserData, options.pExtVideoInfo = <void *>self, &self.extension
        options.pfnSequenceCallback, options.pfnDecodePicture = on_sequence, on_decode
        options.pfnDisplayPicture = on_display
        self.enter()
        cdef CUresult result = self.session.api.cuvidCreateVideoParser(&self.parser, &options)
        self.leave()
        return self.session.context.check(result, "cuvidCreateVideoParser")

    cdef int send(self, AVPacket *packet, int64_t tag) except -1 nogil:
        cdef CUVIDSOURCEDATAPACKET source
        memset(&source, 0, sizeof(source))
        if packet == NULL:
            source.flags, self.finished = CUVID_PKT_ENDOFSTREAM, True
        else:
            source.flags = CUVID_PKT_ENDOFPICTURE
            self.set_payload(packet, &source)
        self.parsing, self.pictured = tag, False
        cdef size_t size = source.payload_size
        if packet != NULL and self.session.kind.codec == cudaVideoCodec_H264:
            # The parser is told that it has exactly one picture, and a field is one.
            source.payload_size = second_field(source.payload, size)
            if source.payload_size < size:
                self.parse(&source)
                source.payload, size = source.payload + source.payload_size, size - source.payload_size
        source.payload_size = size
        self.parse(&source)
        if tag >= 0 and not self.pictured:
            self.fault(tag)
        return 0

    cdef int parse(self, CUVIDSOURCEDATAPACKET *source) except -1 nogil:
        cdef CUresult result = self.session.api.cuvidParseVideoData(self.parser, source)
        if self.callback_failed:
            self.callback_failed = False
            return -1
        return 0 if result == CUDA_SUCCESS else self.fault(self.parsing)

    cdef int set_payload(self, const AVPacket *packet, CUVIDSOURCEDATAPACKET *source) except -1 nogil:
        """The parser wants start codes, and long parameter sets only fit in the stream itself."""
        cdef size_t start = self.header_size if self.fresh else 0
        cdef size_t size = start + 2 * <size_t>packet.size
        cdef bint hevc = self.session.kind.codec != cudaVideoCodec_H264
        self.fresh = False
        source.payload, source.payload_size = packet.data, packet.size
        if not self.length_size:
            return 0
        if size > self.scratch_size:
            free(self.scratch)
            self.scratch = <uint8_t *>malloc(size)
            self.scratch_size = size if self.scratch != NULL else 0
            if self.scratch == NULL:
                with gil:
                    raise MemoryError
        memcpy(self.scratch, self.header_data, start)
        source.payload = self.scratch
        source.payload_size = start + to_start_codes(
            hevc, self.length_size, packet.data, packet.size, self.scratch + start
        )
        return 0

    cdef int receive(self, int64_t *tag) except -1 nogil:
        if self.tail - self.head <= (0 if self.finished else DELAY):
            return DRAINED if self.finished else NEEDS_INPUT
        self.current, tag[0] = self.queue[self.head % QUEUE].surface, self.queue[self.head % QUEUE].tag
        self.head += 1
        return HAS_PICTURE

    cdef int view(self, Sink sink, mio_picture *picture) except -1 nogil:
        cdef int surface
        # The next picture is put out on the sink's stream, behind the kernel that reads this one. A JPEG is not.
        if self.session.kind.codec == cudaVideoCodec_JPEG:
            self.settle(sink)
        elif self.session.mapped:
            self.session.unmap()
        self.session.map(self.current, sink.stream, self.top, self.left, picture)
        # Pictures finish in order, so all that this one was predicted from now have a verdict too.
        for surface in range(SURFACES):
            self.check_surface(surface)
        picture.matrix, picture.full_range = 2, False
        return 0

    cdef int settle(self, Sink sink) except -1 nogil:
        sink.finish()
        return self.session.unmap() if self.session.mapped else 0

    cdef int check_surface(self, int surface) except -1 nogil:
        cdef CUVIDGETDECODESTATUS status
        if not self.unchecked >> surface & 1:
            return 0
        memset(&status, 0, sizeof(status))
        # The call fails for codecs that have no status.
        self.session.api.cuvidGetDecodeStatus(self.session.handle, surface, &status)
        if status.decodeStatus != cuvidDecodeStatus_InProgress:
            self.unchecked &= ~(1u << surface)
        if status.decodeStatus == cuvidDecodeStatus_Error or status.decodeStatus == cuvidDecodeStatus_Error_Concealed:
            self.fault(self.surface_tags[surface])
        return 0

    cdef bint begin_callback(self) noexcept nogil:
        """A callback counts as failed until it ends. After a failure no other one runs."""
        cdef bint may_run = not self.callback_failed
        self.callback_failed = True
        return may_run

    cdef int end_callback(self, int result) noexcept nogil:
        self.callback_failed = False
        return result

    cdef int sequence(self, const CUVIDEOFORMAT *format) except -1 nogil:
        cdef int height = format.display_area.bottom - format.display_area.top
        cdef int width = format.display_area.right - format.display_area.left
        cdef int changes = self.session.created + self.session.reconfigured
        # The parser rounds odd sizes up.
        if not (0 <= height - self.height <= 1 and 0 <= width - self.width <= 1):
            with gil:
                raise DriverError(f"NVDEC finds pictures of {height}x{width}, not {self.height}x{self.width}")
        self.top, self.left = format.display_area.top, format.display_area.left
        cdef int surfaces = self.session.configure(format)
        if changes != self.session.created + self.session.reconfigured and self.head != self.tail:
            with gil:
                raise DriverError("the stream's format changes between keyframes")
        return surfaces

    cdef int decode(self, CUVIDPICPARAMS *picture) except -1 nogil:
        cdef int surface = picture.CurrPicIdx
        cdef unsigned waiting = self.head
        if not (picture.field_pic_flag and picture.second_field):
            while waiting != self.tail and self.queue[waiting % QUEUE].surface != surface:
                waiting += 1
            if waiting != self.tail or not 0 <= surface < SURFACES:
                with gil:
                    raise DriverError("NVDEC's parser ran out of surfaces")
            self.check_surface(surface)
            self.surface_tags[surface] = self.parsing
            if self.pictured and not self.in_order:
                self.fault(self.parsing)  # two pictures now have one tag
        self.session.context.check(
            self.session.api.cuvidDecodePicture(self.session.handle, picture), "cuvidDecodePicture"
        )
        self.unchecked |= 1u << surface
        self.pictured = True
        return 1

    cdef int display(self, int surface) except -1 nogil:
        if self.tail - self.head == QUEUE or not 0 <= surface < SURFACES:
            with gil:
                raise DriverError("NVDEC's parser showed more pictures than it has")
        # Codecs that never reorder may show a surface long after decoding it, at the word of a later packet.
        self.queue[self.tail % QUEUE] = Shown(surface, self.parsing if self.in_order else self.surface_tags[surface])
        self.tail += 1
        self.pictured |= self.in_order
        return 1


# The parser takes 0 for failure. The exception stays set on this thread, and `send` passes it on.

cdef int on_sequence(void *decoder, CUVIDEOFORMAT *format) except 0 nogil:
    if not (<NvdecDecoder>decoder).begin_callback():
        return 0
    return (<NvdecDecoder>decoder).end_callback((<NvdecDecoder>decoder).sequence(format))


cdef int on_decode(void *decoder, CUVIDPICPARAMS *picture) except 0 nogil:
    if not (<NvdecDecoder>decoder).begin_callback():
        return 0
    return (<NvdecDecoder>decoder).end_callback((<NvdecDecoder>decoder).decode(picture))


cdef int on_display(void *decoder, CUVIDPARSERDISPINFO *shown) except 0 nogil:
    if not (<NvdecDecoder>decoder).begin_callback():
        return 0
    return (<NvdecDecoder>decoder).end_callback((<NvdecDecoder>decoder).display(shown.picture_index))
