/* The little that CUDA and HIP spell differently. Any other compiler must define it beforehand. */
#ifndef WEIR_GPU_KERNELS_PORTABLE_CUH
#define WEIR_GPU_KERNELS_PORTABLE_CUH

#include <stdint.h>

#if defined(__HIP__)

#include <hip/hip_runtime.h>

#define WR_DEVICE static __device__ __forceinline__
#define WR_KERNEL(threads, blocks) extern "C" __global__ __launch_bounds__(threads) void
#define WR_REGISTER "+v"
#define WR_WIDE_REGISTER "+v"
/* A kernel's only parameter, and its address, without a copy in each thread's memory. */
#define WR_IN_PLACE [[maybe_unused]] const
#define WR_ADDRESS_OF(parameter) ((const void *)__builtin_amdgcn_kernarg_segment_ptr())

/* Ticks at a constant rate. */
WR_DEVICE uint64_t read_clock()
{
    return wall_clock64();
}

WR_DEVICE void doze()
{
    __builtin_amdgcn_s_sleep(2);
}

/* Waits until the device's cache has taken this thread's stores. */
WR_DEVICE void await_stores()
{
    __threadfence();
}

template <typename T> WR_DEVICE T *global(uint64_t address)
{
    return (T *)(__attribute__((address_space(1))) T *)address;
}

#elif defined(__CUDACC__)

#define WR_DEVICE static __device__ __forceinline__
#define WR_KERNEL(threads, blocks) extern "C" __global__ __launch_bounds__(threads, blocks) void
#define WR_REGISTER "+r"
#define WR_WIDE_REGISTER "+l"
#define WR_IN_PLACE const __grid_constant__
#define WR_ADDRESS_OF(parameter) ((const void *)&(parameter))

WR_DEVICE uint64_t read_clock()
{
    uint64_t nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds;
}

WR_DEVICE void doze()
{
    __nanosleep(64);
}

/* Unlike __threadfence(), a store that releases leaves the tables in the multiprocessor's cache.
 * Were this static, nvcc would name its variable after the build's folder. */
__device__ __forceinline__ void await_stores()
{
    __shared__ uint32_t unread;
    asm volatile(
        "st.release.gpu.shared.u32 [%0], 0;" ::"r"((uint32_t)__cvta_generic_to_shared(&unread))
        : "memory");
}

template <typename T> WR_DEVICE T *global(uint64_t address)
{
    /* Casting the address itself would give slower, generic accesses. */
    return (T *)((char *)__cvta_global_to_generic(0) + address);
}

#endif

#if defined(__HIP__) || defined(__CUDACC__)

#define WR_UNROLL _Pragma("unroll")
#define WR_NO_UNROLL _Pragma("unroll 1")

/* Keeps what follows from `value` from being hoisted out of a loop, to crowd the registers. */
template <typename T> WR_DEVICE T opaque(T value)
{
    if constexpr (sizeof value == sizeof(uint64_t))
        asm volatile("" : WR_WIDE_REGISTER(value));
    else
        asm volatile("" : WR_REGISTER(value));
    return value;
}

WR_DEVICE unsigned char *shared_memory()
{
    extern __shared__ uint4 dynamic_shared[];
    return (unsigned char *)dynamic_shared;
}

#endif

#endif
