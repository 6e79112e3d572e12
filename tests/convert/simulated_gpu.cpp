// The calls of a CUDA driver whose kernels 1 and 2 are convert.cu's and 3 is planes.cu's, compiled for the host.
// Device memory is the host's, threads run one after another, and every call is done on return. So this can show no
// race, and no fault of NVIDIA's compiler.
#include <math.h>
#include <string.h>

#define __global__
static thread_local struct { unsigned x, y, z; } threadIdx, blockIdx, blockDim;

static void atomicAdd(unsigned long long *sum, unsigned long long value)
{
    *sum += value;
}

#include "kernel.cu"

extern "C" int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t size, void *)
{
    memcpy(to, from, size);
    return 0;
}

// The driver reads each argument as the type that the kernel declares. Only braces have them evaluated in order.
template <typename... Types> static void call(void (*kernel)(Types...), void **arguments)
{
    struct Thread {
        Thread(void (*kernel)(Types...), Types... values) { kernel(values...); }
    } thread{kernel, *(Types *)*arguments++...};
}

extern "C" int cuLaunchKernel(size_t kernel, unsigned across, unsigned down, unsigned deep, unsigned width,
                              unsigned height, unsigned, unsigned, void *, void **arguments, void **)
{
    blockDim = {width, height, 1};
    for (unsigned block = 0; block < across * down * deep; block++) {
        blockIdx = {block % across, block / across % down, block / across / down};
        for (unsigned thread = 0; thread < width * height; thread++) {
            threadIdx = {thread % width, thread / width, 0};
            if (kernel == 3)
                call(mio_copy_plane, arguments);
            else
                kernel == 1 ? call(mio_convert, arguments) : call(mio_convert_adjusted, arguments);
        }
    }
    return 0;
}
