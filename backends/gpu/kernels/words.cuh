/* Bytes in a thread's registers: loading, storing and transposing them. */
#ifndef WEIR_GPU_KERNELS_WORDS_CUH
#define WEIR_GPU_KERNELS_WORDS_CUH

#include "backends/gpu/kernels/common.cuh"

/* The bytes of one access, and zeros after them. */
struct packet {
    uint32_t words[WR_VECTOR / WR_WORD];
};

WR_DEVICE packet packet_of(uint64_t bits)
{
    return {{(uint32_t)bits, (uint32_t)(bits >> 32)}};
}

WR_DEVICE uint64_t low_bits(const packet &bytes)
{
    return (uint64_t)bytes.words[1] << 32 | bytes.words[0];
}

template <int BYTES> WR_DEVICE packet load_sized(uint64_t address)
{
    packet bytes = {};
    if constexpr (BYTES == 16)
        load_words(address, bytes.words);
    else if constexpr (BYTES == 8)
        bytes = packet_of(*global<const uint64_t>(address));
    else if constexpr (BYTES == 4)
        bytes.words[0] = *global<const uint32_t>(address);
    else if constexpr (BYTES == 2)
        bytes.words[0] = *global<const uint16_t>(address);
    else
        bytes.words[0] = *global<const uint8_t>(address);
    return bytes;
}

template <int BYTES> WR_DEVICE void store_sized(uint64_t address, const packet &bytes)
{
    const uint32_t *words = bytes.words;
    if constexpr (BYTES == 16)
        *global<uint4>(address) = make_uint4(words[0], words[1], words[2], words[3]);
    else if constexpr (BYTES == 8)
        *global<uint64_t>(address) = low_bits(bytes);
    else if constexpr (BYTES == 4)
        *global<uint32_t>(address) = words[0];
    else if constexpr (BYTES == 2)
        *global<uint16_t>(address) = (uint16_t)words[0];
    else
        *global<uint8_t>(address) = (uint8_t)words[0];
}

/*
 * `from` holds ROWS by COLUMNS units, row after row, in packets of LOAD bytes. This gives packet
 * `index` of STORE bytes of their transpose. Once it is unrolled, all its indices are constants.
 */
template <int UNIT, int LOAD, int STORE, int ROWS, int COLUMNS>
WR_DEVICE packet transposed_packet(const packet *from, int index)
{
    const auto origin = [&](int byte) {
        const int unit = (index * STORE + byte % STORE) / UNIT;
        return (unit % ROWS * COLUMNS + unit / ROWS) * UNIT + byte % UNIT;
    };
    const auto word = [&](int byte) {
        return from[origin(byte) / LOAD].words[origin(byte) % LOAD / WR_WORD];
    };
    /* The units that begin at two bytes of the result, side by side. */
    const auto pair = [&](int low, int high) {
        const int first = origin(low) % LOAD % WR_WORD;
        const int second = WR_WORD + origin(high) % LOAD % WR_WORD;
        return __byte_perm(word(low), word(high),
                           UNIT == 1 ? first | second << 4 : 0x1010 + 0x11 * (first | second << 8));
    };
    packet result = {};
    WR_UNROLL
    for (int byte = 0; byte < STORE; byte += WR_WORD) {
        uint32_t &made = result.words[byte / WR_WORD];
        if constexpr (UNIT >= WR_WORD || STORE == UNIT)
            made = word(byte) >> origin(byte) % LOAD % WR_WORD * 8;
        else if constexpr (UNIT == 2)
            made = pair(byte, byte + 2);
        else
            made = __byte_perm(pair(byte, byte + 1), pair(byte + 2, byte + 3), 0x5410);
    }
    return result;
}

#endif
