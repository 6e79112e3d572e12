/* FFmpeg's header asks for the CUDA toolkit's unless NVIDIA's codec headers have come first. */
#include <ffnvcodec/dynlink_loader.h>

#include <libavutil/hwcontext_cuda.h>
