/* A user's kernels, for CUDA and HIP. stand_in/kernel.c has them again in C. */
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif

extern "C" __global__ void add_to_words(unsigned *words, unsigned addend)
{
    words[blockIdx.x * blockDim.x + threadIdx.x] += addend;
}

/* One block, with shared memory for all the words. */
extern "C" __global__ void reverse_words(unsigned *words, unsigned count)
{
    extern __shared__ unsigned staged[];
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x)
        staged[i] = words[i];
    __syncthreads();
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x)
        words[i] = staged[count - 1 - i];
}

/* Stores 0 if it was compiled for an architecture without clusters. */
extern "C" __global__ void __launch_bounds__(64) store_cluster_size(unsigned *words)
{
    unsigned blocks = 0;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(blocks));
#endif
    words[blockIdx.x] = blocks;
}
