/* Stands for libnvcuvid and libcuda's memory, under FFmpeg's own "cuda" hwaccel. A second libavcodec decoder makes the
 * pictures, from the slices that NVDEC would get and the parameter sets in the file $NVDEC_HEADERS. As the GPUs do, it
 * refuses 10-bit H.264 and small pictures. */
#include <ffnvcodec/dynlink_cuda.h>
#include <ffnvcodec/dynlink_nvcuvid.h>
#include <libavcodec/avcodec.h>
#include <libavutil/pixdesc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SURFACES 64

typedef struct {
    CUVIDDECODECREATEINFO info;
    AVCodecContext *software;
    AVFrame *latest, *pictures[SURFACES];
} Session;

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) { return *value = 512, 0; }
CUresult cuGetErrorName(CUresult error, const char **name) { return *name = "simulated", 0; }
CUresult cuGetErrorString(CUresult error, const char **text) { return *text = "simulated", 0; }
CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) { return *address = (CUdeviceptr)malloc(size), 0; }
CUresult cuMemFree_v2(CUdeviceptr address) { return free((void *)address), 0; }

CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D *copy, CUstream stream)
{
    char *to = copy->dstMemoryType == CU_MEMORYTYPE_HOST ? copy->dstHost : (char *)copy->dstDevice;
    for (size_t y = 0; y < copy->Height; y++)
        memcpy(to + y * copy->dstPitch, (char *)copy->srcDevice + y * copy->srcPitch,
               copy->WidthInBytes);
    return 0;
}

CUresult cuvidGetDecoderCaps(CUVIDDECODECAPS *caps)
{
    caps->bIsSupported = caps->eCodecType == cudaVideoCodec_VP9 || caps->eCodecType == cudaVideoCodec_HEVC ||
                         (caps->eCodecType == cudaVideoCodec_H264 && !caps->nBitDepthMinus8);
    caps->nMinWidth = caps->nMinHeight = 48;
    caps->nMaxWidth = caps->nMaxHeight = 4096;
    caps->nMaxMBCount = 65536;
    caps->nOutputFormatMask = 0xffff;
    return 0;
}

/* Pictures are wanted in the order in which they are decoded. */
static int keep_latest(AVCodecContext *software, AVFrame *frame, int flags)
{
    AVFrame *latest = software->opaque;
    av_frame_unref(latest);
    return avcodec_default_get_buffer2(software, frame, flags) || av_frame_ref(latest, frame) ? AVERROR(ENOMEM) : 0;
}

CUresult cuvidCreateDecoder(CUvideodecoder *decoder, CUVIDDECODECREATEINFO *info)
{
    Session *session = *decoder = calloc(1, sizeof *session);
    const char *name = info->CodecType == cudaVideoCodec_VP9 ? "vp9" : info->CodecType == cudaVideoCodec_HEVC ? "hevc" : "h264";
    AVCodecContext *software = session->software = avcodec_alloc_context3(avcodec_find_decoder_by_name(name));
    FILE *headers = fopen(getenv("NVDEC_HEADERS"), "rb");
    software->extradata_size = fread(software->extradata = av_mallocz(8192), 1, 4096, headers);
    fclose(headers);
    session->info = *info;
    software->opaque = session->latest = av_frame_alloc();
    software->get_buffer2 = keep_latest;
    software->thread_type = 0;
    return avcodec_open2(software, NULL, NULL) ? 999 : 0;
}

CUresult cuvidDestroyDecoder(CUvideodecoder decoder)
{
    Session *session = decoder;
    for (int i = 0; i < SURFACES; i++)
        av_frame_free(&session->pictures[i]);
    avcodec_free_context(&session->software);
    av_frame_free(&session->latest);
    return free(session), 0;
}

CUresult cuvidDecodePicture(CUvideodecoder decoder, CUVIDPICPARAMS *picture)
{
    Session *session = decoder;
    AVPacket *packet = av_packet_alloc();
    AVFrame *shown = av_frame_alloc();
    av_new_packet(packet, picture->nBitstreamDataLen);
    memcpy(packet->data, picture->pBitstreamData, packet->size);
    avcodec_send_packet(session->software, packet);
    while (avcodec_receive_frame(session->software, shown) >= 0)
        continue;
    av_packet_free(&packet);
    av_frame_free(&shown);
    av_frame_free(&session->pictures[picture->CurrPicIdx]);
    session->pictures[picture->CurrPicIdx] = av_frame_clone(session->latest);
    return 0;
}

/* NV12, P016 or planar 4:4:4, with samples in the high bits, and chroma after an even number of rows. */
CUresult cuvidMapVideoFrame64(CUvideodecoder decoder, int number, unsigned long long *address, unsigned *pitch,
                              CUVIDPROCPARAMS *settings)
{
    const Session *session = decoder;
    const AVFrame *frame = session->pictures[number];
    if (!frame)
        return 999;
    const AVPixFmtDescriptor *format = av_pix_fmt_desc_get(frame->format);
    int depth = format->comp[0].depth, woven = format->log2_chroma_w, rows = FFALIGN(session->info.ulTargetHeight, 2);
    uint8_t *surface = calloc(3 * rows, *pitch = FFALIGN(2 * session->info.ulTargetWidth + 2, 512));
    for (int i = 0; i < 3; i++)
        for (int y = 0; y < AV_CEIL_RSHIFT(frame->height, i ? woven : 0); y++) {
            const uint8_t *from = frame->data[i] + y * frame->linesize[i];
            uint8_t *to = surface + ((woven ? i > 0 : i) * rows + y) * *pitch;
            for (int x = 0; x < AV_CEIL_RSHIFT(frame->width, i ? woven : 0); x++) {
                int at = i && woven ? 2 * x + i - 1 : x;
                if (depth == 8)
                    to[at] = from[x];
                else
                    ((uint16_t *)to)[at] = ((const uint16_t *)from)[x] << (16 - depth);
            }
        }
    return *address = (unsigned long long)surface, 0;
}

CUresult cuvidUnmapVideoFrame64(CUvideodecoder decoder, unsigned long long address) { return free((void *)address), 0; }
