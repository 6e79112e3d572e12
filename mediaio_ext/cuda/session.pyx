"""One hardware decoder and its surfaces. Creating it takes tens of milliseconds, so it outlives files."""

cimport cython
from concurrency cimport pthread_mutex_init, pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock
from cuvid cimport (
    CUVIDDECODECAPS,
    CUVIDDECODECREATEINFO,
    CUVIDPROCPARAMS,
    CUVIDRECONFIGUREDECODERINFO,
    cudaVideoChromaFormat_420,
    cudaVideoChromaFormat_422,
    cudaVideoChromaFormat_444,
    cudaVideoChromaFormat_Monochrome,
    cudaVideoCodec_AV1,
    cudaVideoCodec_H264,
    cudaVideoCodec_HEVC,
    cudaVideoCodec_JPEG,
    cudaVideoCodec_MPEG1,
    cudaVideoCodec_MPEG2,
    cudaVideoCodec_MPEG4,
    cudaVideoCodec_VC1,
    cudaVideoCodec_VP8,
    cudaVideoCodec_VP9,
    cudaVideoCreate_PreferCUVID,
    cudaVideoSurfaceFormat,
    cuvid_load_functions,
)
from libc.string cimport memset

from mediaio_ext.convert.picture cimport MIO_GRAY, MIO_YUV, mio_component

from mediaio_ext.core.errors import DriverError

CODECS = {
    "h264": cudaVideoCodec_H264, "hevc": cudaVideoCodec_HEVC, "av1": cudaVideoCodec_AV1, "vp9": cudaVideoCodec_VP9,
    "vp8": cudaVideoCodec_VP8, "mpeg1video": cudaVideoCodec_MPEG1, "mpeg2video": cudaVideoCodec_MPEG2,
    "mpeg4": cudaVideoCodec_MPEG4, "vc1": cudaVideoCodec_VC1, "mjpeg": cudaVideoCodec_JPEG,
}
CHROMAS = {
    "gray": cudaVideoChromaFormat_Monochrome, "4:2:0": cudaVideoChromaFormat_420,
    "4:2:2": cudaVideoChromaFormat_422, "4:4:4": cudaVideoChromaFormat_444,
}

cdef enum:
    # Beyond those that the stream needs: they hold decoded pictures that wait to be converted.
    SPARE_SURFACES = 6
    # Room for most streams, since a decoder can be reconfigured only within what it was created with.
    USUAL_SURFACES = 16
    MOST_SURFACES = 32

cdef CuvidFunctions *functions = NULL
# NVIDIA's loader sets the pointer before it fills the table.
cdef pthread_mutex_t loading
pthread_mutex_init(&loading, NULL)


cdef CuvidFunctions *load() except NULL:
    pthread_mutex_lock(&loading)
    cdef bint missing = functions == NULL and cuvid_load_functions(&functions, NULL) < 0
    pthread_mutex_unlock(&loading)
    if missing:
        raise DriverError("NVIDIA's video decoding library (libnvcuvid.so.1) could not be loaded")
    if functions.cuvidGetDecoderCaps == NULL:
        raise DriverError("NVIDIA's driver is too old to say what it can decode")
    return functions


cdef int surface_format(cudaVideoChromaFormat chroma, int depth) noexcept nogil:
    """The format that keeps every sample. Numbers, since headers before 13.0 don't name those for 4:2:2."""
    return (2 if chroma == cudaVideoChromaFormat_444 else 4 if chroma == cudaVideoChromaFormat_422 else 0) + (depth > 8)


cdef inline int even(int size) noexcept nogil:
    return (size + 1) & ~1


def limits(Context context not None, str codec, str chroma, int depth):
    """(engines, least height, least width, greatest height, greatest width, most macroblocks), or None."""
    cdef CUVIDDECODECAPS caps
    cdef CuvidFunctions *api = load()
    memset(&caps, 0, sizeof(caps))
    caps.eCodecType, caps.eChromaFormat, caps.nBitDepthMinus8 = CODECS[codec], CHROMAS[chroma], depth - 8
    with nogil:
        context.push()
        try:
            context.check(api.cuvidGetDecoderCaps(&caps), "cuvidGetDecoderCaps")
        finally:
            context.pop()
    if not caps.bIsSupported or not caps.nOutputFormatMask >> surface_format(caps.eChromaFormat, depth) & 1:
        return None
    return max(caps.nNumNVDECs, 1), caps.nMinHeight, caps.nMinWidth, caps.nMaxHeight, caps.nMaxWidth, caps.nMaxMBCount


# Its own destructor needs the context, and so does a decoder's.
@cython.no_gc_clear
cdef class NvdecSession:
    """The decoder is created with the first stream, as `kind` says."""

    def __cinit__(self, Context context not None):
        self.context, self.api = context, load()

    def __dealloc__(self):
        self.destroy()

    cdef bint takes(self, const SessionKind *kind, int height, int width) noexcept nogil:
        """Whether it can be reconfigured for such pictures."""
        cdef bint alike = kind.codec == self.kind.codec and kind.chroma == self.kind.chroma
        return alike and kind.depth == self.kind.depth and height <= self.max_height and width <= self.max_width

    cdef int64_t surface_bytes(self) noexcept nogil:
        cdef int halves = 6 if self.kind.chroma == cudaVideoChromaFormat_444 else 3
        halves = (4 if self.kind.chroma == cudaVideoChromaFormat_422 else halves) * (1 + (self.kind.depth > 8))
        return (self.max_surfaces + (self.max_surfaces > 0)) * <int64_t>self.max_height * self.max_width * halves // 2

    cdef void destroy(self) noexcept nogil:
        if self.handle != NULL and self.context.push_for_cleanup():
            if self.mapped:
                self.api.cuvidUnmapVideoFrame(self.handle, self.mapped)
            self.api.cuvidDestroyDecoder(self.handle)
            self.context.pop()
        self.handle, self.mapped, self.max_surfaces = NULL, 0, 0

    cdef int configure(self, const CUVIDEOFORMAT *format) except -1 nogil:
        """Get ready for a sequence, and return how many surfaces the parser may use.

        The whole coded picture is always put out: the kernel crops, so a different crop costs nothing.
        """
        cdef int height = format.coded_height
        cdef int width = format.coded_width
        cdef int surfaces = min(format.min_num_decode_surfaces + SPARE_SURFACES, <int>MOST_SURFACES)
        cdef bint has_chroma = self.kind.chroma != cudaVideoChromaFormat_Monochrome
        cdef CUVIDRECONFIGUREDECODERINFO info
        if (
            format.chroma_format != self.kind.chroma
            or format.bit_depth_luma_minus8 + 8 != self.kind.depth
            or (has_chroma and format.bit_depth_chroma_minus8 + 8 != self.kind.depth)
        ):
            with gil:
                raise DriverError("NVDEC reads another pixel format in the stream than FFmpeg does")
        if surfaces > self.max_surfaces or height > self.max_height or width > self.max_width:
            self.create(height, width, max(surfaces, <int>USUAL_SURFACES))
        elif height != self.coded_height or width != self.coded_width:
            memset(&info, 0, sizeof(info))
            info.ulHeight, info.ulWidth, info.ulNumDecodeSurfaces = height, width, self.max_surfaces
            info.ulTargetHeight, info.ulTargetWidth = even(height), even(width)
            info.display_area.bottom, info.display_area.right = even(height), even(width)
            self.context.check(self.api.cuvidReconfigureDecoder(self.handle, &info), "cuvidReconfigureDecoder")
            self.reconfigured += 1
        self.coded_height, self.coded_width, self.target_height = height, width, even(height)
        return self.max_surfaces

    cdef int create(self, int height, int width, int surfaces) except -1 nogil:
        cdef CUVIDDECODECREATEINFO info
        cdef CUvideodecoder handle = NULL
        self.destroy()
        self.max_height = max(even(height), self.kind.least_height)
        self.max_width = max(even(width), self.kind.least_width)
        memset(&info, 0, sizeof(info))
        info.CodecType, info.ChromaFormat, info.bitDepthMinus8 = self.kind.codec, self.kind.chroma, self.kind.depth - 8
        info.OutputFormat = <cudaVideoSurfaceFormat>surface_format(self.kind.chroma, self.kind.depth)
        info.ulHeight, info.ulWidth, info.ulMaxHeight, info.ulMaxWidth = height, width, self.max_height, self.max_width
        info.ulTargetHeight, info.ulTargetWidth = even(height), even(width)
        info.display_area.bottom, info.display_area.right = even(height), even(width)
        info.ulNumDecodeSurfaces, info.ulNumOutputSurfaces = surfaces, 1
        info.ulCreationFlags = cudaVideoCreate_PreferCUVID
        self.context.check(self.api.cuvidCreateDecoder(&handle, &info), "cuvidCreateDecoder")
        self.handle, self.max_surfaces = handle, surfaces
        self.created += 1
        return 0

    cdef int map(self, int surface, void *stream, int top, int left, mio_picture *picture) except -1 nogil:
        """Wait for a surface to be decoded, and describe its planes from (top, left) on. They are ready on `stream`."""
        cdef CUVIDPROCPARAMS options
        cdef unsigned long long address = 0
        cdef unsigned pitch = 0
        cdef int size = 2 if self.kind.depth > 8 else 1
        cdef int shift_x = self.kind.chroma != cudaVideoChromaFormat_444
        cdef int shift_y = self.kind.chroma == cudaVideoChromaFormat_420
        memset(&options, 0, sizeof(options))
        # Fields stay woven, as they do in software.
        options.progressive_frame = 1
        # Mapping waits for the video engines, but on another stream than the default one it can overtake a JPEG.
        options.output_stream = NULL if self.kind.codec == cudaVideoCodec_JPEG else stream
        self.context.check(
            self.api.cuvidMapVideoFrame(self.handle, surface, &address, &pitch, &options), "cuvidMapVideoFrame"
        )
        self.mapped = address
        if options.output_stream == NULL:
            self.context.check(self.context.cu.cuStreamSynchronize(NULL), "cuStreamSynchronize")
        cdef size_t plane = <size_t>pitch * self.target_height
        cdef const unsigned char *luma = <const unsigned char *>address + left * size
        cdef const unsigned char *chroma = luma + plane + <size_t>pitch * (top >> shift_y)
        memset(picture.components, 0, sizeof(picture.components))
        picture.components[0] = mio_component(luma + <size_t>pitch * top, pitch, size, 0, 0)
        picture.family = MIO_GRAY if self.kind.chroma == cudaVideoChromaFormat_Monochrome else MIO_YUV
        if picture.family == MIO_YUV:
            picture.components[1] = mio_component(chroma, pitch, size << shift_x, shift_x, shift_y)
            picture.components[2] = picture.components[1]
            picture.components[2].data += size if shift_x else plane
        picture.depth, picture.low_bits, picture.on_device = self.kind.depth, 8 * size - self.kind.depth, True
        return 0

    cdef int unmap(self) except -1 nogil:
        cdef unsigned long long address = self.mapped
        self.mapped = 0
        return self.context.check(self.api.cuvidUnmapVideoFrame(self.handle, address), "cuvidUnmapVideoFrame")
