/*
 * The tile kernel, for blocks whose runs are short. A tile passes through shared memory, so that it
 * is read in the source's order and written in the destination's, both in whole aligned accesses.
 */
#ifndef WEIR_GPU_KERNELS_TILES_CUH
#define WEIR_GPU_KERNELS_TILES_CUH

#include "backends/gpu/kernels/items.cuh"

/* An entry of the table of rows: an offset in the destination, over 16 bits of shared offset. */
typedef int64_t row_entry;
constexpr int ROW_SHIFT = 16;
constexpr uint32_t NO_ROW = (1 << ROW_SHIFT) - 1;

struct position {
    int64_t offset;
    uint32_t shared;
};

template <typename T> WR_DEVICE T &shared_at(uint32_t offset)
{
    return *(T *)(shared_memory() + offset);
}

/* Turns numbers into positions. Those of a row and a column add up to that of a unit. */
template <int COUNT>
WR_DEVICE void walk_to(const wr_tiles &tiles, const wr_walk &walk, uint32_t (&numbers)[COUNT],
                       position (&found)[COUNT])
{
    WR_UNROLL
    for (int k = 0; k < COUNT; k++)
        found[k] = {walk.origin, (uint32_t)walk.shared_origin};
    WR_NO_UNROLL
    for (uint32_t at = walk.first_axis; at < walk.end_axis; at++) {
        const wr_walk_axis axis = tiles.axes[at];
        WR_UNROLL
        for (int k = 0; k < COUNT; k++) {
            const uint32_t digit = take_digit(numbers[k], axis.count);
            found[k].offset += digit * axis.stride;
            found[k].shared += digit * axis.shared_stride;
        }
    }
    WR_UNROLL
    for (int k = 0; k < COUNT; k++)
        if (tiles.skewed)
            found[k].shared += divide(found[k].shared, tiles.skew_period) * WR_WORD;
}

WR_DEVICE position walk_to(const wr_tiles &tiles, const wr_walk &walk, uint32_t number)
{
    uint32_t numbers[] = {number};
    position found[1];
    walk_to(tiles, walk, numbers, found);
    return found[0];
}

/* Reading. */

/* Sixteen bytes of a segment, which begin in the first word of an aligned vector. */
struct chunk {
    uint32_t words[5];
    uint32_t shift;  /* Bits of the first word that come before them. */
    uint32_t shared; /* Where they go. */
    int32_t start;   /* Where they are in the segment. The first chunk's may be negative. */
};

/* Reads vector `index` of a segment. At an end of the source, it goes straight to shared memory. */
WR_DEVICE chunk load_chunk(const wr_tiles &tiles, uint64_t segment, uint32_t shared, uint32_t index,
                           const bounds &readable)
{
    const int32_t bytes = tiles.segment_bytes;
    const int32_t before = segment % WR_VECTOR;
    const int32_t offset = index * WR_VECTOR - before;
    const uint64_t address = segment + offset;
    const int32_t start = offset + before % WR_WORD;
    chunk loaded = {{}, (uint32_t)before * 8, shared + start, start};
    if (start >= bytes)
        return loaded;

    const bool straddles = start != offset && offset + WR_VECTOR < bytes;
    if (!within(readable, address, address + WR_VECTOR + (straddles ? WR_WORD : 0))) {
        WR_NO_UNROLL
        for (int32_t at = most(start, 0); at < least<int32_t>(start + WR_VECTOR, bytes); at++)
            shared_at<uint8_t>(shared + at) = *global<const uint8_t>(segment + at);
        loaded.start = bytes;
        return loaded;
    }
    const uint4 vector = *global<const uint4>(address);
    loaded.words[0] = vector.x;
    loaded.words[1] = vector.y;
    loaded.words[2] = vector.z;
    loaded.words[3] = vector.w;
    if (straddles)
        loaded.words[4] = *global<const uint32_t>(address + WR_VECTOR);
    return loaded;
}

/* Copies each segment to a word boundary in shared memory. */
WR_DEVICE void load_tile(const wr_tiles &tiles, uint64_t src, const bounds &readable)
{
    const uint32_t vectors = tiles.segments.count * tiles.segment_vectors.value;
    for (uint32_t first = threadIdx.x; first < vectors; first += WR_DEPTH * blockDim.x) {
        uint32_t numbers[WR_DEPTH];
        uint32_t indices[WR_DEPTH];
        WR_UNROLL
        for (int k = 0; k < WR_DEPTH; k++) {
            numbers[k] = first + k * blockDim.x;
            const bool live = numbers[k] < vectors;
            const uint32_t index = take_digit(numbers[k], tiles.segment_vectors);
            indices[k] = live ? index : tiles.segment_vectors.value + 1;
        }
        position segments[WR_DEPTH];
        walk_to(tiles, tiles.segments, numbers, segments);

        chunk chunks[WR_DEPTH];
        WR_UNROLL
        for (int k = 0; k < WR_DEPTH; k++)
            chunks[k] = load_chunk(tiles, src + segments[k].offset, segments[k].shared, indices[k],
                                   readable);
        WR_UNROLL
        for (const chunk &loaded : chunks) {
            WR_UNROLL
            for (int at = 0; at < WR_VECTOR / WR_WORD; at++)
                if ((uint32_t)(loaded.start + at * WR_WORD) < tiles.segment_bytes)
                    shared_at<uint32_t>(loaded.shared + at * WR_WORD) =
                        __funnelshift_r(loaded.words[at], loaded.words[at + 1], loaded.shift);
        }
    }
}

/* Writing. A thread keeps to its columns, and goes down the rows. */

WR_DEVICE row_entry *row_table(const wr_tiles &tiles)
{
    return &shared_at<row_entry>(tiles.table_offset);
}

WR_DEVICE void list_rows(const wr_tiles &tiles)
{
    WR_NO_UNROLL
    for (uint32_t at = threadIdx.x; at < tiles.table_rows; at += blockDim.x) {
        uint32_t group = at;
        const uint32_t member = take_digit(group, tiles.padded_group);
        const position row = walk_to(tiles, tiles.rows, group * tiles.row_group + member);
        row_table(tiles)[at] =
            member < tiles.row_group ? row.offset * (1 << ROW_SHIFT) + row.shared : NO_ROW;
    }
}

WR_DEVICE position row_of(row_entry entry)
{
    return {entry >> ROW_SHIFT, (uint32_t)entry & NO_ROW};
}

/* A thread's share of the rows, and which of a row's threads it is. */
struct share {
    uint32_t lane;
    uint32_t first;
    uint32_t step;
};

WR_DEVICE share share_rows(const wr_tiles &tiles)
{
    share mine = {0, threadIdx.x, divide(blockDim.x, tiles.lanes)};
    mine.lane = take_digit(mine.first, tiles.lanes);
    if (mine.first >= mine.step)
        mine.first = tiles.table_rows;
    return mine;
}

template <typename Unit> WR_DEVICE void store_units(const wr_tiles &tiles, uint64_t dst)
{
    const share mine = share_rows(tiles);
    const position column = walk_to(tiles, tiles.columns, mine.lane);
    WR_UNROLL_BY(4)
    for (uint32_t at = mine.first; at < tiles.table_rows; at += mine.step) {
        const position row = row_of(row_table(tiles)[at]);
        *global<Unit>(dst + column.offset + row.offset) =
            shared_at<Unit>(column.shared + row.shared);
    }
}

/* The bytes of a row that come before its first whole word. */
WR_DEVICE uint32_t head_bytes(uint64_t row)
{
    return (0 - (uint32_t)row) % WR_WORD;
}

/* Writes the units at both ends of each row that are in no whole word. */
template <typename Unit> WR_DEVICE void store_edges(const wr_tiles &tiles, uint64_t dst)
{
    constexpr uint32_t UNITS = WR_WORD / sizeof(Unit);
    const uint32_t lane = threadIdx.x % (2 * UNITS);
    const uint32_t number = lane < UNITS ? lane : tiles.columns.count - 2 * UNITS + lane;
    const position column = walk_to(tiles, tiles.columns, number);
    const uint32_t byte = number * sizeof(Unit);
    const uint32_t bytes = tiles.columns.count * sizeof(Unit);
    WR_NO_UNROLL
    for (uint32_t at = threadIdx.x / (2 * UNITS); at < tiles.table_rows;
         at += blockDim.x / (2 * UNITS)) {
        const position row = row_of(row_table(tiles)[at]);
        const uint32_t head = head_bytes(dst + row.offset);
        if (row.shared != NO_ROW && (byte < head || byte >= bytes - (bytes - head) % WR_WORD))
            *global<Unit>(dst + row.offset + byte) = shared_at<Unit>(column.shared + row.shared);
    }
}

/*
 * The columns from which a thread makes one word of each row. If rows are ragged, the word begins
 * up to three bytes later, and so there are nearly two words' worth.
 */
template <typename Unit, bool RAGGED> struct word_columns {
    static constexpr int UNITS = WR_WORD / sizeof(Unit);
    static constexpr int COUNT = RAGGED ? 2 * UNITS - 1 : UNITS;
    position at[COUNT];
    uint64_t dst; /* Of the first column. */
    int32_t room; /* Bytes of a row after the word, if that is not shifted. */
};

template <typename Unit, bool RAGGED>
WR_DEVICE word_columns<Unit, RAGGED> find_columns(const wr_tiles &tiles, uint64_t dst,
                                                  uint32_t lane)
{
    word_columns<Unit, RAGGED> columns;
    uint32_t numbers[columns.COUNT];
    WR_UNROLL
    for (int k = 0; k < columns.COUNT; k++)
        numbers[k] = lane * columns.UNITS + k; /* Past the end, a walk starts again. */
    walk_to(tiles, tiles.columns, numbers, columns.at);
    columns.dst = dst + lane * WR_WORD;
    columns.room = tiles.columns.count * sizeof(Unit) - (lane + 1) * WR_WORD;
    return columns;
}

template <typename Unit, bool RAGGED>
WR_DEVICE void store_gathered(const wr_tiles &tiles, uint64_t dst)
{
    const share mine = share_rows(tiles);
    const auto columns = find_columns<Unit, RAGGED>(tiles, dst, mine.lane);
    WR_UNROLL_BY(2)
    for (uint32_t at = mine.first; at < tiles.table_rows; at += mine.step) {
        const position row = row_of(row_table(tiles)[at]);
        const int32_t head = RAGGED ? head_bytes(columns.dst + row.offset) : 0;
        /* Each unit goes where it would be without a head, and the word is then rotated. */
        uint32_t word = 0;
        WR_UNROLL
        for (int k = 0; k < columns.UNITS; k++) {
            uint32_t shared = columns.at[k].shared;
            if (k + columns.UNITS < columns.COUNT && k * (int32_t)sizeof(Unit) < head)
                shared = columns.at[(k + columns.UNITS) % columns.COUNT].shared;
            word += (uint32_t)shared_at<Unit>(shared + row.shared) << k * sizeof(Unit) * 8;
        }
        if (!RAGGED || head <= columns.room)
            *global<uint32_t>(columns.dst + row.offset + head) =
                __funnelshift_r(word, word, head * 8);
    }
}

WR_DEVICE void transpose(uint32_t (&words)[2])
{
    const uint32_t first = __byte_perm(words[0], words[1], 0x5410);
    words[1] = __byte_perm(words[0], words[1], 0x7632);
    words[0] = first;
}

WR_DEVICE void transpose(uint32_t (&words)[4])
{
    uint32_t low[] = {__byte_perm(words[0], words[1], 0x5140),
                      __byte_perm(words[2], words[3], 0x5140)};
    uint32_t high[] = {__byte_perm(words[0], words[1], 0x7362),
                       __byte_perm(words[2], words[3], 0x7362)};
    transpose(low);
    transpose(high);
    words[0] = low[0];
    words[1] = low[1];
    words[2] = high[0];
    words[3] = high[1];
}

/* Here a word of shared memory holds one column of several rows, which a thread writes together. */
template <typename Unit, bool RAGGED>
WR_DEVICE void store_transposed(const wr_tiles &tiles, uint64_t dst)
{
    constexpr int UNITS = WR_WORD / sizeof(Unit);
    const share mine = share_rows(tiles);
    const auto columns = find_columns<Unit, RAGGED>(tiles, dst, mine.lane);
    WR_NO_UNROLL
    for (uint32_t at = mine.first * UNITS; at < tiles.table_rows; at += mine.step * UNITS) {
        const row_entry *entries = row_table(tiles) + at;
        const uint32_t shared = row_of(entries[0]).shared;
        uint32_t squares[2][UNITS] = {};
        WR_UNROLL
        for (int k = 0; k < columns.COUNT; k++)
            squares[k / UNITS][k % UNITS] = shared_at<uint32_t>(columns.at[k].shared + shared);
        transpose(squares[0]);
        transpose(squares[1]);
        WR_UNROLL
        for (int k = 0; k < UNITS; k++) {
            const position row = row_of(entries[k]);
            const int32_t head = RAGGED ? head_bytes(columns.dst + row.offset) : 0;
            if (row.shared != NO_ROW && (!RAGGED || head <= columns.room))
                *global<uint32_t>(columns.dst + row.offset + head) =
                    __funnelshift_r(squares[0][k], squares[1][k], head * 8);
        }
    }
}

template <typename Unit, bool RAGGED>
WR_DEVICE void store_words(const wr_tiles &tiles, uint64_t dst)
{
    if (tiles.store == WR_STORE_TRANSPOSED)
        store_transposed<Unit, RAGGED>(tiles, dst);
    else
        store_gathered<Unit, RAGGED>(tiles, dst);
    if (RAGGED)
        store_edges<Unit>(tiles, dst);
}

template <typename Unit> WR_DEVICE void store_narrow(const wr_tiles &tiles, uint64_t dst)
{
    if (tiles.store == WR_STORE_UNITS)
        store_units<Unit>(tiles, dst);
    else if (tiles.ragged)
        store_words<Unit, true>(tiles, dst);
    else
        store_words<Unit, false>(tiles, dst);
}

/* Copies a tile of the item that begins at `dst` and `src`. */
WR_DEVICE void copy_tile(const wr_tiles &tiles, uint32_t tile, uint64_t dst, uint64_t src)
{
    const bounds readable = {src + tiles.readable[0], src + tiles.readable[1]};
    WR_NO_UNROLL
    for (uint32_t at = 0; at < tiles.grid_rank; at++) {
        const wr_grid_axis &axis = tiles.grid[at];
        const uint64_t start = least((uint64_t)take_digit(tile, axis.count) * axis.step, axis.last);
        dst += start * axis.dst_stride;
        src += start * axis.src_stride;
    }
    load_tile(tiles, src, readable);
    list_rows(tiles);
    __syncthreads();
    if (tiles.unit == 4)
        store_units<uint32_t>(tiles, dst);
    else if (tiles.unit == 2)
        store_narrow<uint16_t>(tiles, dst);
    else
        store_narrow<uint8_t>(tiles, dst);
}

WR_DEVICE void copy_tiles(const wr_tiles &tiles)
{
    pace block = {};
    for (uint32_t task = blockIdx.x;;) {
        uint32_t item = task;
        const uint32_t tile = take_digit(item, tiles.item_tiles);
        wr_place place = {0, 0, 1, 0};
        if (tiles.placed) {
            wr_place *places = &shared_at<wr_place>(tiles.places_offset);
            const uint32_t count = (uint32_t)tiles.items.count;
            place_items(tiles.items, item / count, item % count, 1, false, places);
            place = places[0];
        }
        begin_work(block, tiles.ticks_per_tile);
        if (place.size != 0)
            copy_tile(tiles, tile, tiles.dst + place.dst, tiles.src + place.src);
        end_work(block);
        task += gridDim.x;
        if (task >= tiles.tasks)
            return;
        __syncthreads();
    }
}

#endif
