"""The kinds of video decoder: libavcodec's, and NVDEC."""
