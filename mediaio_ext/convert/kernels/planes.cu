/* On a GPU: one thread for each sample of one component, which goes to a compact plane. */
#include "picture.h"

extern "C" __global__ void mio_copy_plane(
    const mio_component from, int height, int width, int sample_bytes, int low_bits, unsigned char *plane)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height)
        return;
    const unsigned char *sample = from.data + (long long)y * from.stride + x * from.step;
    long long at = (long long)y * width + x;
    if (sample_bytes == 1)
        plane[at] = *sample;
    else
        ((unsigned short *)plane)[at] = *(const unsigned short *)sample >> low_bits;
}
