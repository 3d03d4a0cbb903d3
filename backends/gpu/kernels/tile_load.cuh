/* Brings the segments of a tile to word boundaries in shared memory, by way of registers. */
#ifndef WEIR_GPU_KERNELS_TILE_LOAD_CUH
#define WEIR_GPU_KERNELS_TILE_LOAD_CUH

#include "backends/gpu/kernels/walk.cuh"

/* One of the aligned vectors that a thread reads of every tile. */
struct chunk {
    /* Where it is if its segment is aligned: in the source, */
    int64_t offset;
    /* and in the segment, over 16 bits for shared memory. It may be beyond the segment's end. */
    uint32_t starts;
    /* The vector and the word after it: a segment may begin inside a word. */
    uint32_t words[5];
};

/* The addresses that may be read. Aligned vectors at the ends of a source reach past them. */
struct bounds {
    uint64_t first;
    uint64_t end;
};

WR_DEVICE bool within(const bounds &readable, uint64_t first, uint64_t end)
{
    return first >= readable.first && end <= readable.end;
}

WR_DEVICE void find_chunks(const wr_tiles &tiles, chunk (&chunks)[WR_DEPTH])
{
    uint32_t numbers[WR_DEPTH];
    uint32_t starts[WR_DEPTH];
    WR_UNROLL
    for (int k = 0; k < WR_DEPTH; k++) {
        numbers[k] = threadIdx.x + k * blockDim.x;
        starts[k] = take_digit(numbers[k], tiles.segment_vectors) * WR_VECTOR;
        if (numbers[k] >= tiles.segments.count)
            starts[k] = tiles.segment_bytes + WR_VECTOR;
    }
    position segments[WR_DEPTH];
    walk_to(tiles, tiles.segments, numbers, segments);
    WR_UNROLL
    for (int k = 0; k < WR_DEPTH; k++)
        chunks[k] = {segments[k].offset + starts[k],
                     starts[k] << 16 | (uint16_t)(segments[k].shared + starts[k]),
                     {}};
}

WR_DEVICE int32_t start_of(const chunk &mine)
{
    return mine.starts >> 16;
}

WR_DEVICE uint32_t shared_of(const chunk &mine)
{
    return mine.starts & UINT16_MAX;
}

/* The bytes by which a chunk's segment begins after an aligned vector. */
WR_DEVICE int32_t lead_of(const chunk &mine, uint64_t src)
{
    return ((uint32_t)src + (uint32_t)mine.offset) % WR_VECTOR;
}

/* Starts to load a tile whose vectors can all be read. */
WR_DEVICE void load_chunks(const wr_tiles &tiles, chunk (&chunks)[WR_DEPTH], uint64_t src)
{
    const int32_t bytes = tiles.segment_bytes;
    WR_UNROLL
    for (chunk &mine : chunks) {
        const int32_t lead = lead_of(mine, src);
        const uint64_t address = (src + mine.offset) / WR_VECTOR * WR_VECTOR;
        if (start_of(mine) - lead < bytes)
            load_words(address, mine.words);
        if (lead % WR_WORD != 0 && start_of(mine) - lead + WR_VECTOR < bytes)
            mine.words[4] = *global<const uint32_t>(address + WR_VECTOR);
    }
}

/* Reads what it may of an aligned word. */
WR_DEVICE uint32_t load_word_within(const bounds &readable, uint64_t address)
{
    if (within(readable, address, address + WR_WORD))
        return *global<const uint32_t>(address);
    uint32_t word = 0;
    WR_NO_UNROLL
    for (uint64_t at = most(address, readable.first); at < least(address + WR_WORD, readable.end);
         at++)
        word |= (uint32_t)*global<const uint8_t>(at) << at % WR_WORD * 8;
    return word;
}

/* Loads a tile at an end of the source. */
WR_DEVICE void load_chunks_within(const wr_tiles &tiles, chunk (&chunks)[WR_DEPTH], uint64_t src,
                                  const bounds &readable)
{
    WR_UNROLL
    for (chunk &mine : chunks) {
        const uint64_t address = (src + mine.offset) / WR_VECTOR * WR_VECTOR;
        if (start_of(mine) - lead_of(mine, src) >= (int32_t)tiles.segment_bytes)
            continue;
        if (within(readable, address, address + sizeof mine.words)) {
            load_words(address, mine.words);
            mine.words[4] = *global<const uint32_t>(address + WR_VECTOR);
            continue;
        }
        WR_NO_UNROLL
        for (uint32_t at = 0; at < sizeof mine.words; at += WR_WORD) {
            WR_UNROLL
            for (int k = 0; k < 4; k++)
                mine.words[k] = mine.words[k + 1];
            mine.words[4] = load_word_within(readable, address + at);
        }
    }
}

WR_DEVICE void share_aligned_chunk(const wr_tiles &tiles, const chunk &mine)
{
    WR_UNROLL
    for (int at = 0; at < WR_VECTOR / WR_WORD; at++)
        if (start_of(mine) < (int32_t)tiles.segment_bytes)
            shared_at<uint32_t>(shared_of(mine) + at * WR_WORD) = mine.words[at];
}

WR_DEVICE void share_chunk(const wr_tiles &tiles, const chunk &mine, uint64_t src)
{
    const int32_t lead = lead_of(mine, src);
    const int32_t back = lead / WR_WORD * WR_WORD;
    WR_UNROLL
    for (int at = 0; at < WR_VECTOR / WR_WORD; at++)
        if ((uint32_t)(start_of(mine) - back + at * WR_WORD) < tiles.segment_bytes)
            shared_at<uint32_t>(shared_of(mine) - back + at * WR_WORD) =
                __funnelshift_r(mine.words[at], mine.words[at + 1], lead * 8);
}

/* Puts what was loaded from `src` into shared memory. */
WR_DEVICE void share_chunks(const wr_tiles &tiles, const chunk (&chunks)[WR_DEPTH], uint64_t src)
{
    if (tiles.ragged_segments) {
        WR_UNROLL
        for (const chunk &mine : chunks)
            share_chunk(tiles, mine, src);
    } else {
        WR_UNROLL
        for (const chunk &mine : chunks)
            share_aligned_chunk(tiles, mine);
    }
}

#endif
