/* How many small requests a second this machine can decode, with nothing else to do.
 *
 * usage: limit FILE FRAMES STRIDE SECONDS CORES NVDEC
 *
 * A request is FRAMES frames, STRIDE apart, from a random place in FILE, which is H.264 with closed GOPs. CORES threads
 * decode with libavcodec. If NVDEC is 1, a further thread feeds each engine of the first GPU. The packets are in
 * memory, nothing is opened or converted, and non-reference pictures that are not wanted are never decoded.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include <libavcodec/avcodec.h>
#include <libavcodec/bsf.h>
#include <libavformat/avformat.h>
#ifdef HAVE_NVDEC
#include <ffnvcodec/dynlink_loader.h>
#endif

static void require(bool condition, const char *complaint)
{
    if (!condition) {
        fprintf(stderr, "%s\n", complaint);
        _exit(1); /* exit would unload the driver under the other threads */
    }
}

/* libavcodec and CUDA both return 0 for success. */
#define CHECK(call) require((call) == 0, #call " failed")

/* ---- The video, in memory ---- */

typedef struct {
    AVPacket *data; /* in Annex B form, with the frame's number as its PTS */
    bool is_reference;
} Packet;

static Packet *packets; /* in decoding order */
static int *packet_of_frame;
static int frame_count;

static bool is_reference(const AVPacket *packet)
{
    for (const uint8_t *at = packet->data; at + 3 < packet->data + packet->size; at++) {
        bool starts_nal_unit = at[0] == 0 && at[1] == 0 && at[2] == 1;
        int nal_unit_type = at[3] & 0x1f, nal_ref_idc = at[3] >> 5;
        if (starts_nal_unit && nal_unit_type >= 1 && nal_unit_type <= 5)
            return nal_ref_idc != 0;
    }
    return true;
}

static int compare_pts(const void *left, const void *right)
{
    int64_t a = packets[*(const int *)left].data->pts, b = packets[*(const int *)right].data->pts;
    return (a > b) - (a < b);
}

static void number_frames(void)
{
    packet_of_frame = calloc(frame_count, sizeof *packet_of_frame);
    require(packet_of_frame, "out of memory");
    for (int i = 0; i < frame_count; i++)
        packet_of_frame[i] = i;
    qsort(packet_of_frame, frame_count, sizeof *packet_of_frame, compare_pts);
    for (int frame = 0; frame < frame_count; frame++) {
        AVPacket *packet = packets[packet_of_frame[frame]].data;
        packet->pts = frame;
        packet->dts = AV_NOPTS_VALUE;
    }
}

static void load_video(const char *path)
{
    AVFormatContext *file = NULL;
    CHECK(avformat_open_input(&file, path, NULL, NULL));
    unsigned stream = 0;
    while (stream < file->nb_streams && file->streams[stream]->codecpar->codec_id != AV_CODEC_ID_H264)
        stream++;
    require(stream < file->nb_streams, "the video is not H.264");

    /* The filter also puts the parameter sets before each IDR picture, so a decoder can start at any. */
    AVBSFContext *annex_b;
    CHECK(av_bsf_alloc(av_bsf_get_by_name("h264_mp4toannexb"), &annex_b));
    CHECK(avcodec_parameters_copy(annex_b->par_in, file->streams[stream]->codecpar));
    CHECK(av_bsf_init(annex_b));

    AVPacket *packet = av_packet_alloc();
    for (; av_read_frame(file, packet) == 0; av_packet_unref(packet)) {
        if (packet->stream_index != (int)stream)
            continue;
        CHECK(av_bsf_send_packet(annex_b, packet));
        CHECK(av_bsf_receive_packet(annex_b, packet));
        Packet kept = {av_packet_clone(packet), is_reference(packet)};
        bool added = av_dynarray2_add((void **)&packets, &frame_count, sizeof kept, (const uint8_t *)&kept);
        require(added && kept.data, "out of memory");
    }
    av_packet_free(&packet);
    av_bsf_free(&annex_b);
    avformat_close_input(&file);
    number_frames();
}

/* ---- Requests ---- */

static int request_frames, request_stride;

typedef struct {
    int first_frame;
    int first_packet, last_packet;
} Request;

static int request_span(void)
{
    return (request_frames - 1) * request_stride + 1;
}

static Request random_request(unsigned *seed)
{
    Request request = {.first_frame = rand_r(seed) % (frame_count - request_span() + 1), .first_packet = frame_count};
    for (int i = 0; i < request_frames; i++) {
        int packet = packet_of_frame[request.first_frame + i * request_stride];
        request.first_packet = FFMIN(request.first_packet, packet);
        request.last_packet = FFMAX(request.last_packet, packet);
    }
    while (request.first_packet > 0 && !(packets[request.first_packet].data->flags & AV_PKT_FLAG_KEY))
        request.first_packet--;
    return request;
}

static bool wants(const Request *request, int64_t frame)
{
    int64_t offset = frame - request->first_frame;
    return offset >= 0 && offset < request_span() && offset % request_stride == 0;
}

static bool must_decode(const Request *request, const Packet *packet)
{
    return packet->is_reference || wants(request, packet->data->pts);
}

/* ---- What the threads share ---- */

static atomic_long frames_delivered;
static atomic_bool stopping;
static pthread_barrier_t warmed_up;

/* Creating a decoder is slow, so the clock waits until every thread has served one request. */
static void serve_requests(void (*serve)(void *, const Request *), void *decoder, unsigned seed)
{
    for (bool first = true; !stopping; first = false) {
        Request request = random_request(&seed);
        serve(decoder, &request);
        if (first)
            pthread_barrier_wait(&warmed_up);
    }
}

/* ---- Cores ---- */

typedef struct {
    AVCodecContext *codec;
    AVFrame *frame;
} SoftwareDecoder;

static void send_packet(SoftwareDecoder *decoder, const Request *request, const AVPacket *packet)
{
    CHECK(avcodec_send_packet(decoder->codec, packet));
    while (avcodec_receive_frame(decoder->codec, decoder->frame) == 0)
        if (wants(request, decoder->frame->pts))
            frames_delivered++;
}

static void serve_in_software(void *opaque, const Request *request)
{
    SoftwareDecoder *decoder = opaque;
    for (int i = request->first_packet; i <= request->last_packet; i++)
        if (must_decode(request, &packets[i]))
            send_packet(decoder, request, packets[i].data);
    send_packet(decoder, request, NULL);
    avcodec_flush_buffers(decoder->codec);
}

static void *run_core(void *seed)
{
    SoftwareDecoder decoder = {avcodec_alloc_context3(avcodec_find_decoder(AV_CODEC_ID_H264)), av_frame_alloc()};
    require(decoder.codec && decoder.frame, "out of memory");
    decoder.codec->thread_count = 1;
    CHECK(avcodec_open2(decoder.codec, NULL, NULL));
    serve_requests(serve_in_software, &decoder, (uintptr_t)seed);
    av_frame_free(&decoder.frame);
    avcodec_free_context(&decoder.codec);
    return NULL;
}

/* ---- NVDEC engines ---- */

#ifdef HAVE_NVDEC

/* H.264's largest DPB, and room for the pictures that the display delay keeps in flight. */
enum { DISPLAY_DELAY = 4, DECODE_SURFACES = 16 + DISPLAY_DELAY, OUTPUT_SURFACES = 2 };

static CudaFunctions *cuda;
static CuvidFunctions *cuvid;
static CUcontext context;

typedef struct {
    CUvideoparser parser;
    CUvideodecoder decoder;
    CUstream stream;
    CUDA_MEMCPY2D copy; /* of an NV12 picture out of its surface */
    bool packet_is_wanted;
    bool surface_is_wanted[DECODE_SURFACES];
} HardwareDecoder;

static int create_decoder(void *opaque, CUVIDEOFORMAT *format)
{
    HardwareDecoder *self = opaque;
    if (self->decoder)
        return DECODE_SURFACES;
    CUVIDDECODECREATEINFO settings = {
        .CodecType = format->codec,
        .ChromaFormat = format->chroma_format,
        .OutputFormat = cudaVideoSurfaceFormat_NV12,
        .ulCreationFlags = cudaVideoCreate_PreferCUVID,
        .ulWidth = format->coded_width,
        .ulHeight = format->coded_height,
        .ulTargetWidth = format->coded_width,
        .ulTargetHeight = format->coded_height,
        .ulNumDecodeSurfaces = DECODE_SURFACES,
        .ulNumOutputSurfaces = OUTPUT_SURFACES,
    };
    CHECK(cuvid->cuvidCreateDecoder(&self->decoder, &settings));
    self->copy = (CUDA_MEMCPY2D){
        .srcMemoryType = CU_MEMORYTYPE_DEVICE,
        .dstMemoryType = CU_MEMORYTYPE_DEVICE,
        .dstPitch = format->coded_width,
        .WidthInBytes = format->coded_width,
        .Height = format->coded_height * 3 / 2,
    };
    CHECK(cuda->cuMemAlloc(&self->copy.dstDevice, self->copy.dstPitch * self->copy.Height));
    return DECODE_SURFACES;
}

static int decode_picture(void *opaque, CUVIDPICPARAMS *picture)
{
    HardwareDecoder *self = opaque;
    require(picture->CurrPicIdx >= 0 && picture->CurrPicIdx < DECODE_SURFACES, "the parser chose an unknown surface");
    self->surface_is_wanted[picture->CurrPicIdx] = self->packet_is_wanted;
    CHECK(cuvid->cuvidDecodePicture(self->decoder, picture));
    return 1;
}

/* Mapping waits for the engine, so a frame is counted only when it has been decoded. */
static int deliver_picture(void *opaque, CUVIDPARSERDISPINFO *picture)
{
    HardwareDecoder *self = opaque;
    if (!picture || !self->surface_is_wanted[picture->picture_index])
        return 1;
    CUVIDPROCPARAMS processing = {.progressive_frame = 1, .output_stream = self->stream};
    unsigned long long surface;
    unsigned pitch;
    CHECK(cuvid->cuvidMapVideoFrame(self->decoder, picture->picture_index, &surface, &pitch, &processing));
    self->copy.srcDevice = surface;
    self->copy.srcPitch = pitch;
    CHECK(cuda->cuMemcpy2DAsync(&self->copy, self->stream));
    CHECK(cuvid->cuvidUnmapVideoFrame(self->decoder, surface));
    frames_delivered++;
    return 1;
}

/* The parser is never drained, which would idle the engine: the next request's IDR picture pushes the frames out. */
static void serve_in_hardware(void *opaque, const Request *request)
{
    HardwareDecoder *self = opaque;
    for (int i = request->first_packet; i <= request->last_packet; i++) {
        if (!must_decode(request, &packets[i]))
            continue;
        const AVPacket *packet = packets[i].data;
        /* With this flag the parser calls decode_picture for this packet before it returns. */
        CUVIDSOURCEDATAPACKET input = {
            .flags = CUVID_PKT_ENDOFPICTURE, .payload_size = packet->size, .payload = packet->data};
        self->packet_is_wanted = wants(request, packet->pts);
        CHECK(cuvid->cuvidParseVideoData(self->parser, &input));
    }
}

static void *run_engine(void *seed)
{
    HardwareDecoder self = {0};
    CUVIDPARSERPARAMS settings = {
        .CodecType = cudaVideoCodec_H264,
        .ulMaxNumDecodeSurfaces = 1, /* create_decoder's result replaces it */
        .ulMaxDisplayDelay = DISPLAY_DELAY,
        .pUserData = &self,
        .pfnSequenceCallback = create_decoder,
        .pfnDecodePicture = decode_picture,
        .pfnDisplayPicture = deliver_picture,
    };
    CHECK(cuda->cuCtxPushCurrent(context));
    CHECK(cuda->cuStreamCreate(&self.stream, CU_STREAM_NON_BLOCKING));
    CHECK(cuvid->cuvidCreateVideoParser(&self.parser, &settings));
    serve_requests(serve_in_hardware, &self, (uintptr_t)seed);
    return NULL; /* the end of the process frees the decoder */
}

/* Returns the number of engines. */
static int start_nvdec(void)
{
    require(cuda_load_functions(&cuda, NULL) == 0 && cuvid_load_functions(&cuvid, NULL) == 0,
            "NVIDIA's driver could not be loaded");
    CUdevice device;
    CHECK(cuda->cuInit(0));
    CHECK(cuda->cuDeviceGet(&device, 0));
    CHECK(cuda->cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuda->cuCtxPushCurrent(context));
    CUVIDDECODECAPS capabilities = {.eCodecType = cudaVideoCodec_H264, .eChromaFormat = cudaVideoChromaFormat_420};
    CHECK(cuvid->cuvidGetDecoderCaps(&capabilities));
    return FFMAX(capabilities.nNumNVDECs, 1);
}

#else

static void *run_engine(void *seed)
{
    return seed;
}

static int start_nvdec(void)
{
    require(false, "it was built without NVDEC, because pkg-config did not find ffnvcodec");
    return 0;
}

#endif

/* ---- Timing ---- */

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void sleep_for(double seconds)
{
    struct timespec time = {.tv_sec = seconds, .tv_nsec = (seconds - (long)seconds) * 1e9};
    nanosleep(&time, NULL);
}

/* Counts within a window of the steady state, so neither the threads' start nor their end lowers the rate. */
static double requests_per_second(double seconds)
{
    pthread_barrier_wait(&warmed_up);
    sleep_for(seconds / 8); /* the barrier has put the threads in step */
    double start = now();
    long before = frames_delivered;
    sleep_for(seconds);
    return (double)(frames_delivered - before) / request_frames / (now() - start);
}

int main(int argc, char **argv)
{
    require(argc == 7, "usage: limit FILE FRAMES STRIDE SECONDS CORES NVDEC");
    request_frames = atoi(argv[2]);
    request_stride = atoi(argv[3]);
    double seconds = atof(argv[4]);
    int cores = atoi(argv[5]), engines = atoi(argv[6]) ? start_nvdec() : 0, thread_count = cores + engines;
    require(request_frames > 0 && request_stride > 0 && seconds > 0 && cores >= 0 && thread_count > 0,
            "there is nothing to time");
    load_video(argv[1]);
    require(frame_count >= request_span(), "the video is shorter than a request");

    pthread_t threads[thread_count];
    CHECK(pthread_barrier_init(&warmed_up, NULL, thread_count + 1));
    for (int i = 0; i < thread_count; i++)
        CHECK(pthread_create(&threads[i], NULL, i < engines ? run_engine : run_core, (void *)(uintptr_t)(i + 1)));
    double rate = requests_per_second(seconds);
    stopping = true;
    for (int i = 0; i < thread_count; i++)
        CHECK(pthread_join(threads[i], NULL));
    require(rate > 0, "no frame was decoded");
    printf("%f\n", rate);
    return 0;
}
