from cuda cimport CUresult, CUstream


cdef extern from "ffnvcodec/dynlink_loader.h" nogil:
    ctypedef void *CUvideodecoder
    ctypedef void *CUvideoparser
    ctypedef enum cudaVideoCodec:
        cudaVideoCodec_MPEG1, cudaVideoCodec_MPEG2, cudaVideoCodec_MPEG4, cudaVideoCodec_VC1, cudaVideoCodec_H264
        cudaVideoCodec_JPEG, cudaVideoCodec_HEVC, cudaVideoCodec_VP8, cudaVideoCodec_VP9, cudaVideoCodec_AV1
    ctypedef enum cudaVideoChromaFormat:
        cudaVideoChromaFormat_Monochrome, cudaVideoChromaFormat_420
        cudaVideoChromaFormat_422, cudaVideoChromaFormat_444
    ctypedef enum cudaVideoSurfaceFormat:
        cudaVideoSurfaceFormat_NV12
    enum:
        cudaVideoCreate_PreferCUVID
        cuvidDecodeStatus_InProgress, cuvidDecodeStatus_Error, cuvidDecodeStatus_Error_Concealed
        CUVID_PKT_ENDOFSTREAM, CUVID_PKT_ENDOFPICTURE

    # The headers' rectangles are unnamed structs; these only name their fields.
    ctypedef struct ShortRectangle:
        short left, top, right, bottom
    ctypedef struct Rectangle:
        int left, top, right, bottom

    ctypedef struct CUVIDDECODECAPS:
        cudaVideoCodec eCodecType
        cudaVideoChromaFormat eChromaFormat
        unsigned nBitDepthMinus8
        unsigned char bIsSupported, nNumNVDECs
        unsigned short nOutputFormatMask, nMinWidth, nMinHeight
        unsigned nMaxWidth, nMaxHeight, nMaxMBCount
    ctypedef struct CUVIDDECODECREATEINFO:
        unsigned long ulWidth, ulHeight, ulMaxWidth, ulMaxHeight, ulTargetWidth, ulTargetHeight
        unsigned long ulNumDecodeSurfaces, ulNumOutputSurfaces, ulCreationFlags, bitDepthMinus8
        cudaVideoCodec CodecType
        cudaVideoChromaFormat ChromaFormat
        cudaVideoSurfaceFormat OutputFormat
        ShortRectangle display_area
    ctypedef struct CUVIDRECONFIGUREDECODERINFO:
        unsigned ulWidth, ulHeight, ulTargetWidth, ulTargetHeight, ulNumDecodeSurfaces
        ShortRectangle display_area
    ctypedef struct CUVIDPICPARAMS:
        int CurrPicIdx, field_pic_flag, second_field
    ctypedef struct CUVIDPROCPARAMS:
        int progressive_frame
        CUstream output_stream
    ctypedef struct CUVIDGETDECODESTATUS:
        int decodeStatus
    ctypedef struct CUVIDEOFORMAT:
        cudaVideoCodec codec
        cudaVideoChromaFormat chroma_format
        unsigned char bit_depth_luma_minus8, bit_depth_chroma_minus8, min_num_decode_surfaces
        unsigned coded_width, coded_height, seqhdr_data_length
        Rectangle display_area
    ctypedef struct CUVIDEOFORMATEX:
        CUVIDEOFORMAT format
        unsigned char raw_seqhdr_data[1024]
    ctypedef struct CUVIDSOURCEDATAPACKET:
        unsigned long flags, payload_size
        const unsigned char *payload
    ctypedef struct CUVIDPARSERDISPINFO:
        int picture_index
    ctypedef struct CUVIDPARSERPARAMS:
        cudaVideoCodec CodecType
        unsigned ulMaxNumDecodeSurfaces, ulMaxDisplayDelay, ulErrorThreshold
        void *pUserData
        int (*pfnSequenceCallback)(void *, CUVIDEOFORMAT *) except 0 nogil
        int (*pfnDecodePicture)(void *, CUVIDPICPARAMS *) except 0 nogil
        int (*pfnDisplayPicture)(void *, CUVIDPARSERDISPINFO *) except 0 nogil
        CUVIDEOFORMATEX *pExtVideoInfo

    ctypedef struct CuvidFunctions:
        CUresult (*cuvidGetDecoderCaps)(CUVIDDECODECAPS *) noexcept nogil
        CUresult (*cuvidCreateDecoder)(CUvideodecoder *, CUVIDDECODECREATEINFO *) noexcept nogil
        CUresult (*cuvidReconfigureDecoder)(CUvideodecoder, CUVIDRECONFIGUREDECODERINFO *) noexcept nogil
        CUresult (*cuvidDestroyDecoder)(CUvideodecoder) noexcept nogil
        CUresult (*cuvidDecodePicture)(CUvideodecoder, CUVIDPICPARAMS *) noexcept nogil
        CUresult (*cuvidGetDecodeStatus)(CUvideodecoder, int, CUVIDGETDECODESTATUS *) noexcept nogil
        CUresult (*cuvidMapVideoFrame)(
            CUvideodecoder, int, unsigned long long *, unsigned *, CUVIDPROCPARAMS *
        ) noexcept nogil
        CUresult (*cuvidUnmapVideoFrame)(CUvideodecoder, unsigned long long) noexcept nogil
        CUresult (*cuvidCreateVideoParser)(CUvideoparser *, CUVIDPARSERPARAMS *) noexcept nogil
        CUresult (*cuvidParseVideoData)(CUvideoparser, CUVIDSOURCEDATAPACKET *) noexcept nogil
        CUresult (*cuvidDestroyVideoParser)(CUvideoparser) noexcept nogil

    int cuvid_load_functions(CuvidFunctions **, void *)
