/* What the kernels use of CUDA and HIP, in plain C++. emulator.cc defines what is only declared. */
#ifndef WEIR_TESTS_KERNELS_INTRINSICS_H
#define WEIR_TESTS_KERNELS_INTRINSICS_H

#include <stddef.h>
#include <stdint.h>

#define WR_DEVICE static inline
#define WR_KERNEL(threads, blocks) static void
#define WR_IN_PLACE const
#define WR_ADDRESS_OF(parameter) (&(parameter))
#define WR_UNROLL
#define WR_NO_UNROLL

struct alignas(16) uint4 {
    uint32_t x, y, z, w;
};

struct dimension {
    uint32_t x, y, z;
};

static dimension threadIdx, blockIdx, blockDim, gridDim;

/* NOLINTBEGIN(bugprone-reserved-identifier): the names are CUDA's. */
static void __syncthreads();
static unsigned char *shared_memory();
static uint64_t read_clock();
static void doze();
static void check_access(uint64_t address, size_t size, size_t alignment);

template <typename T> WR_DEVICE T *global(uint64_t address)
{
    check_access(address, sizeof(T), alignof(T));
    return (T *)address;
}

template <typename T> WR_DEVICE T opaque(T value)
{
    return value;
}

WR_DEVICE uint4 make_uint4(uint32_t x, uint32_t y, uint32_t z, uint32_t w)
{
    return {x, y, z, w};
}

WR_DEVICE uint32_t __umulhi(uint32_t a, uint32_t b)
{
    return (uint32_t)((uint64_t)a * b >> 32);
}

WR_DEVICE void await_stores()
{
}

WR_DEVICE int __ffs(int value)
{
    return __builtin_ffs(value);
}

WR_DEVICE uint32_t __funnelshift_r(uint32_t low, uint32_t high, uint32_t shift)
{
    return (uint32_t)(((uint64_t)high << 32 | low) >> shift % 32);
}

WR_DEVICE uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t selectors)
{
    const uint64_t bytes = (uint64_t)high << 32 | low;
    uint32_t result = 0;
    for (int at = 0; at < 4; at++)
        result |= (uint32_t)(bytes >> (selectors >> 4 * at & 7) * 8 & UINT8_MAX) << 8 * at;
    return result;
}

template <typename T> WR_DEVICE T atomicExch(T *address, T value)
{
    const T before = *address;
    *address = value;
    return before;
}

template <typename T> WR_DEVICE T atomicCAS(T *address, T expected, T value)
{
    return atomicExch(address, *address == expected ? value : *address);
}

template <typename T> WR_DEVICE T atomicAdd(T *address, T value)
{
    return atomicExch(address, (T)(*address + value));
}

template <typename T> WR_DEVICE T atomicMax(T *address, T value)
{
    return atomicExch(address, *address < value ? value : *address);
}
/* NOLINTEND(bugprone-reserved-identifier) */

#endif
