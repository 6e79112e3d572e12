from libc.stdint cimport uint32_t


cdef extern from "ffnvcodec/dynlink_loader.h" nogil:
    ctypedef enum NVENCSTATUS:
        NV_ENC_SUCCESS
        NV_ENC_ERR_NO_ENCODE_DEVICE
        NV_ENC_ERR_UNSUPPORTED_DEVICE
    ctypedef enum NV_ENC_DEVICE_TYPE:
        NV_ENC_DEVICE_TYPE_CUDA
    ctypedef enum NV_ENC_CAPS:
        NV_ENC_CAPS_HEIGHT_MIN
        NV_ENC_CAPS_WIDTH_MIN
        NV_ENC_CAPS_HEIGHT_MAX
        NV_ENC_CAPS_WIDTH_MAX
        NV_ENC_CAPS_SUPPORT_YUV444_ENCODE
        NV_ENC_CAPS_SUPPORT_10BIT_ENCODE
        NV_ENC_CAPS_SUPPORT_LOSSLESS_ENCODE
        NV_ENC_CAPS_NUM_ENCODER_ENGINES
    const uint32_t NVENCAPI_MAJOR_VERSION
    const uint32_t NVENCAPI_MINOR_VERSION
    const uint32_t NVENCAPI_VERSION
    const uint32_t NV_ENCODE_API_FUNCTION_LIST_VER
    const uint32_t NV_ENC_OPEN_ENCODE_SESSION_EX_PARAMS_VER
    const uint32_t NV_ENC_CAPS_PARAM_VER

    ctypedef struct GUID:
        uint32_t Data1
    ctypedef struct NV_ENC_OPEN_ENCODE_SESSION_EX_PARAMS:
        uint32_t version
        NV_ENC_DEVICE_TYPE deviceType
        void *device
        uint32_t apiVersion
    ctypedef struct NV_ENC_CAPS_PARAM:
        uint32_t version
        NV_ENC_CAPS capsToQuery
    ctypedef struct NV_ENCODE_API_FUNCTION_LIST:
        uint32_t version
        NVENCSTATUS (*nvEncOpenEncodeSessionEx)(NV_ENC_OPEN_ENCODE_SESSION_EX_PARAMS *, void **) noexcept nogil
        NVENCSTATUS (*nvEncGetEncodeGUIDs)(void *, GUID *, uint32_t, uint32_t *) noexcept nogil
        NVENCSTATUS (*nvEncGetEncodeCaps)(void *, GUID, NV_ENC_CAPS_PARAM *, int *) noexcept nogil
        NVENCSTATUS (*nvEncDestroyEncoder)(void *) noexcept nogil
    ctypedef struct NvencFunctions:
        NVENCSTATUS (*NvEncodeAPICreateInstance)(NV_ENCODE_API_FUNCTION_LIST *) noexcept nogil
        NVENCSTATUS (*NvEncodeAPIGetMaxSupportedVersion)(uint32_t *) noexcept nogil

    int nvenc_load_functions(NvencFunctions **, void *)
