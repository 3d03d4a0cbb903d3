/*
 * The commonest conversions, by the instructions of GPUs whose memory is too fast for arithmetic to
 * keep up with. They give what hal/base/convert.h defines, but for the bits of a NaN. Each function
 * returns false, with nothing done, where there is no such instruction. COUNT is a multiple of 4.
 */
#ifndef WEIR_GPU_KERNELS_CONVERT_NATIVE_CUH
#define WEIR_GPU_KERNELS_CONVERT_NATIVE_CUH

#include "backends/gpu/kernels/common.cuh"

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900

/* In each of these instructions, the first of two values is in the upper half of their pair. */
#define WR_TO_PAIR(instruction, constraint, pair, values)                                          \
    asm(instruction " %0, %1, %2;" : constraint(pair) : "f"((values)[1]), "f"((values)[0]))

WR_DEVICE void from_halves(uint32_t pair, float *values)
{
    asm("cvt.f32.f16 %0, %1;" : "=f"(values[0]) : "h"((uint16_t)pair));
    asm("cvt.f32.f16 %0, %1;" : "=f"(values[1]) : "h"((uint16_t)(pair >> 16)));
}

template <weir_type TYPE, int COUNT> WR_DEVICE bool from_pairs(const uint32_t *words, float *values)
{
    WR_UNROLL
    for (int at = 0; at < COUNT; at += 2) {
        const uint16_t bytes = (uint16_t)(words[at / 4] >> at % 4 * 8);
        uint32_t halves = words[at / 2];
        if constexpr (TYPE == WEIR_F8E4M3FN)
            asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(bytes));
        else if constexpr (TYPE == WEIR_F8E5M2)
            asm("cvt.rn.f16x2.e5m2x2 %0, %1;" : "=r"(halves) : "h"(bytes));
        from_halves(halves, values + at);
    }
    return true;
}

template <weir_type TYPE, int COUNT> WR_DEVICE bool to_pairs(const float *values, uint32_t *words)
{
    WR_UNROLL
    for (int at = 0; at < COUNT; at += 2) {
        uint16_t bytes;
        if constexpr (TYPE == WEIR_F16) {
            WR_TO_PAIR("cvt.rn.f16x2.f32", "=r", words[at / 2], values + at);
        } else if constexpr (TYPE == WEIR_BF16) {
            WR_TO_PAIR("cvt.rn.bf16x2.f32", "=r", words[at / 2], values + at);
        } else {
            if constexpr (TYPE == WEIR_F8E4M3FN)
                WR_TO_PAIR("cvt.rn.satfinite.e4m3x2.f32", "=h", bytes, values + at);
            else
                WR_TO_PAIR("cvt.rn.satfinite.e5m2x2.f32", "=h", bytes, values + at);
            words[at / 4] |= (uint32_t)bytes << at % 4 * 8;
        }
    }
    return true;
}

template <int COUNT>
WR_DEVICE bool decode_natively(const weir_descriptor_conversion &conversion, const uint32_t *words,
                               float *values)
{
    if (conversion.src_type == WEIR_F16)
        return from_pairs<WEIR_F16, COUNT>(words, values);
    if (conversion.src_type == WEIR_F8E4M3FN)
        return from_pairs<WEIR_F8E4M3FN, COUNT>(words, values);
    return conversion.src_type == WEIR_F8E5M2 && from_pairs<WEIR_F8E5M2, COUNT>(words, values);
}

/* `words` are zero. */
template <int COUNT>
WR_DEVICE bool encode_natively(const weir_descriptor_conversion &conversion, const float *values,
                               uint32_t *words)
{
    if (conversion.dst_type == WEIR_F8E4M3FN)
        return to_pairs<WEIR_F8E4M3FN, COUNT>(values, words);
    if (conversion.saturates)
        return conversion.dst_type == WEIR_F8E5M2 && to_pairs<WEIR_F8E5M2, COUNT>(values, words);
    if (conversion.dst_type == WEIR_BF16)
        return to_pairs<WEIR_BF16, COUNT>(values, words);
    return conversion.dst_type == WEIR_F16 && to_pairs<WEIR_F16, COUNT>(values, words);
}

#else

template <int COUNT>
WR_DEVICE bool decode_natively(const weir_descriptor_conversion &, const uint32_t *, float *)
{
    return false;
}

template <int COUNT>
WR_DEVICE bool encode_natively(const weir_descriptor_conversion &, const float *, uint32_t *)
{
    return false;
}

#endif

#endif
