/*
 * A row goes in strips that stay in the first cache: one loop decodes a strip to f32, one scales
 * it, and one encodes it. Each has no branch, and the compiler turns it into vector instructions.
 * Without factors, a side that is f32 takes the place of the strip.
 */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("O3", "no-trapping-math", "fp-contract=off") /* GCC does so only when told.   \
                                                                   */
#endif

#include "hal/base/cpu/convert_row.h"

#include "hal/base/arithmetic.h"

#include <string.h>

/* Kinds and sizes must reach these as constants. */
#define SPECIALISED static inline __attribute__((always_inline))

enum {
    STRIP = 512
};

#define LOAD(type)                                                                                 \
    if (size == sizeof(type)) {                                                                    \
        type code;                                                                                 \
        memcpy(&code, at, sizeof code);                                                            \
        return code;                                                                               \
    }

SPECIALISED uint64_t load(const unsigned char *at, size_t size)
{
    LOAD(uint16_t)
    LOAD(uint32_t)
    LOAD(uint64_t)
    return *at;
}

SPECIALISED void store(unsigned char *at, size_t size, uint64_t code)
{
    if (size == sizeof(uint8_t))
        *at = (uint8_t)code;
    else if (size == sizeof(uint16_t))
        memcpy(at, &(uint16_t){(uint16_t)code}, size);
    else if (size == sizeof(uint32_t))
        memcpy(at, &(uint32_t){(uint32_t)code}, size);
    else
        memcpy(at, &code, size);
}

/* A caller's f32 need not be aligned. */
SPECIALISED float load_value(const unsigned char *values, size_t i)
{
    return wr_float_of((uint32_t)load(values + i * sizeof(float), sizeof(float)));
}

SPECIALISED void store_value(unsigned char *values, size_t i, float value)
{
    store(values + i * sizeof(float), sizeof(float), wr_float_bits(value));
}

SPECIALISED void decode(wr_converter converter, const unsigned char *restrict src,
                        unsigned char *restrict values, size_t count)
{
    switch (converter.src.kind) {
#define DECODE(kind, size)                                                                         \
    case kind:                                                                                     \
        for (size_t i = 0; i < count; i++)                                                         \
            store_value(values, i, wr_to_float(&converter, kind, load(src + i * (size), size)));   \
        break;
        WR_NUMBER_KINDS(DECODE)
    default:
        __builtin_unreachable();
    }
}

SPECIALISED void encode(wr_converter converter, unsigned char *restrict dst,
                        const unsigned char *restrict values, size_t count)
{
    switch (converter.dst.kind) {
#define ENCODE(kind, size)                                                                         \
    case kind:                                                                                     \
        for (size_t i = 0; i < count; i++)                                                         \
            store(dst + i * (size), size, wr_from_float(&converter, kind, load_value(values, i))); \
        break;
        WR_REAL_KINDS(ENCODE)
    default:
        __builtin_unreachable();
    }
}

SPECIALISED void convert(const weir_descriptor_conversion *sizes, const wr_converter *converter,
                         const wr_convert_row *row)
{
    _Alignas(32) float strip[STRIP];
    const bool decodes = row->factors || converter->src.kind != WR_FLOAT;
    const bool encodes =
        row->factors || converter->dst.kind != WR_FLOAT || converter->saturates || !decodes;
    for (size_t first = 0; first < row->count; first += STRIP) {
        const size_t count = WR_MIN(row->count - first, STRIP);
        const unsigned char *src = row->src + first * sizes->src_size;
        unsigned char *dst = row->dst + first * sizes->dst_size;
        if (decodes)
            decode(*converter, src, encodes ? (unsigned char *)strip : dst, count);
        if (row->factors && row->one_factor)
            for (size_t i = 0; i < count; i++)
                strip[i] *= row->factors[0];
        else if (row->factors)
            for (size_t i = 0; i < count; i++)
                strip[i] *= row->factors[first + i];
        if (encodes)
            encode(*converter, dst, decodes ? (unsigned char *)strip : src, count);
    }
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static void
convert_with_avx2(const weir_descriptor_conversion *sizes, const wr_converter *converter,
                  const wr_convert_row *row)
{
    convert(sizes, converter, row);
}
#endif

void wr_row_convert(const weir_descriptor_conversion *conversion, const wr_converter *converter,
                    const wr_convert_row *row)
{
    const size_t size = conversion->src_size;
    if (converter->skips_float)
        for (size_t i = 0; i < row->count; i++)
            store(row->dst + i * sizeof(double), sizeof(double),
                  wr_wide_to_double(converter, load(row->src + i * size, size)));
#ifdef __x86_64__
    else if (__builtin_cpu_supports("avx2"))
        convert_with_avx2(conversion, converter, row);
#endif
    else
        convert(conversion, converter, row);
}
