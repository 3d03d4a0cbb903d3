/*
 * The COUNT elements of one access: loading, decoding, scaling, encoding and storing them. Types
 * are chosen at run time, by branches that all threads take alike.
 */
#ifndef WEIR_GPU_KERNELS_CONVERT_CELLS_CUH
#define WEIR_GPU_KERNELS_CONVERT_CELLS_CUH

#include "backends/gpu/kernels/convert_native.cuh"
#include "backends/gpu/kernels/words.cuh"

#define WR_CONVERTER WR_DEVICE
#include "backends/gpu/kernels/convert_arguments.h"

WR_DEVICE packet load_bytes(uint64_t address, uint32_t size)
{
    uint64_t bits = 0;
    WR_NO_UNROLL
    for (uint32_t at = size; at-- > 0;)
        bits = bits << 8 | *global<const uint8_t>(address + at);
    return packet_of(bits);
}

/* Loads the packets that are live, with all of those loads in flight at once. */
template <int COUNT, int DEPTH>
WR_DEVICE void load_packets(const wr_convert_access &access, const uint64_t (&addresses)[DEPTH],
                            const bool (&live)[DEPTH], packet (&packets)[DEPTH])
{
    const auto each = [&](auto load) {
        WR_UNROLL
        for (int k = 0; k < DEPTH; k++) {
            packets[k] = {};
            if (live[k])
                packets[k] = load(addresses[k]);
        }
    };
    if (COUNT == 1 && access.misaligned)
        each([&](uint64_t at) { return load_bytes(at, access.bytes); });
    else if (COUNT > 1 && access.bytes == 16)
        each([](uint64_t at) { return load_sized<16>(at); });
    else if (COUNT == 8 || access.bytes == 8)
        each([](uint64_t at) { return load_sized<8>(at); });
    else if (COUNT == 4 || access.bytes == 4)
        each([](uint64_t at) { return load_sized<4>(at); });
    else if (access.bytes == 2)
        each([](uint64_t at) { return load_sized<2>(at); });
    else
        each([](uint64_t at) { return load_sized<1>(at); });
}

template <int COUNT>
WR_DEVICE void store_packet(const wr_convert_access &access, uint64_t address, const packet &bytes)
{
    if (COUNT > 1 && access.bytes == 16) {
        store_sized<16>(address, bytes);
    } else if (COUNT == 1 && (access.misaligned || access.bytes == 1)) {
        WR_NO_UNROLL
        for (uint32_t at = 0; at < access.bytes; at++)
            *global<uint8_t>(address + at) = (uint8_t)(low_bits(bytes) >> 8 * at);
    } else if (COUNT == 8 || access.bytes == 8) {
        store_sized<8>(address, bytes);
    } else if (COUNT == 4 || access.bytes == 4) {
        store_sized<4>(address, bytes);
    } else {
        store_sized<2>(address, bytes);
    }
}

template <wr_number_kind KIND, int SIZE, int COUNT>
WR_DEVICE void decode_as(const wr_converter &converter, const packet &bytes, float (&values)[COUNT])
{
    if constexpr (SIZE == sizeof(uint64_t) && COUNT == 1) {
        values[0] = wr_to_float(&converter, KIND, low_bits(bytes));
    } else if constexpr (SIZE * COUNT <= WR_VECTOR) {
        WR_UNROLL
        for (int at = 0; at < COUNT; at++) {
            const uint32_t word = bytes.words[at * SIZE / WR_WORD] >> at * SIZE % WR_WORD * 8;
            values[at] = wr_to_float(&converter, KIND, word & UINT32_MAX >> (32 - 8 * SIZE));
        }
    } else {
        __builtin_unreachable();
    }
}

template <int COUNT>
WR_DEVICE void decode(const wr_convert_arguments &job, const packet &bytes, float (&values)[COUNT])
{
    /* The commonest source is spared the switch, which takes longer than decoding it does. */
    constexpr wr_number_kind usual = COUNT == 8 ? WR_BFLOAT : WR_FLOAT;
    if (job.converter.src.kind == usual)
        return decode_as < usual, COUNT == 8 ? 2 : 4 > (job.converter, bytes, values);
    if constexpr (COUNT > 1)
        if (decode_natively<COUNT>(job.conversion, bytes.words, values))
            return;
    switch (job.converter.src.kind) {
#define WR_DECODE(kind, size)                                                                      \
    case kind:                                                                                     \
        return decode_as<kind, size>(job.converter, bytes, values);
        WR_NUMBER_KINDS(WR_DECODE)
    default:
        __builtin_unreachable();
    }
}

template <wr_number_kind KIND, int SIZE, int COUNT>
WR_DEVICE packet encode_as(const wr_converter &converter, const float (&values)[COUNT])
{
    packet bytes = {};
    if constexpr (COUNT == 1) {
        bytes = packet_of(wr_from_float(&converter, KIND, values[0]));
    } else if constexpr (SIZE * COUNT <= WR_VECTOR) {
        WR_UNROLL
        for (int at = 0; at < COUNT; at++)
            bytes.words[at * SIZE / WR_WORD] |=
                (uint32_t)wr_from_float(&converter, KIND, values[at]) << at * SIZE % WR_WORD * 8;
    }
    return bytes;
}

template <int COUNT>
WR_DEVICE packet encode(const wr_convert_arguments &job, const float (&values)[COUNT])
{
    packet bytes = {};
    if constexpr (COUNT > 1)
        if (encode_natively<COUNT>(job.conversion, values, bytes.words))
            return bytes;
    switch (job.converter.dst.kind) {
#define WR_ENCODE(kind, size)                                                                      \
    case kind:                                                                                     \
        return encode_as<kind, size>(job.converter, values);
        WR_REAL_KINDS(WR_ENCODE)
    default:
        __builtin_unreachable();
    }
}

WR_DEVICE float factor_at(const wr_convert_arguments &job, uint64_t address)
{
    return job.conversion.scale ? *global<const float>(address) : job.conversion.factor;
}

/* Multiplies by the factors from `address` on. */
template <int COUNT>
WR_DEVICE void apply_factors(const wr_convert_arguments &job, uint64_t address,
                             float (&values)[COUNT])
{
    const int64_t step = job.across.scale_stride;
    if (COUNT == 1 || step == 0) {
        const float factor = factor_at(job, address);
        WR_UNROLL
        for (float &value : values)
            value *= factor;
    } else if (job.scale_in_vectors) {
        uint32_t factors[WR_VECTOR / WR_WORD];
        WR_UNROLL
        for (int at = 0; at < COUNT; at++) {
            if (at % 4 == 0)
                load_words(address + at * sizeof(float), factors);
            values[at] *= wr_float_of(factors[at % 4]);
        }
    } else {
        WR_UNROLL
        for (int at = 0; at < COUNT; at++)
            values[at] *= *global<const float>(address + at * step);
    }
}

#endif
