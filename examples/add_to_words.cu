/* The kernel of pipeline.c, for CUDA and HIP. docs/kernels.md says how to compile it. */
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif

extern "C" __global__ void add_to_words(unsigned *words, unsigned addend)
{
    words[blockIdx.x * blockDim.x + threadIdx.x] += addend;
}
