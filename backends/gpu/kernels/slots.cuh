/* What a thread of the run kernel does with its slots: copies, fills or stores them. */
#ifndef WEIR_GPU_KERNELS_SLOTS_CUH
#define WEIR_GPU_KERNELS_SLOTS_CUH

#include "backends/gpu/kernels/common.cuh"

/* One access of a thread. */
struct slot {
    uint64_t dst;   /* Of its run. */
    uint64_t src;   /* Likewise, or the value of a store. */
    uint32_t index; /* In the run. */
    uint32_t item;  /* In the batch. */
    bool live;
};

/* The bytes [from, to) of the aligned vector at `address`. */
struct vector_part {
    uint64_t address;
    uint32_t from;
    uint32_t to;
};

/* The 16 bytes that begin `shift` bytes into `low`, and go on in `high`. */
WR_DEVICE uint4 realign(uint4 low, uint4 high, uint32_t shift)
{
    uint32_t words[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
    WR_UNROLL
    for (int at = 0; at < 6; at++)
        words[at] = shift & 8 ? words[at + 2] : words[at];
    WR_UNROLL
    for (int at = 0; at < 5; at++)
        words[at] = shift & 4 ? words[at + 1] : words[at];
    WR_UNROLL
    for (int at = 0; at < 4; at++)
        words[at] = __funnelshift_r(words[at], words[at + 1], shift * 8);
    return make_uint4(words[0], words[1], words[2], words[3]);
}

WR_DEVICE uint4 vector_of(uint64_t low, uint64_t high)
{
    return make_uint4((uint32_t)low, (uint32_t)(low >> 32), (uint32_t)high, (uint32_t)(high >> 32));
}

/* Reads only the bytes [from, to) of a vector, at any alignment. */
WR_DEVICE uint4 load_bytes(uint64_t address, uint32_t from, uint32_t to)
{
    uint64_t low = 0;
    uint64_t high = 0;
    WR_NO_UNROLL
    for (uint32_t at = from; at < to; at++) {
        const uint64_t bits = (uint64_t)*global<const uint8_t>(address + at) << at % 8 * 8;
        low |= at < 8 ? bits : 0;
        high |= at < 8 ? 0 : bits;
    }
    return vector_of(low, high);
}

WR_DEVICE void store_part(const vector_part &part, uint4 value)
{
    if (part.to - part.from == WR_VECTOR) {
        *global<uint4>(part.address) = value;
        return;
    }
    WR_NO_UNROLL
    for (uint32_t at = part.from; at < part.to;) {
        const uint32_t word = at & 8 ? (at & 4 ? value.w : value.z) : (at & 4 ? value.y : value.x);
        if (at % WR_WORD == 0 && at + WR_WORD <= part.to) {
            *global<uint32_t>(part.address + at) = word;
            at += WR_WORD;
        } else {
            *global<uint8_t>(part.address + at) = (uint8_t)(word >> at % WR_WORD * 8);
            at++;
        }
    }
}

/* What a slot writes of a run of `run` bytes. It may be nothing. */
WR_DEVICE vector_part part_of(const slot &mine, int64_t run)
{
    const uint32_t before = mine.dst % WR_VECTOR;
    const int64_t offset = (int64_t)mine.index * WR_VECTOR - before;
    const uint32_t from = mine.index == 0 ? before : 0;
    const int64_t to = mine.live ? least<int64_t>(run - offset, WR_VECTOR) : 0;
    return {mine.dst + offset, from, (uint32_t)most<int64_t>(to, from)};
}

template <typename T> WR_DEVICE void copy_aligned(const slot (&slots)[WR_DEPTH])
{
    T values[WR_DEPTH] = {};
    WR_UNROLL
    for (int k = 0; k < WR_DEPTH; k++)
        if (slots[k].live)
            values[k] = *global<const T>(slots[k].src + slots[k].index * sizeof(T));
    WR_UNROLL
    for (int k = 0; k < WR_DEPTH; k++)
        if (slots[k].live)
            *global<T>(slots[k].dst + slots[k].index * sizeof(T)) = values[k];
}

WR_DEVICE void copy_aligned(const slot (&slots)[WR_DEPTH], uint32_t width)
{
    if (width == 16)
        copy_aligned<uint4>(slots);
    else if (width == 8)
        copy_aligned<uint64_t>(slots);
    else if (width == 4)
        copy_aligned<uint32_t>(slots);
    else if (width == 2)
        copy_aligned<uint16_t>(slots);
    else
        copy_aligned<uint8_t>(slots);
}

/* The source of a ragged slot, as the two aligned vectors that it straddles. */
struct window {
    uint4 low;
    uint4 high;
    uint32_t shift;
};

WR_DEVICE window load_window(uint64_t src, const vector_part &part, const bounds &readable)
{
    window loaded = {};
    const uint32_t shift = src % WR_VECTOR;
    const uint64_t middle = src - shift + WR_VECTOR;
    const bool low = part.from < part.to && shift + part.from < WR_VECTOR;
    const bool high = part.from < part.to && shift + part.to > WR_VECTOR;
    if (!within(readable, middle - (low ? WR_VECTOR : 0), middle + (high ? WR_VECTOR : 0))) {
        loaded.low = load_bytes(src, part.from, part.to);
        return loaded;
    }
    loaded.shift = shift;
    if (low)
        loaded.low = *global<const uint4>(middle - WR_VECTOR);
    if (high)
        loaded.high = *global<const uint4>(middle);
    return loaded;
}

/* Where in the pattern a slot begins, if its run begins `before` bytes into slot 0. */
WR_DEVICE uint32_t pattern_phase(const wr_run_move &move, uint32_t index, uint32_t before)
{
    const wr_divisor &size = move.pattern_size;
    uint32_t bytes = take_digit(index, size) * move.width + size.value * WR_VECTOR - before;
    return take_digit(bytes, size);
}

WR_DEVICE uint4 fill_value(const wr_run_move &move, uint32_t phase)
{
    const uint32_t *words = move.pattern;
    return realign(make_uint4(words[0], words[1], words[2], words[3]),
                   make_uint4(words[4], words[5], words[6], words[7]), phase);
}

/* `width` bytes, at most 8, of the pattern that the low bytes of `value` make. */
WR_DEVICE uint4 store_value(const wr_run_move &move, uint32_t phase, uint64_t value)
{
    uint64_t bytes = 0;
    WR_NO_UNROLL
    for (uint32_t at = 0; at < move.width; at++) {
        bytes |= (value >> phase * 8 & UINT8_MAX) << at * 8;
        phase = phase + 1 == move.pattern_size.value ? 0 : phase + 1;
    }
    return vector_of(bytes, 0);
}

WR_DEVICE void store_aligned(uint64_t address, uint4 value, uint32_t width)
{
    if (width == 16)
        *global<uint4>(address) = value;
    else if (width == 8)
        *global<uint64_t>(address) = (uint64_t)value.y << 32 | value.x;
    else if (width == 4)
        *global<uint32_t>(address) = value.x;
    else if (width == 2)
        *global<uint16_t>(address) = (uint16_t)value.x;
    else
        *global<uint8_t>(address) = (uint8_t)value.x;
}

WR_DEVICE void write_pattern(const wr_run_move &move, const slot &mine)
{
    if (!mine.live)
        return;
    const uint32_t phase = pattern_phase(move, mine.index, move.ragged ? mine.dst % WR_VECTOR : 0);
    const uint4 value =
        move.job == WR_RUN_FILL ? fill_value(move, phase) : store_value(move, phase, mine.src);
    if (move.ragged)
        store_part(part_of(mine, move.run), value);
    else
        store_aligned(mine.dst + (uint64_t)mine.index * move.width, value, move.width);
}

#endif
