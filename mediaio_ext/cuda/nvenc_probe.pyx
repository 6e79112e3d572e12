"""Asks a GPU what it can encode. The encoding itself is done by FFmpeg's wrapper."""

cimport nvenc as nv
from libc.stdint cimport uint32_t
from libc.string cimport memset

from mediaio_ext.cuda.driver cimport Context

from mediaio_ext.core.errors import DriverError


cdef enum:
    MOST_CODECS = 16

# By the first word of each GUID, because headers before 12.0 have no name for AV1's.
CODECS = {0x6BC82762: "h264", 0x790CDC88: "hevc", 0x0A352289: "av1"}

cdef nv.NvencFunctions *library = NULL


cdef int load(nv.NV_ENCODE_API_FUNCTION_LIST *api) except -1:
    cdef uint32_t newest = 0
    if library == NULL and nv.nvenc_load_functions(&library, NULL) < 0:
        raise DriverError(
            "NVIDIA's encoding library (libnvidia-encode.so.1) could not be loaded; "
            "a container needs 'video' in NVIDIA_DRIVER_CAPABILITIES"
        )
    library.NvEncodeAPIGetMaxSupportedVersion(&newest)
    if newest < nv.NVENCAPI_MAJOR_VERSION << 4 | nv.NVENCAPI_MINOR_VERSION:
        raise DriverError(
            f"the driver has NVENC {newest >> 4}.{newest & 15}, and this build needs "
            f"{nv.NVENCAPI_MAJOR_VERSION}.{nv.NVENCAPI_MINOR_VERSION}; update the driver"
        )
    memset(api, 0, sizeof(api[0]))
    api.version = nv.NV_ENCODE_API_FUNCTION_LIST_VER
    return check(library.NvEncodeAPICreateInstance(api), "NvEncodeAPICreateInstance")


cdef int check(nv.NVENCSTATUS status, str call) except -1:
    if status != nv.NV_ENC_SUCCESS:
        raise DriverError(f"{call} failed with NVENC's status {<int>status}")
    return 0


cdef int ask(nv.NV_ENCODE_API_FUNCTION_LIST *api, void *session, nv.GUID codec, nv.NV_ENC_CAPS question) noexcept:
    cdef nv.NV_ENC_CAPS_PARAM parameters
    cdef int answer = 0
    memset(&parameters, 0, sizeof(parameters))
    parameters.version, parameters.capsToQuery = nv.NV_ENC_CAPS_PARAM_VER, question
    return answer if api.nvEncGetEncodeCaps(session, codec, &parameters, &answer) == nv.NV_ENC_SUCCESS else 0


cdef dict limits_of(nv.NV_ENCODE_API_FUNCTION_LIST *api, void *s, nv.GUID codec):
    return {
        "codec": CODECS[codec.Data1],
        "min_size": (ask(api, s, codec, nv.NV_ENC_CAPS_HEIGHT_MIN), ask(api, s, codec, nv.NV_ENC_CAPS_WIDTH_MIN)),
        "max_size": (ask(api, s, codec, nv.NV_ENC_CAPS_HEIGHT_MAX), ask(api, s, codec, nv.NV_ENC_CAPS_WIDTH_MAX)),
        "yuv444": ask(api, s, codec, nv.NV_ENC_CAPS_SUPPORT_YUV444_ENCODE) > 0,
        "ten_bit": ask(api, s, codec, nv.NV_ENC_CAPS_SUPPORT_10BIT_ENCODE) > 0,
        "lossless": ask(api, s, codec, nv.NV_ENC_CAPS_SUPPORT_LOSSLESS_ENCODE) > 0,
        "engines": ask(api, s, codec, nv.NV_ENC_CAPS_NUM_ENCODER_ENGINES),
    }


def probe(Context context not None):
    """The limits for each codec; none if the GPU has no NVENC. DriverError means that it could not be asked."""
    cdef nv.NV_ENCODE_API_FUNCTION_LIST api
    cdef nv.NV_ENC_OPEN_ENCODE_SESSION_EX_PARAMS parameters
    cdef nv.GUID codecs[MOST_CODECS]
    cdef nv.NVENCSTATUS status
    cdef uint32_t count = 0, i
    cdef void *session = NULL
    load(&api)
    memset(&parameters, 0, sizeof(parameters))
    parameters.version, parameters.apiVersion = nv.NV_ENC_OPEN_ENCODE_SESSION_EX_PARAMS_VER, nv.NVENCAPI_VERSION
    parameters.device, parameters.deviceType = context.handle, nv.NV_ENC_DEVICE_TYPE_CUDA
    found = []
    context.push()
    try:
        with nogil:
            status = api.nvEncOpenEncodeSessionEx(&parameters, &session)
        if status != nv.NV_ENC_SUCCESS:
            session = NULL  # As FFmpeg's wrapper does, which destroys only a session that opened.
            if status == nv.NV_ENC_ERR_UNSUPPORTED_DEVICE or status == nv.NV_ENC_ERR_NO_ENCODE_DEVICE:
                return found
        check(status, "opening a session (GeForce cards allow only a few at a time)")
        check(api.nvEncGetEncodeGUIDs(session, codecs, MOST_CODECS, &count), "nvEncGetEncodeGUIDs")
        for i in range(count):
            if codecs[i].Data1 in CODECS:
                found.append(limits_of(&api, session, codecs[i]))
        return found
    finally:
        if session != NULL:
            api.nvEncDestroyEncoder(session)
        context.pop()
