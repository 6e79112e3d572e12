/* Stands in for libnvidia-encode.so.1, so that FFmpeg's real wrapper runs where there is no NVENC.
 *
 * It compresses nothing. It appends each picture to the file $NVENC_PICTURES, finding the planes as nvEncodeAPI.h says
 * that the hardware does, and returns empty packets in the order of a pyramid of B-frames. One session at a time. */
#include <ffnvcodec/dynlink_loader.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { GROUP = 4, PITCH = 4096, OTHER_HEADERS = 77 };

typedef struct {
    unsigned char *data;
    uint32_t pitch;
    NV_ENC_BUFFER_FORMAT format;
    int on_gpu;
} Picture;

typedef struct {
    uint64_t pts, duration;
    NV_ENC_PIC_TYPE type;
} Coded;

static CudaFunctions *cuda;
static NV_ENC_INITIALIZE_PARAMS session;
static int group, started, waiting;
static Coded pending[GROUP], *outputs[GROUP];
static unsigned char delimiter[] = {0, 0, 0, 1, 9, 0xF0};

static int is(GUID codec, GUID other)
{
    return codec.Data1 == other.Data1;
}

static NVENCSTATUS open_session(NV_ENC_OPEN_ENCODE_SESSION_EX_PARAMS *given, void **handle)
{
    CUcontext primary;
    if (given->apiVersion != NVENCAPI_VERSION)
        exit(OTHER_HEADERS);
    if (getenv("NVENC_BUSY"))
        return NV_ENC_ERR_OUT_OF_MEMORY;
    if ((!cuda && cuda_load_functions(&cuda, NULL)) || cuda->cuDevicePrimaryCtxRetain(&primary, 0))
        return NV_ENC_ERR_GENERIC;
    *handle = &session;
    return given->device == primary ? NV_ENC_SUCCESS : NV_ENC_ERR_INVALID_DEVICE;
}

static NVENCSTATUS list_codecs(void *handle, GUID *codecs, uint32_t room, uint32_t *count)
{
    *count = 0;
    codecs[(*count)++] = NV_ENC_CODEC_H264_GUID;
    codecs[(*count)++] = NV_ENC_CODEC_HEVC_GUID;
#if NVENCAPI_MAJOR_VERSION >= 12
    codecs[(*count)++] = NV_ENC_CODEC_AV1_GUID;
#endif
    return NV_ENC_SUCCESS;
}

static NVENCSTATUS count_codecs(void *handle, uint32_t *count)
{
    GUID codecs[3];
    return list_codecs(handle, codecs, 3, count);
}

static NVENCSTATUS answer(void *handle, GUID codec, NV_ENC_CAPS_PARAM *question, int *value)
{
    int h264 = is(codec, NV_ENC_CODEC_H264_GUID), hevc = is(codec, NV_ENC_CODEC_HEVC_GUID);
    switch (question->capsToQuery) {
    case NV_ENC_CAPS_HEIGHT_MIN: *value = 16; break;
    case NV_ENC_CAPS_WIDTH_MIN: *value = 32; break;
    case NV_ENC_CAPS_HEIGHT_MAX: *value = 1024; break;
    case NV_ENC_CAPS_WIDTH_MAX: *value = PITCH / 2; break;
    case NV_ENC_CAPS_NUM_MAX_BFRAMES: *value = GROUP - 1; break;
    case NV_ENC_CAPS_NUM_ENCODER_ENGINES: *value = 2; break;
    case NV_ENC_CAPS_SUPPORT_10BIT_ENCODE: *value = !h264; break;
    case NV_ENC_CAPS_SUPPORT_YUV444_ENCODE:
    case NV_ENC_CAPS_SUPPORT_LOSSLESS_ENCODE: *value = h264 || hevc; break;
    default: *value = 1;
    }
    return NV_ENC_SUCCESS;
}

static NVENCSTATUS preset(void *handle, GUID codec, GUID name, NV_ENC_TUNING_INFO tuning, NV_ENC_PRESET_CONFIG *to)
{
    int reorders = is(codec, NV_ENC_CODEC_H264_GUID) || is(codec, NV_ENC_CODEC_HEVC_GUID);
    to->presetCfg.gopLength = 250;
    to->presetCfg.frameIntervalP = reorders ? GROUP : 1;
    return NV_ENC_SUCCESS;
}

static NVENCSTATUS initialize(void *handle, NV_ENC_INITIALIZE_PARAMS *given)
{
    const NV_ENC_CONFIG *config = given->encodeConfig;
    const NV_ENC_CONFIG_H264_VUI_PARAMETERS *tags = &config->encodeCodecConfig.h264Config.h264VUIParameters;
    FILE *file = fopen(getenv("NVENC_SETTINGS"), "w");
    session = *given, group = config->frameIntervalP, started = waiting = 0;
    fprintf(file, "{\"quality\": %d, \"lossless\": %d, \"rate\": [%u, %u], \"h264_matrix\": %d}",
            config->rcParams.targetQuality, given->tuningInfo == NV_ENC_TUNING_INFO_LOSSLESS, given->frameRateNum,
            given->frameRateDen, tags->colourMatrix);
    fclose(file);
    return NV_ENC_SUCCESS;
}

static NVENCSTATUS describe(void *handle, NV_ENC_SEQUENCE_PARAM_PAYLOAD *to)
{
    memcpy(to->spsppsBuffer, delimiter, *to->outSPSPPSPayloadSize = sizeof delimiter);
    return NV_ENC_SUCCESS;
}

static NVENCSTATUS create_input(void *handle, NV_ENC_CREATE_INPUT_BUFFER *given)
{
    Picture *picture = given->inputBuffer = malloc(sizeof *picture + 3 * PITCH * given->height);
    *picture = (Picture){(unsigned char *)(picture + 1), PITCH, given->bufferFmt, 0};
    return NV_ENC_SUCCESS;
}

static NVENCSTATUS lock_input(void *handle, NV_ENC_LOCK_INPUT_BUFFER *given)
{
    given->bufferDataPtr = ((Picture *)given->inputBuffer)->data, given->pitch = PITCH;
    return NV_ENC_SUCCESS;
}

static NVENCSTATUS register_input(void *handle, NV_ENC_REGISTER_RESOURCE *given)
{
    Picture *picture = given->registeredResource = malloc(sizeof *picture);
    *picture = (Picture){given->resourceToRegister, given->pitch, given->bufferFormat, 1};
    return NV_ENC_SUCCESS;
}

static NVENCSTATUS map_input(void *handle, NV_ENC_MAP_INPUT_RESOURCE *given)
{
    given->mappedResource = given->registeredResource;
    given->mappedBufferFmt = ((Picture *)given->registeredResource)->format;
    return NV_ENC_SUCCESS;
}

static NVENCSTATUS create_output(void *handle, NV_ENC_CREATE_BITSTREAM_BUFFER *given)
{
    given->bitstreamBuffer = malloc(sizeof(Coded));
    return NV_ENC_SUCCESS;
}

static NVENCSTATUS lock_output(void *handle, NV_ENC_LOCK_BITSTREAM *to)
{
    const Coded *coded = to->outputBitstream;
    to->bitstreamBufferPtr = delimiter, to->bitstreamSizeInBytes = sizeof delimiter;
    to->outputTimeStamp = coded->pts, to->outputDuration = coded->duration, to->pictureType = coded->type;
    return NV_ENC_SUCCESS;
}

/* A byte that says whether the picture was on the GPU, and then its rows without their padding. */
static int save(const Picture *picture)
{
    NV_ENC_BUFFER_FORMAT format = picture->format;
    int deep = format == NV_ENC_BUFFER_FORMAT_YUV420_10BIT || format == NV_ENC_BUFFER_FORMAT_YUV444_10BIT;
    int whole = format == NV_ENC_BUFFER_FORMAT_YUV444 || format == NV_ENC_BUFFER_FORMAT_YUV444_10BIT;
    size_t length = session.encodeWidth << deep, rows = session.encodeHeight * 3 / (whole ? 1 : 2);
    unsigned char row[PITCH];
    FILE *file = fopen(getenv("NVENC_PICTURES"), "ab");
    int failed = 0;
    fputc(picture->on_gpu, file);
    for (size_t y = 0; y < rows; y++) {
        const unsigned char *from = picture->data + y * picture->pitch;
        failed |= picture->on_gpu && cuda->cuMemcpyDtoH(row, (CUdeviceptr)from, length);
        fwrite(picture->on_gpu ? row : from, 1, length, file);
    }
    return fclose(file) || failed;
}

static NVENCSTATUS encode(void *handle, NV_ENC_PIC_PARAMS *given)
{
    static const int orders[GROUP + 1][GROUP] = {{0}, {0}, {1, 0}, {2, 0, 1}, {3, 1, 0, 2}};
    if (!(given->encodePicFlags & NV_ENC_PIC_FLAG_EOS)) {
        if (save(given->inputBuffer))
            return NV_ENC_ERR_INVALID_PTR;
        NV_ENC_PIC_TYPE type = started ? NV_ENC_PIC_TYPE_P : NV_ENC_PIC_TYPE_IDR;
        pending[waiting] = (Coded){given->inputTimeStamp, given->inputDuration, type};
        outputs[waiting++] = given->outputBitstream;
        if (started++ && waiting < group)
            return NV_ENC_ERR_NEED_MORE_INPUT;
    }
    for (int i = 0; i < waiting; i++)
        *outputs[i] = pending[orders[waiting][i]];
    waiting = 0;
    return NV_ENC_SUCCESS;
}

static NVENCSTATUS release(void *handle, void *memory)
{
    free(memory);
    return NV_ENC_SUCCESS;
}

static NVENCSTATUS nothing(void *handle)
{
    return NV_ENC_SUCCESS;
}

static const char *last_error(void *handle)
{
    return "simulated";
}

NVENCSTATUS NvEncodeAPIGetMaxSupportedVersion(uint32_t *version)
{
    *version = 99 << 4;
    return NV_ENC_SUCCESS;
}

NVENCSTATUS NvEncodeAPICreateInstance(NV_ENCODE_API_FUNCTION_LIST *api)
{
    api->nvEncOpenEncodeSessionEx = open_session;
    api->nvEncGetEncodeGUIDCount = count_codecs;
    api->nvEncGetEncodeGUIDs = list_codecs;
    api->nvEncGetEncodeCaps = answer;
    api->nvEncGetEncodePresetConfigEx = preset;
    api->nvEncInitializeEncoder = initialize;
    api->nvEncGetSequenceParams = describe;
    api->nvEncCreateInputBuffer = create_input;
    api->nvEncLockInputBuffer = lock_input;
    api->nvEncRegisterResource = register_input;
    api->nvEncMapInputResource = map_input;
    api->nvEncCreateBitstreamBuffer = create_output;
    api->nvEncLockBitstream = lock_output;
    api->nvEncEncodePicture = encode;
    api->nvEncGetLastErrorString = last_error;
    api->nvEncDestroyInputBuffer = api->nvEncDestroyBitstreamBuffer = api->nvEncUnregisterResource = release;
    api->nvEncUnlockInputBuffer = api->nvEncUnlockBitstream = api->nvEncUnmapInputResource = (void *)nothing;
    api->nvEncSetIOCudaStreams = (void *)nothing;
    api->nvEncDestroyEncoder = nothing;
    return NV_ENC_SUCCESS;
}
