/* What a thread of the general kernel does with its cells: copies, fills or stores them. */
#ifndef WEIR_GPU_KERNELS_CELLS_CUH
#define WEIR_GPU_KERNELS_CELLS_CUH

#include "backends/gpu/kernels/common.cuh"

/* One access of a thread. */
struct cell {
    uint64_t dst;   /* Of its extent. */
    uint64_t src;   /* Likewise, or the value of a store. */
    uint32_t index; /* In the extent. */
    uint32_t item;  /* In the batch. */
    bool live;
};

/* The 16 bytes that begin `shift` bytes into two vectors. */
WR_DEVICE uint4 realign(const uint32_t (&both)[8], uint32_t shift)
{
    uint32_t words[6];
    WR_UNROLL
    for (int at = 0; at < 6; at++)
        words[at] = shift & 8 ? both[at + 2] : both[at];
    WR_UNROLL
    for (int at = 0; at < 5; at++)
        words[at] = shift & 4 ? words[at + 1] : words[at];
    WR_UNROLL
    for (int at = 0; at < 4; at++)
        words[at] = __funnelshift_r(words[at], words[at + 1], shift * 8);
    return make_uint4(words[0], words[1], words[2], words[3]);
}

/* A fill whose cells are aligned vectors, all alike. */
WR_DEVICE void repeat_vector(const wr_general_move &move, const cell (&cells)[WR_DEPTH])
{
    const uint4 value = realign(move.pattern, 0);
    WR_UNROLL
    for (const cell &mine : cells)
        if (mine.live)
            *global<uint4>(mine.dst + mine.index * sizeof value) = value;
}

template <typename T> WR_DEVICE void copy_aligned(const cell (&cells)[WR_DEPTH])
{
    T values[WR_DEPTH] = {};
    WR_UNROLL
    for (int k = 0; k < WR_DEPTH; k++)
        if (cells[k].live)
            values[k] = *global<const T>(cells[k].src + cells[k].index * sizeof(T));
    WR_UNROLL
    for (int k = 0; k < WR_DEPTH; k++)
        if (cells[k].live)
            *global<T>(cells[k].dst + cells[k].index * sizeof(T)) = values[k];
}

WR_DEVICE void copy_aligned(const cell (&cells)[WR_DEPTH], uint32_t width)
{
    if (width == 16)
        copy_aligned<uint4>(cells);
    else if (width == 8)
        copy_aligned<uint64_t>(cells);
    else if (width == 4)
        copy_aligned<uint32_t>(cells);
    else if (width == 2)
        copy_aligned<uint16_t>(cells);
    else
        copy_aligned<uint8_t>(cells);
}

/*
 * What a cell of a ragged extent writes. The body of the extent is the destination's aligned
 * vectors for which the source's, one or two each, lie within the extent. That leaves up to 30
 * bytes at each end, where a cell takes every EDGE_STEP-th.
 */
struct ragged_cell {
    int64_t offset; /* In the extent. */
    int32_t room;   /* Bytes left of an edge, or 1 for a vector. Below 1, there is nothing to do. */
    bool edge;
};

constexpr int EDGE_STEP = WR_EDGE_CELLS / 2;
constexpr int EDGE_BYTES = 2 * WR_VECTOR / EDGE_STEP; /* In one cell. */

/* `shift` is how far the source is from aligned where the destination is. */
WR_DEVICE ragged_cell find_ragged(const cell &mine, int64_t extent, int32_t shift)
{
    const int32_t lead = mine.dst % WR_VECTOR;
    int32_t head = -lead & (WR_VECTOR - 1);
    head += head < shift ? WR_VECTOR : 0;
    const int64_t body = most<int64_t>(extent - head - (-shift & (WR_VECTOR - 1)), 0) & -WR_VECTOR;
    if (mine.index >= WR_EDGE_CELLS) {
        const int64_t offset = (int64_t)(mine.index - WR_EDGE_CELLS) * WR_VECTOR - lead;
        return {offset, mine.live && (uint64_t)(offset - head) < (uint64_t)body, false};
    }
    const bool first = mine.index < EDGE_STEP;
    const int64_t offset = (first ? 0 : head + body) + mine.index % EDGE_STEP;
    const int64_t end = first ? least<int64_t>(head, extent) : extent;
    return {offset, mine.live ? (int32_t)(end - offset) : 0, true};
}

/* A ragged cell on its way: two vectors, or a byte in each word. */
struct ragged_copy {
    uint64_t dst;
    int32_t room;
    int32_t shift; /* -1 for an edge. */
    uint32_t words[EDGE_BYTES];
};

WR_DEVICE ragged_copy load_ragged(const cell &mine, int64_t extent)
{
    const int32_t shift = (mine.src - mine.dst) % WR_VECTOR;
    const ragged_cell part = find_ragged(mine, extent, shift);
    const uint64_t src = mine.src + part.offset;
    ragged_copy copy = {mine.dst + part.offset, part.room, part.edge ? -1 : shift, {}};
    if (part.edge) {
        WR_UNROLL
        for (int at = 0; at < EDGE_BYTES; at++)
            if (at * EDGE_STEP < part.room)
                copy.words[at] = *global<const uint8_t>(src + at * EDGE_STEP);
    } else if (part.room > 0) {
        load_words(src - shift, copy.words);
        if (shift != 0)
            load_words(src - shift + WR_VECTOR, copy.words + WR_VECTOR / WR_WORD);
    }
    return copy;
}

WR_DEVICE void store_ragged(const ragged_copy &copy)
{
    if (copy.shift < 0) {
        WR_UNROLL
        for (int at = 0; at < EDGE_BYTES; at++)
            if (at * EDGE_STEP < copy.room)
                *global<uint8_t>(copy.dst + at * EDGE_STEP) = (uint8_t)copy.words[at];
    } else if (copy.room > 0) {
        *global<uint4>(copy.dst) = realign(copy.words, copy.shift);
    }
}

/* Which byte of the pattern lies that far into an extent. */
WR_DEVICE uint32_t pattern_phase(const wr_general_move &move, uint64_t offset)
{
    uint32_t vectors = (uint32_t)(offset / WR_VECTOR);
    uint32_t bytes = take_digit(vectors, move.pattern_size) * WR_VECTOR + offset % WR_VECTOR;
    return take_digit(bytes, move.pattern_size);
}

/* `width` bytes, at most 8, of the pattern that the low bytes of `value` make. */
WR_DEVICE uint4 store_value(const wr_general_move &move, uint32_t phase, uint64_t value)
{
    uint64_t bytes = 0;
    WR_NO_UNROLL
    for (uint32_t at = 0; at < move.width; at++) {
        bytes |= (value >> phase * 8 & UINT8_MAX) << at * 8;
        phase = phase + 1 == move.pattern_size.value ? 0 : phase + 1;
    }
    return make_uint4((uint32_t)bytes, (uint32_t)(bytes >> 32), 0, 0);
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

/* Writes `width` bytes of a fill or a store, that far into an extent. */
WR_DEVICE void write_pattern(const wr_general_move &move, const cell &mine, int64_t offset,
                             uint32_t width)
{
    const uint32_t phase = pattern_phase(move, offset);
    const uint4 value = move.job == WR_GENERAL_FILL ? realign(move.pattern, phase)
                                                    : store_value(move, phase, mine.src);
    store_aligned(mine.dst + offset, value, width);
}

WR_DEVICE void fill_cell(const wr_general_move &move, const cell &mine)
{
    ragged_cell part = {(int64_t)mine.index * move.width, mine.live, false};
    if (move.ragged)
        part = find_ragged(mine, move.extent, 0);
    WR_NO_UNROLL
    for (int32_t at = 0; at < part.room; at += EDGE_STEP)
        write_pattern(move, mine, part.offset + at, part.edge ? 1 : move.width);
}

#endif
