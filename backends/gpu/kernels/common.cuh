/* What the copy kernels share: division, loads and pacing. */
#ifndef WEIR_GPU_KERNELS_COMMON_CUH
#define WEIR_GPU_KERNELS_COMMON_CUH

#include "backends/gpu/kernels/arguments.h"
#include "backends/gpu/kernels/portable.cuh"

template <typename T> WR_DEVICE T least(T a, T b)
{
    return a < b ? a : b;
}

template <typename T> WR_DEVICE T most(T a, T b)
{
    return a > b ? a : b;
}

WR_DEVICE uint32_t divide(uint32_t number, const wr_divisor &divisor)
{
    return (__umulhi(number, divisor.multiplier) + number) >> divisor.shift;
}

/* Returns the lowest digit of `number` in that base, and leaves the others. */
WR_DEVICE uint32_t take_digit(uint32_t &number, const wr_divisor &base)
{
    const uint32_t whole = number;
    number = divide(whole, base);
    return whole - number * base.value;
}

template <typename T> WR_DEVICE T &shared_at(uint32_t offset)
{
    return *(T *)(shared_memory() + offset);
}

/* Loads an aligned vector. */
WR_DEVICE void load_words(uint64_t address, uint32_t *words)
{
    const uint4 vector = *global<const uint4>(address);
    words[0] = vector.x;
    words[1] = vector.y;
    words[2] = vector.z;
    words[3] = vector.w;
}

/* Holds a block to a rate. */
struct block_pace {
    uint64_t due; /* When the work so far should end; 0 before there is any. */
};

WR_DEVICE void begin_work(block_pace &block, float ticks)
{
    if (ticks == 0)
        return;
    if (block.due == 0)
        block.due = read_clock();
    block.due += (uint64_t)ticks + 1;
}

WR_DEVICE void end_work(const block_pace &block)
{
    while (block.due != 0 && read_clock() < block.due)
        doze();
}

#endif
